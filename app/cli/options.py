"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

MODEL_NAME_HELP = (
    "A name from `models`, a checkpoint's path, timm:NAME, torchvision:NAME or package.module:factory."
)

ModelOption = Annotated[str, typer.Option("--model", help=MODEL_NAME_HELP)]
DeviceOption = Annotated[
    str, typer.Option("--device", envvar="DYNALENS_DEVICE", help="auto, cpu, mps, cuda or cuda:N.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
HtmlOption = Annotated[
    Path | None, typer.Option("--html", help="Write an interactive report that opens offline.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite existing files.")]
