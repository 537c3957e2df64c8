"""The images that a session can select: the samples and its own uploads."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count

from PIL import Image

from dynalens.app.server.result_cache import estimate_size_bytes
from dynalens.app.state.names import make_unique_name
from dynalens.app.state.query_encoding import UPLOAD
from dynalens.app.state.session_state import get_session_state
from dynalens.backend import DynalensError, open_photo
from dynalens.backend.samples import samples
from dynalens.components.theme import SeriesStyle, photo_series

MAX_SELECTED_IMAGES = 6
MAX_SESSION_IMAGE_MEGABYTES = 100  # decoded and downscaled


@dataclass(frozen=True)
class DecodedImage:
    name: str
    digest: str  # of the file, which distinguishes files with the same name
    image: Image.Image = field(compare=False)

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> DecodedImage:
        return cls(name, hashlib.sha256(data).hexdigest(), open_photo(data, name=name))


@cache
def load_sample_images() -> dict[str, DecodedImage]:
    return {
        sample.title: DecodedImage.from_bytes(sample.title, sample.path.read_bytes()) for sample in samples()
    }


def is_sample_image(image: DecodedImage) -> bool:
    return image in load_sample_images().values()


def get_default_image_names() -> list[str]:
    return list(load_sample_images())[:2]


def list_available_images() -> dict[str, DecodedImage]:
    """By name, the uploads first."""
    uploads = get_session_state().images.uploads.values()
    return {image.name: image for image in uploads if isinstance(image, DecodedImage)} | load_sample_images()


def get_url_spellings(image_names: Iterable[str]) -> dict[str, str]:
    stems = {sample.title: sample.path.stem for sample in samples()}
    return {name: stems.get(name, UPLOAD) for name in image_names}


def get_selected_images() -> tuple[tuple[DecodedImage, ...], list[SeriesStyle]]:
    """Return the selected images, and the style of each."""
    color_indices = get_session_state().images.color_indices
    if not color_indices:
        raise DynalensError("Upload a photo, or choose a sample under “Photos shown”.")
    available_images = list_available_images()
    styles = [photo_series(name, color_index) for name, color_index in color_indices.items()]
    return tuple(available_images[name] for name in color_indices), styles


def set_selected_images(image_names: Sequence[str]) -> None:
    """An image keeps its color while it stays selected. A new one gets the lowest free index."""
    state = get_session_state().images
    retained = {name: index for name, index in state.color_indices.items() if name in image_names}
    free_indices = (index for index in count() if index not in retained.values())
    state.color_indices = {
        name: retained[name] if name in retained else next(free_indices) for name in image_names
    }


def add_uploaded_image(file_id: str, name: str, read_bytes: Callable[[], bytes]) -> None:
    """Decode a file once, and store the image under a unique name, or else the error message."""
    uploads = get_session_state().images.uploads
    if file_id in uploads:
        return
    try:
        image = DecodedImage.from_bytes(name, read_bytes())
        if estimate_size_bytes([uploads, image]) > MAX_SESSION_IMAGE_MEGABYTES * 2**20:
            raise DynalensError(
                f"{name} was left out: your photos fill {MAX_SESSION_IMAGE_MEGABYTES} MB, the limit. "
                "Remove some, or use the Many photos page."
            )
    except DynalensError as error:
        uploads.setdefault(file_id, str(error))
        return
    uploads.setdefault(file_id, replace(image, name=make_unique_name(name, list_available_images())))
