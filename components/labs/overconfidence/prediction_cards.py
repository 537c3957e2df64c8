"""HTML grids of images, each with its predicted label and confidence."""

from collections.abc import Sequence
from html import escape

from dynalens.backend.labs.overconfidence.predictions import ImagePrediction
from dynalens.components.html.elements import encode_image_uri, render_badge
from dynalens.components.labs.overconfidence.styles import METHOD_STYLES

_INPUT_TITLES = "A digit", "Your photo", "Noise", "Adversarial"  # in `predict_with_digit_models` order


def render_house_number_predictions(predictions: Sequence[ImagePrediction]) -> str:
    return f'<div class="dl-prediction-grid">{"".join(map(_render_prediction, predictions))}</div>'


def render_digit_model_predictions(method: str, predictions: Sequence[ImagePrediction]) -> str:
    figures = "".join(map(_render_prediction, predictions, _INPUT_TITLES, strict=True))
    badge = render_badge(METHOD_STYLES[method])
    return f'<b>{badge}</b><div class="dl-prediction-grid dl-four-columns">{figures}</div>'


def _render_prediction(prediction: ImagePrediction, title: str = "") -> str:
    title_element = f"<figcaption>{title}</figcaption>" if title else ""
    alt_text = title or "A drawn house number"
    return (
        f'<figure>{title_element}<img src="{encode_image_uri(prediction.image)}" alt="{alt_text}">'
        f'<figcaption style="--confidence: {prediction.confidence:.0%}"><b>“{escape(prediction.label)}”</b> '
        f"{prediction.confidence:.0%} sure</figcaption></figure>"
    )
