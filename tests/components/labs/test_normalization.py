import pytest
from PIL import Image

from dynalens.backend.labs.normalization.batch_dependence import measure_batch_dependence
from dynalens.backend.labs.normalization.epsilon import compare_epsilons, compute_transfer_curve
from dynalens.backend.labs.normalization.feature_batch import MODEL_NAME
from dynalens.backend.labs.normalization.precomputed import load_normalization_results
from dynalens.backend.labs.normalization.tlu_equivalence import (
    compute_activation_curves,
    train_equivalent_models,
)
from dynalens.components.labs.normalization.batch_dependence import (
    plot_mean_outputs,
    plot_output_against_input,
    render_batch_frames,
    render_output_cards,
)
from dynalens.components.labs.normalization.epsilon import (
    make_epsilon_styles,
    plot_epsilon_losses,
    plot_learned_epsilons,
    plot_transfer_curves,
    plot_transfer_slopes,
)
from dynalens.components.labs.normalization.precomputed import (
    plot_accuracy_by_activation,
    plot_accuracy_by_batch_size,
    plot_accuracy_by_warmup,
)
from dynalens.components.labs.normalization.tlu_equivalence import (
    describe_equivalence,
    plot_activation_curves,
    plot_equivalence_losses,
    plot_initial_gradients,
    plot_logit_differences,
)
from tests.support.figure_assertions import assert_valid_figures


@pytest.mark.parametrize(
    ("variation", "other_sample_count"), [("brightness", 15), ("number", 0), ("photos", 0)]
)
def test_batch_dependence_figures_are_valid_and_small(get_model, cat_image, variation, other_sample_count):
    image = cat_image if other_sample_count else Image.new("RGB", (9, 9))
    dependence = measure_batch_dependence(get_model(MODEL_NAME), image, variation, other_sample_count)
    figures = plot_mean_outputs(dependence, 2), plot_output_against_input(dependence, 2)
    assert_valid_figures(*figures)
    payloads = [render_batch_frames(dependence), render_output_cards(dependence, 2)]
    payloads += [figure.to_json() for figure in figures]
    assert sum(map(len, payloads)) < 900_000


def test_epsilon_figures_are_valid(monkeypatch):
    monkeypatch.setattr("dynalens.backend.labs.normalization.epsilon.STEP_COUNT", 3)
    runs = compare_epsilons(1.0, "sgd", 0)
    styles = make_epsilon_styles(1.0)
    curves = {"paper": compute_transfer_curve(1e-6)}
    slope_figure = plot_transfer_slopes(curves, styles)
    assert_valid_figures(
        plot_transfer_curves(curves, styles),
        slope_figure,
        plot_epsilon_losses(runs, styles),
        plot_learned_epsilons(runs["learned"]),
    )
    assert all(min(trace.y) > 0 for trace in slope_figure.data)  # the axis is logarithmic


def test_tlu_figures_are_valid(monkeypatch):
    monkeypatch.setattr("dynalens.backend.labs.normalization.tlu_equivalence.STEP_COUNT", 3)
    result = train_equivalent_models("bias", 0, 0)
    difference_figure = plot_logit_differences(result)
    assert_valid_figures(
        plot_activation_curves(*compute_activation_curves(0)),
        plot_initial_gradients(result),
        difference_figure,
        plot_equivalence_losses(result),
    )
    assert all(min(trace.y) > 0 for trace in difference_figure.data)  # the axis is logarithmic
    assert "the same function" in describe_equivalence(result)


def test_precomputed_figures_are_valid():
    results = load_normalization_results()
    assert_valid_figures(
        plot_accuracy_by_batch_size(results),
        plot_accuracy_by_activation(results),
        plot_accuracy_by_warmup(results),
    )
