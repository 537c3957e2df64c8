"""The Normalisation lab's sections on FRN's ε and on TLU."""

import streamlit as st

from dynalens.app.labs.layout import render_lab_notes
from dynalens.app.labs.normalization.papers import FRN_PAPER
from dynalens.app.labs.runner import run_lab
from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import (
    render_seed_input,
    render_segmented_control,
    render_select_slider,
)
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.normalization.epsilon import (
    EPSILONS,
    MAP_SIZES,
    compare_epsilons,
    compute_run_transfer_curves,
)
from dynalens.backend.labs.normalization.tlu_equivalence import (
    THRESHOLDS,
    compute_activation_curves,
    train_equivalent_models,
)
from dynalens.components.labs.normalization.epsilon import (
    describe_epsilon_runs,
    format_epsilon,
    make_epsilon_styles,
    plot_epsilon_losses,
    plot_learned_epsilons,
    plot_transfer_curves,
    plot_transfer_slopes,
)
from dynalens.components.labs.normalization.tlu_equivalence import (
    describe_equivalence,
    plot_activation_curves,
    plot_equivalence_losses,
    plot_initial_gradients,
    plot_logit_differences,
)

EPSILON = Control("normalization", "epsilon")
MAP_SIZE = Control("normalization", "side")
OPTIMIZER = Control("normalization", "optimiser")
TAU = Control("normalization", "tau")
NEXT_LAYER = Control("normalization", "next")
SEED = Control("normalization", "seed")
MAP_SIZE_CAPTIONS = {size: f"{size}×{size}" for size in MAP_SIZES}
OPTIMIZER_CAPTIONS = {"adam": "Adam", "sgd": "SGD"}
NEXT_LAYER_CAPTIONS = {"bias": "A bias", "no_bias": "No bias", "batchnorm": "BatchNorm after it"}


def render_epsilon_section() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        epsilon = render_select_slider("Your ε", EPSILON, EPSILONS, 0.1, format_epsilon)
        map_size = render_segmented_control("Map, for output and gradient", MAP_SIZE, MAP_SIZE_CAPTIONS, 1)
        optimizer_name = render_segmented_control("Optimizer", OPTIMIZER, OPTIMIZER_CAPTIONS, "adam")
        seed = render_seed_input(SEED)
    runs = run_lab("Training", compare_epsilons, epsilon, optimizer_name, seed)
    if runs is None:
        return
    styles = make_epsilon_styles(epsilon)
    curves = compute_run_transfer_curves(runs, map_size)
    if map_size == 1:
        output_caption = "A tiny ε leaves only the sign of x. A larger one makes a ramp."
        slope_caption = "A step is flat but for one spike, so it passes back little or far too much."
    else:
        output_caption = "The map's other values stay at 1, so a tiny ε does no harm."
        slope_caption = "With other values to share ν, the gradient has no spike."
    st.markdown(describe_epsilon_runs(runs, styles))
    output_column, slope_column, loss_column, epsilon_column = st.columns(4)
    with output_column:
        render_heading("Output", output_caption)
        render_chart(plot_transfer_curves(curves, styles), "norm_response", "FRN's output against its input")
    with slope_column:
        render_heading("Gradient", slope_caption)
        render_chart(plot_transfer_slopes(curves, styles), "norm_slope", "FRN's slope against its input")
    with loss_column:
        render_heading("Training", "A dense network, all 1×1 maps, learns two spirals. Lower is better.")
        render_chart(plot_epsilon_losses(runs, styles), "norm_dense_loss", "Training loss for each ε")
    with epsilon_column:
        render_heading(
            "The learned ε", "It starts near 0.0001. Output and Gradient use the first layer's peak."
        )
        render_chart(plot_learned_epsilons(runs["learned"]), "norm_learned", "Each layer's ε during training")
    render_lab_notes(
        "On a 1×1 map, such as a dense layer's unit, the mean square is just x², so FRN divides x by its own "
        "size. With the usual ε of 0.000001, all that survives is the sign. A larger ε keeps the curve "
        "nearly straight while |x| is below √ε. For such layers, the paper lets each one "
        "learn its own εₗ, starting from 0.0001.",
        r"\hat x = \frac{x}{\sqrt{x^2 + \epsilon}} \qquad \epsilon = 10^{-6} + |\epsilon_l|",
        FRN_PAPER,
        "Train with **SGD** instead of Adam. Does learning ε still cure the network?",
        "Hardly. The gradient to εₗ is huge while ε is tiny, and SGD's step grows with the gradient, so ε "
        "overshoots to about 1 and learning is slow. A fixed ε of 0.01 does much better here.",
    )


def render_tlu_section() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        tau = render_select_slider("Starting threshold τ", TAU, THRESHOLDS, -0.5)
        next_layer = render_segmented_control(
            "The next convolution has", NEXT_LAYER, NEXT_LAYER_CAPTIONS, "bias"
        )
        seed = render_seed_input(SEED)
    result = run_lab("Training", train_equivalent_models, next_layer, tau, seed)
    if result is None:
        return
    st.markdown(describe_equivalence(result))
    curve_column, gradient_column, difference_column, loss_column = st.columns(4)
    with curve_column:
        render_heading("One shape", "TLU is a shifted ReLU. The twin leaves the +τ to the next layer.")
        figure = plot_activation_curves(*compute_activation_curves(tau))
        render_chart(figure, "norm_tlu", "TLU and ReLU against their input")
    with gradient_column:
        render_heading("Two gradients", "ReLU drops the gradient of clipped values. TLU gives it to τ.")
        render_chart(plot_initial_gradients(result), "norm_gradients", "The gradients to β and τ by channel")
    with difference_column:
        render_heading("Gap to TLU", "One step parts the twin from TLU. The dotted gap is only rounding.")
        figure = plot_logit_differences(result)
        render_chart(figure, "norm_gaps", "The distance from the TLU network during training")
    with loss_column:
        render_heading("Training", "Three tiny CNNs learn which sample photo a thumbnail shows.")
        render_chart(plot_equivalence_losses(result), "norm_twin_loss", "Training loss of the three networks")
    render_lab_notes(
        "FRN does not centre a map, so ReLU's cut at 0 may land anywhere in it. The Thresholded Linear Unit "
        "(TLU) learns where to cut. A ReLU twin can copy it: FRN's shift β takes the inner −τ, and the next "
        "layer's bias takes the outer +τ. That is exact if the layer has a bias and no zero padding, and "
        "convolutions before a normalisation seldom have a bias. Even exact twins part in training. The "
        "twin's cut is moved only by the values above it, while TLU's is moved by those below it too, and "
        "the next layer's weights learn from inputs that differ by τ.",
        r"\max(y, \tau) = \mathrm{ReLU}(y - \tau) + \tau",
        FRN_PAPER,
        "Put **BatchNorm** after the next convolution. What happens to the two gradients, and why?",
        "They mirror each other. BatchNorm removes any shift of a whole channel, so the gradients of all its "
        "values sum to zero. τ then learns nothing that β does not: this TLU trains exactly like a ReLU "
        "whose β has twice the learning rate.",
    )
