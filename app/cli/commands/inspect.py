"""`dynalens inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynalens.app.cli.options import DeviceOption, ForceOption, HtmlOption, JsonOption, ModelOption
from dynalens.app.cli.output import check_writable, print_table
from dynalens.backend.files import write_atomically
from dynalens.backend.models.registry import DEFAULT_MODEL

if TYPE_CHECKING:
    from dynalens.backend import Trace


def inspect_image(
    image_path: Annotated[Path, typer.Argument(metavar="IMAGE")],
    model_name: ModelOption = DEFAULT_MODEL,
    as_json: JsonOption = False,
    html_path: HtmlOption = None,
    npz_path: Annotated[
        Path | None, typer.Option("--npz", help="Write all arrays of the trace, for NumPy.")
    ] = None,
    force: ForceOption = False,
    device_name: DeviceOption = "auto",
) -> None:
    """Run one image through a model, and print its predictions and each layer's statistics."""
    from dynalens.backend.data.decoding import open_photo

    image = open_photo(image_path)
    check_writable([html_path, npz_path], force=force)
    from dynalens.backend import trace
    from dynalens.backend.models.user_factory import load_any_model

    image_trace = trace(load_any_model(model_name, device=device_name), image)
    if html_path:
        from dynalens.components.reports.trace import render_trace_report

        report = render_trace_report(image_trace, image_path.name, Path(model_name).name)
        write_atomically(html_path, report, force=force)
    if npz_path:
        write_atomically(npz_path, image_trace.as_npz(), force=force)
    if as_json:
        print(json.dumps(image_trace.as_json()))
    else:
        _print_trace(image_trace)


def _print_trace(image_trace: Trace) -> None:
    print_table(
        ["Prediction", "Probability"],
        [[prediction.label, f"{prediction.probability:.1%}"] for prediction in image_trace.predictions],
    )
    print_table(
        ["Layer", "Kind", "Shape", "Mean in", "Mean out", "Zeros"],
        [
            [
                layer.name,
                layer.kind,
                "×".join(map(str, layer.output_maps.shape)),
                f"{layer.input.mean:.2f}",
                f"{layer.output.mean:.2f}",
                f"{layer.output.zero_share:.0%}",
            ]
            for layer in image_trace.layers
        ],
    )
