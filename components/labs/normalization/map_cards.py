"""HTML cards of feature maps, with one card per normalization layer."""

from collections.abc import Iterable
from html import escape

import numpy as np
from PIL import Image

from dynalens.backend.array_types import UInt8Array
from dynalens.components.html.elements import encode_image_uri
from dynalens.components.html.feature_maps import ColorScale


def resize_square_image(image: UInt8Array, size: int) -> UInt8Array:
    return np.asarray(Image.fromarray(image).resize((size, size)))


def render_figure(image: UInt8Array, alt_text: str, caption: str, attributes: str = "") -> str:
    image_element = f'<img src="{encode_image_uri(image)}" alt="{escape(alt_text)}">'
    return f"<figure {attributes}>{image_element}<figcaption>{caption}</figcaption></figure>"


def render_map_cards(cards: Iterable[tuple[str, str]], column_count: int, color_scale: ColorScale) -> str:
    """Each card is a title and figures, as HTML. `column_count` is a card's width, in maps."""
    sections = "".join(f"<section><b>{title}</b><div>{figures}</div></section>" for title, figures in cards)
    colorbar = color_scale.render_colorbar()
    return f'<div class="dl-maps" style="--column-count: {column_count}">{sections}</div>{colorbar}'
