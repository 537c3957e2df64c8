"""`dynalens export`."""

from pathlib import Path
from typing import Annotated

import typer

from dynalens.app.cli.options import ForceOption, ModelOption
from dynalens.app.cli.output import check_writable
from dynalens.backend.errors import DynalensError
from dynalens.backend.files import write_atomically
from dynalens.backend.models.registry import DEFAULT_MODEL


def export_model(
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="The ONNX file to write.")],
    model_name: ModelOption = DEFAULT_MODEL,
    force: ForceOption = False,
) -> None:
    """Export a model to ONNX, after checking that ONNX Runtime gives the same outputs."""
    if output_path.suffix.casefold() != ".onnx":
        raise DynalensError(f"{output_path} does not end in .onnx; use: dynalens export FILE.onnx --model M")
    check_writable([output_path], force=force)
    from dynalens.backend.models.onnx_export import export_onnx
    from dynalens.backend.models.user_factory import load_any_model

    onnx_data = export_onnx(load_any_model(model_name))
    write_atomically(output_path, onnx_data, force=force)
    megabytes = len(onnx_data) / 1e6
    print(f"Wrote {output_path} ({megabytes:.1f} MB). Its outputs in ONNX Runtime match the network's.")
