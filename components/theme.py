"""Color palettes and series styles. All are legible on both light and dark backgrounds."""

from collections.abc import Callable, Collection
from html import escape
from typing import NamedTuple

from plotly.colors import hex_to_rgb, sequential

from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.models.model_card import ModelCard

# Adapted from Okabe and Ito's colorblind-safe palette, and from Paul Tol's.
PALETTE = ("#1F83D0", "#E06A10", "#009E73", "#CC79A7", "#D9A400", "#56B4E9")
SECONDARY_PALETTE = ("#AA4499", "#44AA99", "#999933", "#CC6677", "#7766CC", "#117733", "#BB5566", "#6699CC")
SYMBOLS = (
    *("circle", "diamond", "square", "triangle-up", "x", "star"),
    *("cross", "circle-open", "diamond-open", "triangle-up-open", "triangle-down-open", "star-open"),
)
GRAY = "#868C96"
ACCENT_COLOR = "#8A63D2"
BEFORE_COLOR = GRAY
AFTER_COLOR = ACCENT_COLOR
DIVERGING_COLORS = ("#2166AC", "#74ADD1", "#F0F0F0", "#F4935F", "#B2182B")
SEQUENTIAL_COLORS = tuple(sequential.Viridis)

# The most frequently compared variants get the most distinct colors.
_PRIORITY_VARIANTS = (
    "dyrelu_b",
    "swish",
    "frn_tlu",
    "mish",
    "sk",
    "dyrelu_c",
    "dyrelu_a",
    "prelu",
    "leaky_relu",
    "hard_swish",
    "groupnorm",
)
_VARIANT_ORDER = list(dict.fromkeys([*_PRIORITY_VARIANTS, *VARIANTS]))


def escape_chart_text(text: str) -> str:
    """Truncate `text` to 30 characters, and escape what Plotly parses as HTML, a template or LaTeX."""
    if len(text) > 30:
        text = f"{text[:18]}…{text[-9:]}"
    return escape(text, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


class SeriesStyle(NamedTuple):
    """The style of one image or variant in every chart. `symbol` distinguishes it without color."""

    label: str
    color: str
    symbol: str

    @property
    def legend(self) -> str:
        return escape_chart_text(self.label)


type StyleResolver = Callable[[ModelCard], SeriesStyle]


def photo_series(label: str, palette_index: int = 0) -> SeriesStyle:
    """Return an image's style. The released notebook imports this function by name."""
    return SeriesStyle(label, PALETTE[palette_index], SYMBOLS[palette_index])


def get_model_style(card: ModelCard) -> SeriesStyle:
    return get_variant_style(card.title, card.variant, imagenet=card.pretrained_base)


def get_variant_style(label: str, variant: str, *, imagenet: bool = False) -> SeriesStyle:
    """A variant has one color. Its symbol distinguishes the ImageNet model from the 20-class model."""
    if variant in ("relu", "relu6"):
        return SeriesStyle(label, GRAY, "triangle-down" if imagenet else "hexagon")
    color_index = _VARIANT_ORDER.index(variant) if variant in _VARIANT_ORDER else len(_PRIORITY_VARIANTS)
    symbol_index = color_index - 1 if imagenet else color_index
    colors = PALETTE + SECONDARY_PALETTE
    return SeriesStyle(label, colors[color_index % len(colors)], SYMBOLS[symbol_index % len(SYMBOLS)])


def find_unused_style(label: str, used_styles: Collection[SeriesStyle]) -> SeriesStyle:
    """Return a style whose color and symbol are not in `used_styles`, as long as unused ones remain."""
    used_colors = {style.color for style in used_styles}
    used_symbols = {style.symbol for style in used_styles}
    return SeriesStyle(
        label,
        next((color for color in SECONDARY_PALETTE + PALETTE if color not in used_colors), GRAY),
        next((symbol for symbol in SYMBOLS if symbol not in used_symbols), "hexagon"),
    )


def with_opacity(hex_color: str, opacity: float) -> str:
    red, green, blue = hex_to_rgb(hex_color)
    return f"rgba({red},{green},{blue},{opacity})"
