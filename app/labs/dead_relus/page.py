"""The Dead ReLUs page: dead units over training, dead versus sparse units, and recovery."""

from typing import NamedTuple

import streamlit as st

from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.labs.runner import run_lab
from dynalens.app.state.query_params import Control, get_query_values
from dynalens.app.widgets.bound_inputs import (
    render_seed_input,
    render_segmented_control,
    render_select_slider,
    render_selectbox,
)
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.presets import ControlValues, render_preset_buttons
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.common.synthetic_data import LabeledPoints
from dynalens.backend.labs.dead_relus.training import (
    SNAPSHOT_STEPS,
    ActivationComparison,
    DeadReLUConfig,
    compare_activations,
)
from dynalens.backend.labs.dead_relus.unit_statistics import UnitActivity
from dynalens.components.labs.common.training_animation import render_step_player
from dynalens.components.labs.dead_relus.history import (
    ACTIVATION_LABELS,
    describe_comparison,
    plot_always_negative_counts,
    plot_dead_counts,
    plot_negative_slopes,
    plot_validation_accuracy,
    render_gradient_table,
    render_unit_cards,
)
from dynalens.components.labs.dead_relus.sparsity import (
    describe_unit,
    get_example_units,
    plot_active_region,
    plot_activity_matrix,
    render_sparsity_table,
)


class ConfigControls(NamedTuple):
    """A control for each field of `DeadReLUConfig`."""

    optimizer: Control
    learning_rate: Control
    initial_bias: Control
    outlier_count: Control
    seed: Control

    def get_preset_values(self, config: DeadReLUConfig) -> ControlValues:
        """Presets leave the seed unchanged."""
        return {
            self.optimizer: config.optimizer,
            self.learning_rate: config.learning_rate,
            self.initial_bias: config.initial_bias,
            self.outlier_count: config.outlier_count,
        }


def _create_config_controls(scope: str) -> ConfigControls:
    return ConfigControls(
        optimizer=Control(scope, "optimiser"),
        learning_rate=Control(scope, "rate"),
        initial_bias=Control(scope, "bias"),
        outlier_count=Control(scope, "outliers"),
        seed=Control(scope, "seed"),
    )


SECTION = Control("dead_relus", "part")
ACTIVATION = Control("dead_relus", "activation")
SHARED_CONTROLS = _create_config_controls("dead_relus")  # the first two sections display the same run
RECOVERY_CONTROLS = _create_config_controls("dead_relus_recovery")

SECTION_TITLES = {"die": "Watch units die", "sparse": "Dead or sparse?", "revive": "A way back"}
OPTIMIZER_LABELS = {"sgd": "SGD", "adam": "Adam"}
LEARNING_RATES = (0.003, 0.01, 0.03, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 1.0, 3.0)
INITIAL_BIASES = (-3.0, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5)
OUTLIER_COUNTS = (0, 2, 4, 8, 16)
PRESETS = {
    "Gentle": DeadReLUConfig(),
    "High learning rate": DeadReLUConfig(learning_rate=0.5),
    "Negative bias": DeadReLUConfig("adam", 0.01, initial_bias=-1.5),
    "Outliers": DeadReLUConfig(outlier_count=8),
}
DEFAULT_CONFIG = PRESETS["Negative bias"]
# Released links to the first two sections take the parameters that they omit from this preset.
PARTIAL_LINK_CONFIG = PRESETS["High learning rate"]


def render_page() -> None:
    section = render_lab_header(
        "Dead ReLUs",
        "Five small networks learn the two moons, from the same weights and batches. Only the activation "
        "differs.",
        SECTION,
        SECTION_TITLES,
    )
    if section == "revive":
        config = _render_config_controls(RECOVERY_CONTROLS, DEFAULT_CONFIG)
    else:
        has_query = any(map(get_query_values, SHARED_CONTROLS.get_preset_values(DEFAULT_CONFIG)))
        config = _render_config_controls(
            SHARED_CONTROLS, PARTIAL_LINK_CONFIG if has_query else DEFAULT_CONFIG
        )
    comparison = run_lab("Training five networks", compare_activations, config)
    if comparison is None:
        return
    renderers = {
        "die": _render_history_section,
        "sparse": _render_sparsity_section,
        "revive": _render_recovery_section,
    }
    renderers[section](comparison)


def _render_config_controls(controls: ConfigControls, default: DeadReLUConfig) -> DeadReLUConfig:
    with st.container(horizontal=True, vertical_alignment="top", gap="medium"):
        preset_container = st.container(width="content")
        with st.container(width=100):
            optimizer = render_selectbox("Optimizer", controls.optimizer, OPTIMIZER_LABELS, default.optimizer)
        config = DeadReLUConfig(
            optimizer,
            render_select_slider(
                "Learning rate", controls.learning_rate, LEARNING_RATES, default.learning_rate
            ),
            render_select_slider(
                "Starting bias", controls.initial_bias, INITIAL_BIASES, default.initial_bias
            ),
            render_select_slider("Outliers", controls.outlier_count, OUTLIER_COUNTS, default.outlier_count),
            render_seed_input(controls.seed),
        )
    presets = {name: controls.get_preset_values(preset) for name, preset in PRESETS.items()}
    with preset_container:
        key = f"{controls.seed.scope}_preset"
        render_preset_buttons("Start from", key, presets, controls.get_preset_values(config))
    return config


def _render_always_negative_chart(comparison: ActivationComparison) -> None:
    render_heading("How many are always negative", "A line that falls is getting units back.")
    figure = plot_always_negative_counts(comparison)
    render_chart(figure, "negative_units", "Always-negative units over training")


