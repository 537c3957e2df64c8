import numpy as np
import pytest

from dynalens.backend import analyse
from dynalens.backend.analysis.dataset_statistics.results import ConfusionMatrix
from dynalens.backend.data.sources import ImageFile
from dynalens.backend.samples import samples
from dynalens.components.charts.dataset_statistics import (
    group_coefficients,
    plot_block_input_output,
    plot_coefficients_by_depth,
    plot_confusion_matrix,
    plot_dead_channels,
    plot_layer_input_output,
    plot_variance_by_depth,
)
from tests.support.figure_assertions import assert_plotted, assert_valid_figures, find_plotly_trace


@pytest.mark.parametrize("model_name", ["dyrelu_a", "sk"])
@pytest.mark.parametrize("image_count", [1, 3])
def test_dataset_statistics_figures(model_name, image_count, get_model, get_trace):
    image_files = [
        ImageFile(f"church/{index}", samples()[index].path.read_bytes) for index in range(image_count)
    ]
    statistics = analyse(get_model(model_name), image_files)
    scatter_figure = plot_layer_input_output(statistics.layers[1])
    confusion_figure = plot_confusion_matrix(statistics.confusion())
    assert_valid_figures(
        plot_block_input_output(statistics),
        scatter_figure,
        *(plot_coefficients_by_depth(statistics, group) for group in group_coefficients(statistics)),
        plot_variance_by_depth(statistics, 1),
        plot_dead_channels(statistics),
        confusion_figure,
    )
    markers = find_plotly_trace(scatter_figure, "All channels")
    assert_plotted(np.transpose([markers.x, markers.y]), statistics.layers[1].pairs)
    predictions = [get_trace(model_name, index).predictions[0].label for index in range(image_count)]
    expected_fraction = predictions.count("church") / image_count
    column = confusion_figure.layout.xaxis.ticktext.index("church")
    assert confusion_figure.data[0].z[0][column] == pytest.approx(expected_fraction, abs=1e-4)


def test_coefficient_groups_with_mixed_layer_kinds(mixed_model):
    image_files = [ImageFile(sample.title, sample.path.read_bytes) for sample in samples()[:2]]
    statistics = analyse(mixed_model, image_files)
    figures = {
        group: plot_coefficients_by_depth(statistics, group) for group in group_coefficients(statistics)
    }
    assert_valid_figures(*figures.values(), plot_variance_by_depth(statistics, 0))
    kinds_by_group = {
        group: statistics.layers[int(figure.data[-1].x[0]) - 1].kind for group, figure in figures.items()
    }
    assert kinds_by_group == {"Gate": "se", "Slope": "dyrelu_b", "Intercept": "dyrelu_b", "5×5 weight": "sk"}


def test_truncated_confusion_matrix_rows_sum_to_one():
    class_names = [f"class {index}" for index in range(50)]
    matrix = ConfusionMatrix(class_names[:40], class_names, np.arange(2000).reshape(40, 50))
    figure = plot_confusion_matrix(matrix)
    [heatmap] = figure.data
    np.testing.assert_allclose(np.sum(heatmap.z, axis=1), np.ones(24), atol=0.002)
    assert figure.layout.yaxis.ticktext[0] == "class 16"
    assert figure.layout.xaxis.ticktext[-1] == "Any other"
