"""The image perturbations that a sweep can apply, each with one strength parameter."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torchvision.transforms.functional as TF
from PIL import Image, ImageFilter

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.transforms import resize_and_crop
from dynalens.backend.errors import DynalensError

_ROTATION_FILL_COLOR = (124, 116, 104)  # ImageNet's mean color, which normalizes to zero


class PerturbationInput:
    """The image to perturb. Zoom crops `original`; the other perturbations modify `input_image`."""

    def __init__(
        self, original: Image.Image, preprocessing: Preprocessing, other_original: Image.Image | None = None
    ) -> None:
        self.original = original
        self.preprocessing = preprocessing
        self.other_original = other_original

    def resize_and_crop(self, image: Image.Image) -> Image.Image:
        return Image.fromarray(resize_and_crop(image, self.preprocessing))

    @cached_property
    def input_image(self) -> Image.Image:
        return self.resize_and_crop(self.original)

    @cached_property
    def other_input_image(self) -> Image.Image:
        if self.other_original is None:
            raise DynalensError("axis='blend' requires a second image, but other=None.")
        return self.resize_and_crop(self.other_original)

    @cached_property
    def noise(self) -> FloatArray:
        """One seeded sample, so that only its standard deviation changes along a sweep."""
        return 255 * np.random.default_rng(0).standard_normal((*self.preprocessing.size, 3))


def apply_zoom(source: PerturbationInput, scale: float) -> Image.Image:
    """Enlarge the central 1/`scale` of each axis. The box is subpixel, so small images zoom smoothly."""
    if scale < 1:
        raise DynalensError(f"values must be at least 1 for axis='zoom', got {scale}.")
    width, height = source.original.size
    margin = (1 - 1 / scale) / 2
    crop_box = (margin * width, margin * height, (1 - margin) * width, (1 - margin) * height)
    zoomed = source.original.resize((width, height), Image.Resampling.BILINEAR, crop_box)
    return source.resize_and_crop(zoomed)


def _adjust_brightness(source: PerturbationInput, factor: float) -> Image.Image:
    return TF.adjust_brightness(source.input_image, factor)


def _adjust_contrast(source: PerturbationInput, factor: float) -> Image.Image:
    return TF.adjust_contrast(source.input_image, factor)


def _apply_blur(source: PerturbationInput, sigma: float) -> Image.Image:
    return source.input_image.filter(ImageFilter.GaussianBlur(sigma))


def _add_noise(source: PerturbationInput, std: float) -> UInt8Array:
    return (np.asarray(source.input_image) + std * source.noise).round().clip(0, 255).astype(np.uint8)


def _rotate_image(source: PerturbationInput, degrees: float) -> Image.Image:
    return source.input_image.rotate(degrees, Image.Resampling.BILINEAR, fillcolor=_ROTATION_FILL_COLOR)


def _shift_hue(source: PerturbationInput, degrees: float) -> Image.Image:
    hue_factor = (degrees / 360 + 0.5) % 1 - 0.5
    if hue_factor == 0:
        return source.input_image  # the conversion to HSV and back is lossy
    return TF.adjust_hue(source.input_image, hue_factor)


def _blend_images(source: PerturbationInput, alpha: float) -> Image.Image:
    return Image.blend(source.input_image, source.other_input_image, alpha)


class Perturbation(NamedTuple):
    label: str
    unit: str  # for a chart's axis title
    value_format: str
    min_value: float  # of the default sweep
    max_value: float
    neutral_value: float  # leaves the image unchanged; must be one of the default sweep's 16 values
    apply: Callable[[PerturbationInput, float], Image.Image | UInt8Array]


PERTURBATIONS = {
    "zoom": Perturbation("Zoom", "times", "{:.1f}×", 1, 2.5, 1, apply_zoom),
    "brightness": Perturbation("Brightness", "times", "{:.2f}×", 0.125, 2, 1, _adjust_brightness),
    "contrast": Perturbation("Contrast", "times", "{:.2f}×", 0.125, 2, 1, _adjust_contrast),
    "blur": Perturbation("Blur", "σ in pixels", "{:.1f} px", 0, 6, 0, _apply_blur),
    "noise": Perturbation("Noise", "σ, where white is 1", "σ {:.2f}", 0, 0.3, 0, _add_noise),
    "rotation": Perturbation("Rotation", "degrees", "{:.0f}°", 0, 337.5, 0, _rotate_image),
    "hue": Perturbation("Hue", "degrees", "{:.0f}°", 0, 337.5, 0, _shift_hue),
    "blend": Perturbation("Blend", "second photo's share", "{:.0%}", 0, 1, 0, _blend_images),
}
