"""The entry point of the `dynalens` command."""

import sys

import typer

from dynalens.app.cli.commands.analyse import analyze_directory
from dynalens.app.cli.commands.compare import run_comparison
from dynalens.app.cli.commands.evaluate import evaluate_model
from dynalens.app.cli.commands.export import export_model
from dynalens.app.cli.commands.inspect import inspect_image
from dynalens.app.cli.commands.models import print_models
from dynalens.app.cli.commands.serve import serve_app
from dynalens.app.cli.commands.train import run_training
from dynalens.backend.errors import DynalensError

app = typer.Typer(help="See what a network's activations do to your photo.", add_completion=False)
app.command("serve")(serve_app)
app.command("models")(print_models)
app.command("inspect")(inspect_image)
app.command("evaluate")(evaluate_model)
app.command("analyse")(analyze_directory)
app.command("train")(run_training)
app.command("compare")(run_comparison)
app.command("export")(export_model)


def main() -> None:
    """Run the command in `sys.argv`. An expected error exits with a one-line message, not a traceback."""
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False) or 0)
    except DynalensError as error:
        message = str(error)
    except typer.TyperException as error:
        message = error.format_message()
    except (RuntimeError, MemoryError) as error:
        from dynalens.backend.device import is_out_of_memory

        if not is_out_of_memory(error):
            raise
        message = "The device ran out of memory; free some of it, or use a smaller model or another --device."
    sys.exit("dynalens: " + " ".join(message.splitlines()))


if __name__ == "__main__":
    main()
