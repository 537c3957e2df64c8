from dynalens.backend import trace
from dynalens.backend.analysis.attention import compare_attention
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.components.charts.attention import plot_attention_by_channel, plot_attention_by_unit
from dynalens.components.theme import photo_series
from tests.support.figure_assertions import assert_plotted, assert_valid_figures, find_plotly_trace


def test_attention_figures(trace_images, image_styles):
    traces = trace_images("sk")
    units = compare_attention(traces)
    unit_figure = plot_attention_by_unit(units, image_styles)
    channel_figure = plot_attention_by_channel(units[3], image_styles, 2)
    assert_valid_figures(unit_figure, channel_figure)
    weights_by_unit = [layer.attention[:, 1] for layer in traces[-1].filter_layers(SelectiveKernelRecord)]
    label = image_styles[-1].label
    assert_plotted(find_plotly_trace(unit_figure, label).y, [weights.mean() for weights in weights_by_unit])
    markers = find_plotly_trace(channel_figure, label)
    assert_plotted(markers.y, weights_by_unit[3][list(markers.customdata)])
    assert unit_figure.data[0].text[3] == f"Unit 4: {units[3].name}"


def test_attention_figure_with_mixed_layer_kinds(mixed_model, cat_image):
    units = compare_attention([trace(mixed_model, cat_image)])
    assert_valid_figures(plot_attention_by_unit(units, [photo_series("Photo")]))
