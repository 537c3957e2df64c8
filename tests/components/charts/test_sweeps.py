import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from dynalens.backend import enlarge, sweep
from dynalens.backend.samples import samples
from dynalens.components.charts.sweeps import (
    plot_attention_change_by_scale,
    plot_attention_difference_by_scale,
    plot_sweep_attention,
    plot_sweep_curves,
    plot_sweep_predictions,
)
from dynalens.components.theme import photo_series
from tests.support.figure_assertions import assert_valid_figures

STYLE = photo_series("Photo")


@pytest.mark.parametrize("image", [Image.new("RGB", (1, 1)), samples()[0].path], ids=["black", "horn"])
def test_sweep_figures(image, get_model):
    dyrelu_sweep = sweep(get_model("dyrelu_a"), image, "hue")
    sk_sweep = sweep(get_model("sk"), image, "hue")
    scale_result = enlarge(get_model("sk"), [image])
    prediction_figure = plot_sweep_predictions([dyrelu_sweep, sk_sweep], [STYLE, STYLE])
    assert_valid_figures(
        prediction_figure,
        plot_sweep_curves(dyrelu_sweep, dyrelu_sweep.layers[3], 5, (-1, 1), STYLE),
        plot_sweep_attention(sk_sweep, STYLE),
        plot_attention_difference_by_scale(scale_result),
        plot_attention_change_by_scale(scale_result),
    )
    probabilities_by_class = softmax(dyrelu_sweep.logits, axis=1).T
    max_error_by_class = np.abs(probabilities_by_class - prediction_figure.data[0].y).max(axis=1)
    assert max_error_by_class.min() < 1e-5  # the first line matches one of the classes


def test_sweep_figures_with_mixed_layer_kinds(mixed_model, cat_image):
    blur_sweep = sweep(mixed_model, cat_image, "blur", [0, 1])
    assert_valid_figures(
        plot_sweep_curves(blur_sweep, blur_sweep.curve_layers[0], 5, (-1, 1), STYLE),
        plot_sweep_attention(blur_sweep, STYLE),
    )
