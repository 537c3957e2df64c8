"""The preprocessing configuration of a model. It is importable without torch."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from dynalens.backend.schema import FrozenSchema

type ImageSize = Annotated[int, Field(ge=1, le=2048)]


class Preprocessing(FrozenSchema):
    """The resize, crop and normalization parameters, named as in timm. The defaults are ImageNet's.

    The field names are checkpoint keys.
    """

    size: tuple[ImageSize, ImageSize] = (224, 224)
    crop_mode: Literal["center", "squash", "border"] = "center"
    crop_pct: float = Field(default=0.875, ge=0.1, le=2)
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)
