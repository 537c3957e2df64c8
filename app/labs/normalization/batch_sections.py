"""The Normalisation lab's sections on reduction sets and on batch dependence."""

import streamlit as st

from dynalens.app.labs.layout import render_lab_notes
from dynalens.app.labs.normalization.papers import ALL_PAPERS, BATCH_NORM_PAPER, FRN_PAPER
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import render_integer_input, render_segmented_control
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.image_selector import render_image_selectbox
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.normalization.batch_dependence import OTHER_SAMPLE_COUNTS, measure_batch_dependence
from dynalens.backend.labs.normalization.feature_batch import (
    CHANNEL_COUNT,
    DEFAULT_GROUP_COUNT,
    GROUP_COUNTS,
    MODEL_NAME,
)
from dynalens.backend.labs.normalization.reduction_sets import measure_batch_reduction_sets
from dynalens.components.labs.normalization.batch_dependence import (
    plot_mean_outputs,
    plot_output_against_input,
    render_batch_frames,
    render_batch_player,
    render_output_cards,
)
from dynalens.components.labs.normalization.reduction_sets import render_reduction_set_cards

CHANNEL = Control("normalization", "channel")
GROUP_COUNT = Control("normalization", "groups")
VARIATION = Control("normalization", "change")
OTHER_SAMPLE_COUNT = Control("normalization", "mates")
GROUP_COUNT_CAPTIONS = {count: str(count) for count in GROUP_COUNTS}
VARIATION_CAPTIONS = {"brightness": "Brightness", "number": "Number", "photos": "What they show"}


def render_reduction_set_section() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        selected_image, _ = render_image_selectbox()
        channel = _render_channel_input()
        group_count = render_segmented_control(
            "GroupNorm's groups", GROUP_COUNT, GROUP_COUNT_CAPTIONS, DEFAULT_GROUP_COUNT
        )
    render_heading(
        "Whose values normalise the map in the thick frame?",
        f"A row is a photo, yours on top, and then {CHANNEL_COUNT} channels of a trained network's first "
        "convolution. Each layer shows only the values that it pools.",
    )
    model = load_model_by_name(MODEL_NAME)
    batch = measure_batch_reduction_sets(model, selected_image.image, channel, group_count)
    st.html(render_reduction_set_cards(batch))
    render_lab_notes(
        "The first four layers subtract a pool's mean μ and divide by its standard deviation σ. They differ "
        "only in the pool, and only BatchNorm's reaches into other photos. Filter Response Normalization "
        "(FRN) pools one map, as InstanceNorm does, but subtracts nothing and divides by the root mean "
        "square ν. Each then applies a learned scale and shift, here 1 and 0. The pools above are measured: "
        "a value shows if the framed map's output has a gradient towards it.",
        r"\frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} \qquad \text{FRN: } \frac{x}{\sqrt{\nu^2 + \epsilon}}",
        ALL_PAPERS,
        f"Give GroupNorm 1 group, and then {CHANNEL_COUNT}. Which layers does it turn into?",
        "With 1 group it pools all of a photo's channels, like LayerNorm. With a group for each channel it "
        "is InstanceNorm. The numbers under the pictures agree too.",
    )


def render_batch_dependence_section() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        selected_image, _ = render_image_selectbox()
        channel = _render_channel_input()
        variation = render_segmented_control("What changes", VARIATION, VARIATION_CAPTIONS, "brightness")
        other_sample_count = 0
        if variation != "number":
            other_sample_count = render_integer_input(
                "Batch-mates", OTHER_SAMPLE_COUNT, OTHER_SAMPLE_COUNTS, 3
            )
    model = load_model_by_name(MODEL_NAME)
    dependence = measure_batch_dependence(model, selected_image.image, variation, other_sample_count)
    with st.container():  # the player is sticky within this container
        st.html(render_batch_player(dependence))
        batch_column, mean_column, line_column = st.columns([3, 5, 5], gap="medium")
        with batch_column:
            render_heading("The batch", "Your photo, top left, never changes.")
            st.html(render_batch_frames(dependence))
        with mean_column:
            render_heading("Who notices?", "A flat line means that the batch-mates have no say.")
            figure = plot_mean_outputs(dependence, channel)
            render_chart(figure, "norm_means", "The photo's mean output in each batch")
        with line_column:
            render_heading(
                "From input to output", "Each layer is a straight line. Only BatchNorm's can move."
            )
            figure = plot_output_against_input(dependence, channel)
            render_chart(figure, "norm_lines", "Each layer's output against its input")
        render_heading(
            "Your photo's map after each layer",
            "“Moved” is the root-mean-square distance from the output that it gets in a batch of its own.",
        )
        st.html(render_output_cards(dependence, channel))
    render_lab_notes(
        "In training, BatchNorm takes each channel's mean and variance over the whole batch, so a photo's "
        "output depends on the company it keeps. The smaller the batch, the more those statistics jump from "
        "one batch to the next. Once trained, it uses running averages instead, and ignores the batch. "
        "The other four always read one photo at a time.",
        r"\begin{gathered} \mu_c = \frac{1}{NHW} \sum_{n,h,w} x_{nchw} \\ "
        r"\nu_{nc}^2 = \frac{1}{HW} \sum_{h,w} x_{nchw}^2 \end{gathered}",
        BATCH_NORM_PAPER | FRN_PAPER,
        "Choose **Number**, and slide to no batch-mates at all. Does BatchNorm become FRN?",
        "No, it becomes InstanceNorm: their lines meet, and their mean output is 0. FRN never subtracts the "
        "mean, so a map that is mostly positive stays mostly positive.",
    )


def _render_channel_input() -> int:
    return render_integer_input("Channel", CHANNEL, range(CHANNEL_COUNT), 3)
