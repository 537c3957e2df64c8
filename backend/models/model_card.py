"""The schema of a checkpoint's metadata, readable without torch. Field names are checkpoint keys."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open

from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.errors import DynalensError
from dynalens.backend.schema import FrozenSchema, format_validation_error

FORMAT_VERSION = 2
METADATA_KEY = "dynalens"
CUSTOM_ARCHITECTURE = "custom"  # a model that a `package.module:factory` builds

type Percent = Annotated[float, Field(ge=0, le=100)]


class GraftStep(FrozenSchema):
    """The arguments of one call to `graft`."""

    variant: str
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    reduction: PositiveInt | None = None


class TrainingRecipe(FrozenSchema):
    data: str
    method: str
    start: Literal["scratch", "pretrained", "published"]  # "published": the authors' weights, unchanged
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    caveats: tuple[str, ...] = ()  # why the score is not directly comparable with other variants'


class EvaluationResult(FrozenSchema):
    dataset: str
    images: PositiveInt
    top1_by_seed: tuple[Percent, ...] = Field(min_length=1)  # index 0 is this checkpoint's score
    seen_in_pretraining: bool = False
    note: str = ""

    @property
    def top1(self) -> float:
        return self.top1_by_seed[0]


class EpochSummary(FrozenSchema):
    epoch: int
    loss: float
    top1: Percent


class ModelCard(FrozenSchema):
    format_version: PositiveInt = FORMAT_VERSION
    title: str
    # timm names have no prefix: allowing "hf-hub:" would let a checkpoint trigger an arbitrary download.
    architecture: str = Field(pattern=r"^(torchvision:\w+|\w+(\.\w+)?)$")
    pretrained_base: bool = False  # the file has only the grafts' weights; timm provides the rest
    variant: str
    grafts: tuple[GraftStep, ...] = ()
    classes: tuple[str, ...] = Field(min_length=1)
    preprocessing: Preprocessing
    params: PositiveInt
    macs: PositiveInt
    recipe: TrainingRecipe
    score: EvaluationResult | None = None
    history: tuple[EpochSummary, ...] = ()
    variation: float | None = None  # difference in DY-ReLU slopes or SK weights between two images


def read_card(path: Path) -> ModelCard:
    try:
        with safe_open(path, framework="numpy") as file:
            card_json = (file.metadata() or {}).get(METADATA_KEY)
    except OSError:
        raise DynalensError(f"{path} cannot be read as a file.") from None
    except SafetensorError:
        raise DynalensError(f"{path.name} is not a safetensors file, or is cut off.") from None
    if card_json is None:
        raise DynalensError(f"{path.name} has no Dynalens metadata, so its architecture is unknown.")
    try:
        version = json.loads(card_json)["format_version"]
        if version > FORMAT_VERSION:
            raise DynalensError(
                f"{path.name} has checkpoint format {version}, and this Dynalens reads up to "
                f"{FORMAT_VERSION}; upgrade Dynalens."
            )
        return ModelCard.model_validate_json(card_json)
    except ValidationError as error:
        raise DynalensError(f"{path.name} has invalid metadata ({format_validation_error(error)}).") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DynalensError(f"{path.name} has damaged metadata.") from None
