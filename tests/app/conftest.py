import sys

import pytest

from dynalens.app.cli.main import main


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Runs the command, and returns its exit code (or the message it exits with) and its output."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["dynalens", *map(str, arguments)])
        monkeypatch.setenv("DYNALENS_DEVICE", "cpu")
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command
