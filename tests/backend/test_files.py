import subprocess
import sys

import pytest

from dynalens.backend import DynalensError
from dynalens.backend.files import write_atomically

KILLED_WRITE_SCRIPT = """
import os, sys
from pathlib import Path
from dynalens.backend.files import write_atomically
os.fsync = lambda _: os._exit(9)
write_atomically(Path(sys.argv[1]), b"new", force=True)
"""


def test_killed_write_preserves_target_and_next_write_removes_temporary_file(tmp_path):
    paths = [tmp_path / "run[1].resume", tmp_path / "other"]
    for path in paths:
        write_atomically(path, b"old", force=False)
        assert subprocess.run([sys.executable, "-c", KILLED_WRITE_SCRIPT, path]).returncode == 9
        assert path.read_bytes() == b"old"
    assert len(list(tmp_path.glob("dynalens-*.partial"))) == 2
    write_atomically(paths[0], b"new", force=True)
    assert len(list(tmp_path.glob("dynalens-*.partial"))) == 1  # the other file's
    write_atomically(paths[1], b"new", force=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == dict.fromkeys(paths, b"new")


def test_write_without_force_preserves_existing_file(tmp_path):
    path = tmp_path / ("x" * 255)
    write_atomically(path, b"old", force=False)
    with pytest.raises(DynalensError, match="already exists"):
        write_atomically(path, b"new", force=False)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