def _render_history_section(comparison: ActivationComparison) -> None:
    with st.container():  # the player is sticky within this container
        render_heading("Every hidden unit, in two layers of 32", describe_comparison(comparison))
        st.html(render_step_player(SNAPSHOT_STEPS))
        st.html(render_unit_cards(comparison))
        left, middle, right = st.columns(3, gap="medium")
        with left:
            render_heading("How many are dead", "No training point gives them a gradient.")
            render_chart(plot_dead_counts(comparison), "dead_units", "Dead units over training")
        with middle:
            _render_always_negative_chart(comparison)
        with right:
            render_heading("What it costs", "The task needs few units. Chance is 50%.")
            figure = plot_validation_accuracy(comparison)
            render_chart(figure, "dead_accuracy", "Validation accuracy over training")
    render_lab_notes(
        "A unit is *active* on a point if its input *z* is above its threshold: 0, or for TLU the learned τ. "
        "It is *always negative* if it is active on no training point, and *dead* if its slope is 0 on all "
        "of them, so that its weights get no gradient. For ReLU and TLU these are the same. An "
        "always-negative LeakyReLU, Swish or Mish still learns, unless it is so far out that its slope "
        "rounds to 0. A negative starting bias can put a unit there, and so can one oversized step, from a "
        "high learning rate or an outlier (30 times as far out as the data). A run has *diverged* once its "
        "loss passes a million.",
        r"\text{dead} \iff f'(z(x)) = 0 \ \text{ for every training point } x",
        {"Dying ReLU and initialisation": "1903.06733", "FRN and TLU": "1911.09737"},
        "With **Negative bias**, how many of ReLU's 64 units must die before it cannot learn at all?",
        "32 are enough, if they are one whole layer. Here the second layer is dead from the start, so the "
        "output ignores the input and no gradient gets past. The first layer's few living units never "
        "move, and accuracy stays at 50%.",
    )


def _render_activity_charts(activity: UnitActivity, inliers: LabeledPoints) -> None:
    matrix_column, *example_columns = st.columns([4, 3, 3], gap="medium")
    with matrix_column:
        render_heading("Who answers to what", "A sparse row has gaps. A coloured band is all gap.")
        render_chart(plot_activity_matrix(activity, inliers), "activity", "Each unit on each training point")
    for column, (kind, unit) in zip(example_columns, get_example_units(activity).items(), strict=True):
        with column:
            if unit is None:
                render_heading(f"No {kind} unit", "This network has none to show.")
            else:
                render_heading(f"A {kind} unit", describe_unit(activity, unit, inliers))
                figure = plot_active_region(activity, unit, inliers)
                render_chart(figure, f"{kind}_unit", f"Where a {kind} unit is active")


def _render_sparsity_section(comparison: ActivationComparison) -> None:
    name = render_segmented_control("Look inside", ACTIVATION, ACTIVATION_LABELS, "relu")
    run = comparison.runs[name]
    if run.final_activity is None:
        st.info(f"{ACTIVATION_LABELS[name]} diverged at step {run.divergence_step}. Lower the learning rate.")
    else:
        _render_activity_charts(run.final_activity, comparison.inliers)
    st.html(render_sparsity_table(comparison))
    render_lab_notes(
        "Counting zeros does not find dead units. A *sparse* unit is silent on most points but answers to "
        "some, and those points keep training it. A dead unit may still be active somewhere in the plane, "
        "but there are no data there. Silencing the always-negative units shows whether the network still "
        "uses them.",
        r"\begin{aligned} \text{inactive} &= \operatorname*{mean}_{u,\,x}\,[z_u(x) \le \tau] \\ "
        r"\text{dead} &= \operatorname*{mean}_{u}\,[\max_x |f'(z_u(x))| = 0] \end{aligned}",
        {"Dying ReLU and initialisation": "1903.06733"},
        "Choose **Gentle**. What share of ReLU's outputs are zero, and what share of its units are dead?",
        "About half of the outputs are zero, yet only a few units are dead. Half is normal for a "
        "healthy ReLU network.",
    )


def _render_recovery_section(comparison: ActivationComparison) -> None:
    with st.container():
        render_heading("Which units come back", describe_comparison(comparison))
        st.html(render_step_player(SNAPSHOT_STEPS))
        st.html(render_unit_cards(comparison))
        left, right = st.columns(2, gap="medium")
        with left:
            render_heading(
                "What an inactive unit passes back", "Left of zero, only ReLU and TLU pass nothing at all."
            )
            render_chart(
                plot_negative_slopes(), "negative_slopes", "Each activation's slope for negative inputs"
            )
        with right:
            _render_always_negative_chart(comparison)
    render_heading(
        "The gradient that reaches always-negative units",
        "Its mean length over those units, from all the training points, when each network had the most.",
    )
    st.html(render_gradient_table(comparison))
    render_lab_notes(
        "The gradient of a unit's weights is multiplied by the activation's slope. On the negative side that "
        "is 0.01 for LeakyReLU, and for Swish and Mish it only fades with distance, so their negative "
        "units still learn. ReLU's and TLU's do not. A dead TLU puts out τ, which can learn and may "
        "sink to meet the data; but in the last hidden layer τ is just one more bias, with nothing to gain "
        "once the network guesses 50:50. Momentum, or a change in the layer before, can revive any unit.",
        r"\frac{\partial L}{\partial w} = \sum_x \frac{\partial L}{\partial y}\; f'(z)\; x",
        {"Swish": "1710.05941", "Mish": "1908.08681", "FRN and TLU": "1911.09737"},
        "From **Negative bias**, change the optimizer to SGD. Does LeakyReLU still recover?",
        "No: it stays near chance. Its gradient is not zero, but is multiplied by 0.01 in each negative "
        "layer, and SGD's steps shrink with it. Adam divides each step by the gradient's usual size, so a "
        "faint gradient moves the weights as far as a strong one.",
    )
