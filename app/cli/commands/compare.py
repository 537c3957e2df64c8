"""`dynalens compare`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynalens.app.cli.output import check_writable, print_table
from dynalens.app.cli.training_flags import DataDirectoryArgument, TrainingFlags, add_training_flags
from dynalens.backend.errors import DynalensError
from dynalens.backend.files import write_atomically

if TYPE_CHECKING:
    from dynalens.backend.training.comparison.results import Comparison
    from dynalens.backend.training.experiment import RunResult

REPORT_FILE_NAME = "report.html"
TABLE_FILE_NAME = "table.csv"
RESULTS_FILE_NAME = "results.json"
DEFAULT_OUTPUT_DIRECTORY = Path("comparison")


@add_training_flags
def run_comparison(
    flags: TrainingFlags,
    data_directory: DataDirectoryArgument,
    variant_list: Annotated[
        str, typer.Option("--variants", help="Comma-separated; the first is the baseline.")
    ] = "relu,dyrelu_b,sk",
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="Training runs of each variant.")] = 3,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the report and the checkpoints.")
    ] = DEFAULT_OUTPUT_DIRECTORY,
) -> None:
    """Train several variants with one configuration, and compare their accuracy and cost."""
    variants = variant_list.replace(",", " ").split()
    if len(variants) < 2 or len(set(variants)) < len(variants):
        raise DynalensError(
            f"--variants needs two or more different names, separated by commas, got {variant_list!r}."
        )
    _check_output_directory(output_directory, variants, force=flags.force)
    from dynalens.app.cli.training_setup import create_callback, open_experiment
    from dynalens.backend.training import distributed
    from dynalens.backend.training.comparison.runner import compare_variants
    from dynalens.backend.training.training_state import TrainingStateCheckpoint
    from dynalens.components.reports.comparison import format_comparison_json

    state_checkpoints: list[TrainingStateCheckpoint] = []

    def create_state_checkpoint(variant: str, seed: int) -> TrainingStateCheckpoint:
        output_directory.mkdir(exist_ok=True)
        state_checkpoint = TrainingStateCheckpoint(output_directory / f"{variant}-{seed}.resume", flags.force)
        state_checkpoints.append(state_checkpoint)
        return state_checkpoint

    callback = create_callback()
    with open_experiment(data_directory, flags, variants, callback, output_directory.parent) as experiment:
        comparison, runs = compare_variants(
            experiment, variants, seed_count, callback, create_state_checkpoint
        )
    if not distributed.is_primary():
        return
    _write_outputs(output_directory, comparison, runs, force=flags.force)
    for state_checkpoint in state_checkpoints:
        state_checkpoint.discard()
    if flags.as_json:
        print(format_comparison_json(comparison))
    else:
        _print_comparison(comparison, output_directory / REPORT_FILE_NAME)


def _check_output_directory(directory: Path, variants: list[str], *, force: bool) -> None:
    if not directory.is_dir():
        check_writable([directory], force=False)  # --force does not replace a file with a directory
        return
    file_names = [REPORT_FILE_NAME, TABLE_FILE_NAME, RESULTS_FILE_NAME]
    file_names += [f"{variant}.safetensors" for variant in variants]
    check_writable([directory / name for name in file_names], force=force)


def _write_outputs(
    directory: Path, comparison: Comparison, runs: Mapping[str, RunResult], *, force: bool
) -> None:
    from dynalens.backend.models.checkpoint import save_checkpoint
    from dynalens.components.reports.comparison import format_comparison_json, render_comparison_report
    from dynalens.components.reports.csv_export import format_comparison_csv

    for variant, run in runs.items():
        save_checkpoint(directory / f"{variant}.safetensors", run.card, run.weights, force=force)
    write_atomically(directory / RESULTS_FILE_NAME, format_comparison_json(comparison), force=force)
    write_atomically(directory / TABLE_FILE_NAME, format_comparison_csv(comparison), force=force)
    write_atomically(directory / REPORT_FILE_NAME, render_comparison_report(comparison), force=force)


def _print_comparison(comparison: Comparison, report_path: Path) -> None:
    from dynalens.components.html.comparison_table import format_comparison_cells
    from dynalens.components.text.comparison import list_caveats, list_conclusions

    # The table is transposed, since its columns would not fit in a terminal.
    header, rows = format_comparison_cells(comparison)
    print_table(
        ["", *(result.label for result in comparison.scored_results)],
        [list(column) for column in zip(header, *rows, strict=True)],
    )
    print(*list_conclusions(comparison), "", *list_caveats(comparison), "", f"Wrote {report_path}.", sep="\n")
