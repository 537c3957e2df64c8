"""The flags that `dynalens train` and `dynalens compare` share. This module imports no torch."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, Literal

import typer

from dynalens.app.cli.options import MODEL_NAME_HELP, DeviceOption, ForceOption, JsonOption

if TYPE_CHECKING:
    from dynalens.backend.training.options import TrainingOptions

DataDirectoryArgument = Annotated[
    Path,
    typer.Argument(metavar="FOLDER", help="One subdirectory a class, or train/ and val/ that contain those."),
]


def _make_model_option(flag: str, help: str, **constraints: Any) -> Any:
    return typer.Option(flag, help=help, rich_help_panel="Model", **constraints)


def _make_training_option(flag: str, help: str, **constraints: Any) -> Any:
    return typer.Option(flag, help=help, rich_help_panel="Training", **constraints)


def _validate_positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"must be finite and above 0, got {value}.")
    return value


@dataclass(frozen=True, kw_only=True)
class TrainingFlags:
    base: Annotated[
        str | None, _make_model_option("--base", f"The pretrained model to fine-tune. {MODEL_NAME_HELP}")
    ] = None
    scratch: Annotated[bool, _make_model_option("--scratch", "Initialize the base randomly.")] = False
    freeze_base: Annotated[
        bool, _make_model_option("--graft-alone", "Freeze the base; train the grafted layers and the head.")
    ] = False
    only: Annotated[
        list[str] | None,
        _make_model_option("--only", "Graft only onto modules that match this pattern. Repeatable."),
    ] = None
    skip: Annotated[
        list[str] | None,
        _make_model_option("--skip", "Do not graft onto modules that match this pattern. Repeatable."),
    ] = None
    reduction: Annotated[
        int | None,
        _make_model_option(
            "--reduction", "The hidden layer's reduction ratio; by default 8 in DY-ReLU and 16 in SK.", min=1
        ),
    ] = None
    image_size: Annotated[
        int | None,
        _make_model_option("--size", "The input size in pixels; by default the base's.", min=16, max=2048),
    ] = None
    teachers: Annotated[
        list[str] | None,
        _make_training_option("--teacher", "Distill this model, which needs no labels. Repeatable."),
    ] = None
    epochs: Annotated[
        int | None,
        _make_training_option("--epochs", "By default 30 from scratch, and 3 for fine-tuning.", min=1),
    ] = None
    batch_size: Annotated[
        int | None,
        _make_training_option("--batch", "The batch size; by default 16 to 64, by dataset size.", min=2),
    ] = None
    learning_rate: Annotated[
        float | None, _make_training_option("--rate", "The peak learning rate.", callback=_validate_positive)
    ] = None
    min_crop_area: Annotated[
        float | None,
        _make_training_option(
            "--crop",
            "The minimum area of a random crop, as a fraction of the image.",
            max=1,
            callback=_validate_positive,
        ),
    ] = None
    flip: Annotated[
        bool,
        _make_training_option(
            "--flip/--no-flip", "Random horizontal flips. Use --no-flip for digits and letters."
        ),
    ] = True
    precision: Annotated[
        Literal["auto", "mixed", "full"],
        _make_training_option("--precision", "mixed is bfloat16; auto uses it on CUDA."),
    ] = "auto"
    seed: Annotated[
        int,
        _make_training_option(
            "--seed", "Determines the split, the initial weights and the batches.", min=0, max=2**31
        ),
    ] = 0
    as_json: JsonOption = False
    force: ForceOption = False
    device_name: DeviceOption = "auto"

    def create_options(self) -> TrainingOptions:
        # Imported here, since pydantic would double the time of `--help`.
        from dynalens.backend.training.options import TrainingOptions

        return TrainingOptions(
            base=self.base,
            scratch=self.scratch,
            freeze_base=self.freeze_base,
            only=tuple(self.only or ()),
            skip=tuple(self.skip or ()),
            reduction=self.reduction,
            teachers=tuple(self.teachers or ()),
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            image_size=self.image_size,
            min_crop_area=self.min_crop_area,
            flip=self.flip,
            mixed_precision={"auto": None, "mixed": True, "full": False}[self.precision],
            seed=self.seed,
        )


def add_training_flags(command: Callable[Concatenate[TrainingFlags, ...], None]) -> Callable[..., None]:
    """Declare each field of `TrainingFlags` as an option of `command`, which receives them as one argument.

    Typer has no option groups: it reads the options from a function's signature.
    """
    flag_parameters = inspect.signature(TrainingFlags).parameters
    _, *command_parameters = inspect.signature(command).parameters.values()
    parameters = [*command_parameters, *flag_parameters.values()]

    def run_command(**arguments: Any) -> None:
        flags = TrainingFlags(**{name: arguments.pop(name) for name in flag_parameters})
        command(flags, **arguments)

    run_command.__doc__ = command.__doc__
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
