import pytest
from PIL import Image

from dynalens.backend import trace
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.labs.selective_kernel.intermediates import compute_intermediates
from dynalens.backend.labs.selective_kernel.sknet import SKNetConfig, compute_model_size
from dynalens.components.labs.selective_kernel.sknet import plot_parameter_counts
from dynalens.components.labs.selective_kernel.steps import (
    plot_attention,
    plot_hidden,
    plot_pooled,
    render_select_step,
    render_split_step,
)
from tests.support.figure_assertions import assert_valid_figures

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_step_figures_for_least_active_channel_of_black_image(get_model):
    model = get_model("sk")
    black_trace = trace(model, Image.new("RGB", (9, 9)))
    intermediates = compute_intermediates(model, black_trace.filter_layers(SelectiveKernelRecord)[-1])
    channel = int(intermediates.pooled.argmin())
    assert_valid_figures(
        plot_pooled(intermediates, channel),
        plot_hidden(intermediates),
        plot_attention(intermediates, channel),
    )
    assert render_split_step(intermediates, channel, black_trace.picture)
    assert render_select_step(intermediates, channel)


def test_parameter_count_figure():
    assert_valid_figures(plot_parameter_counts(compute_model_size(SKNetConfig(26))))
