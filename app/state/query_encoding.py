"""Converts between a control's values and the text of its URL parameter."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

UPLOAD = "upload"  # stands for uploaded data, whose names must stay out of the URL
EMPTY_SELECTION = "none"
MAX_QUOTED_LENGTH = 40
_UPLOADED_IMAGE_WARNING = (
    "This link was made with uploaded photos, which are not in the link. "
    "Upload them again to see the same view."
)
_UPLOADED_CHECKPOINT_WARNING = (
    "This link was made with an uploaded checkpoint, which is not in the link. "
    "Upload it under “Open another network” to see that network."
)


class FloatRange(NamedTuple):
    low: float
    high: float

    def __contains__(self, value: Any) -> bool:
        return self.low <= value <= self.high


class BoundedText(NamedTuple):
    max_length: int

    def __contains__(self, value: Any) -> bool:
        return len(value) <= self.max_length


# A mapping gives each value's spelling in the URL.
type ValueDomain = Collection[Any] | Mapping[Any, str] | FloatRange | BoundedText


def serialize_value(value: Any, domain: ValueDomain) -> str:
    if isinstance(domain, Mapping):
        return domain[value]
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value:g}" if isinstance(value, float) else str(value)


def serialize_selection(values: Sequence[Any], domain: ValueDomain) -> list[str]:
    texts = list(dict.fromkeys(serialize_value(value, domain) for value in values))
    if texts == [EMPTY_SELECTION]:  # the identity activation is named "none"; a repeat distinguishes it
        return [EMPTY_SELECTION, EMPTY_SELECTION]
    return texts or [EMPTY_SELECTION]


def parse_query_values(
    parameter: str, texts: list[str], domain: ValueDomain, max_count: int
) -> tuple[list[Any], list[str]]:
    """Return up to `max_count` values of `domain` that `texts` spell, and a warning for each unused text."""
    values: list[Any] = []
    warnings = []
    for text in dict.fromkeys(texts):
        matches = _find_matching_values(text, domain)
        if matches and len(values) < max_count:
            values += matches[: max_count - len(values)]
        elif text == UPLOAD:
            warnings.append(_UPLOADED_IMAGE_WARNING)
        elif f"{UPLOAD}:" in text:
            warnings.append(_UPLOADED_CHECKPOINT_WARNING)
        elif text != EMPTY_SELECTION or max_count == 1:
            assignment = f"{parameter}={text[:MAX_QUOTED_LENGTH]}"
            warnings.append(f"The link's “{assignment}” is not available here, so it was left out.")
    return values, warnings


def _find_matching_values(text: str, domain: ValueDomain) -> list[Any]:
    if isinstance(domain, BoundedText):
        return [text] if len(text) <= domain.max_length else []
    if not isinstance(domain, FloatRange):
        return [value for value in domain if serialize_value(value, domain) == text]
    try:
        return [float(text)] if float(text) in domain else []
    except ValueError:
        return []
