from dynalens.backend.labs.dead_relus.training import DeadReLUConfig, compare_activations
from dynalens.components.labs.dead_relus.history import (
    describe_comparison,
    plot_always_negative_counts,
    plot_dead_counts,
    plot_negative_slopes,
    plot_validation_accuracy,
    render_gradient_table,
)
from dynalens.components.labs.dead_relus.sparsity import (
    plot_active_region,
    plot_activity_matrix,
    render_sparsity_table,
)
from tests.support.figure_assertions import assert_valid_figures


def assert_valid_history_figures(comparison):
    assert_valid_figures(
        plot_dead_counts(comparison),
        plot_always_negative_counts(comparison),
        plot_validation_accuracy(comparison),
    )


def test_figures_without_divergence():
    comparison = compare_activations(DeadReLUConfig(outlier_count=2), progress=lambda steps: steps[:20])
    activity = comparison.runs["relu"].final_activity
    assert_valid_figures(
        plot_activity_matrix(activity, comparison.inliers),
        plot_active_region(activity, 40, comparison.inliers),
        plot_negative_slopes(),
    )
    assert_valid_history_figures(comparison)


def test_figures_and_tables_after_divergence():
    comparison = compare_activations(DeadReLUConfig(learning_rate=3.0, outlier_count=16))
    assert_valid_history_figures(comparison)
    assert render_gradient_table(comparison).count("diverged at step") == 5
    assert render_sparsity_table(comparison).count("diverged at step") == 5
    assert describe_comparison(comparison).count("diverged at step") == 2
