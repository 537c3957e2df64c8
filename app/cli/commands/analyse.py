"""`dynalens analyse`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dynalens.app.cli.options import DeviceOption, ForceOption, HtmlOption, JsonOption, ModelOption
from dynalens.app.cli.output import check_writable, print_skipped, print_table, print_text, track_progress
from dynalens.backend.files import write_atomically
from dynalens.backend.models.registry import DEFAULT_MODEL


def analyze_directory(
    data_directory: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Any number of images. Subdirectories are classes.")
    ],
    model_name: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
    html_path: HtmlOption = None,
    csv_path: Annotated[Path | None, typer.Option("--csv", help="Write each image's prediction.")] = None,
    force: ForceOption = False,
    device_name: DeviceOption = "auto",
) -> None:
    """Compute each layer's activation statistics over a directory of images."""
    check_writable([html_path, csv_path], force=force)
    from dynalens.backend import analyse
    from dynalens.backend.analysis.dataset_statistics.results import VARIANCE_SOURCES
    from dynalens.backend.models.user_factory import load_any_model
    from dynalens.components.reports.csv_export import format_predictions_csv
    from dynalens.components.reports.dataset import render_dataset_report
    from dynalens.components.text.dataset_statistics import summarize_statistics

    statistics = analyse(
        load_any_model(model_name, device=device_name), data_directory, progress=track_progress
    )
    print_skipped(statistics.skipped)
    if html_path:
        report = render_dataset_report(statistics, data_directory.resolve().name, Path(model_name).name)
        write_atomically(html_path, report, force=force)
    if csv_path:
        write_atomically(csv_path, format_predictions_csv(statistics.photos), force=force)
    if as_json:
        print(json.dumps(statistics.as_json()))
        return
    print_table(
        ["Layer", "Channels", "Dead\nchannels", *(f"Variance:\n{source}" for source in VARIANCE_SOURCES)],
        [
            [
                layer.name,
                layer.channels,
                len(layer.dead_channels),
                *(f"{fraction:.0%}" for fraction in layer.pooled_variance_fractions),
            ]
            for layer in statistics.layers
        ],
    )
    print_text(summarize_statistics(statistics))
