"""The Selective Kernel page: a trained unit's steps and receptive fields, related blocks, and SKNet."""

import streamlit as st

from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.state.images import DecodedImage
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.query_params import Control
from dynalens.app.state.trace_cache import compute_cached, load_page_traces
from dynalens.app.widgets.bound_inputs import render_segmented_control, render_toggle
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.image_selector import render_image_selectbox
from dynalens.app.widgets.layer_controls import render_channel_input, render_layer_slider
from dynalens.app.widgets.text import render_heading
from dynalens.backend.array_types import UInt8Array
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.labs.selective_kernel.intermediates import compute_intermediates
from dynalens.backend.labs.selective_kernel.receptive_field import measure_receptive_fields
from dynalens.backend.labs.selective_kernel.sknet import (
    BLOCK_COUNTS_BY_DEPTH,
    SKNetConfig,
    compute_model_size,
)
from dynalens.components.labs.selective_kernel.block_diagram import render_block_diagrams
from dynalens.components.labs.selective_kernel.receptive_field import (
    render_image_gradients,
    render_input_gradients,
)
from dynalens.components.labs.selective_kernel.sknet import (
    describe_overhead,
    plot_parameter_counts,
    render_size_table,
)
from dynalens.components.labs.selective_kernel.steps import (
    plot_attention,
    plot_hidden,
    plot_pooled,
    render_fuse_step,
    render_select_step,
    render_split_step,
)
from dynalens.components.text.layers import describe_layer

SECTION = Control("selective_kernel", "part")
UNIT = Control("selective_kernel", "unit")
CHANNEL = Control("selective_kernel", "channel")
DEPTH = Control("selective_kernel", "depth")
BRANCH_COUNT = Control("selective_kernel", "branches")
DILATED = Control("selective_kernel", "dilated")

SECTION_TITLES = {"steps": "Steps", "fields": "Receptive fields", "blocks": "Relatives", "sknet": "SKNet"}
SKNET_PAPER = {"Li et al., 2019": "1903.06586"}
MODEL_NAME = "sk"
DEFAULT_UNIT_NUMBER = 3


def render_page() -> None:
    section = render_lab_header(
        "Selective Kernel, step by step",
        "Run a small and a large kernel side by side, and let each photo set the mix.",
        SECTION,
        SECTION_TITLES,
        parts_with_image=("steps", "fields"),
    )
    renderers = {
        "steps": _render_steps_section,
        "fields": _render_receptive_field_section,
        "blocks": _render_blocks_section,
        "sknet": _render_sknet_section,
    }
    renderers[section]()


def _render_unit_selector() -> tuple[DecodedImage, UInt8Array, SelectiveKernelRecord]:
    """Return the selected image, its resized and cropped version, and the selected unit's record."""
    image, _ = render_image_selectbox()
    [trace] = load_page_traces(MODEL_NAME, [image])
    units = trace.filter_layers(SelectiveKernelRecord)
    unit_number = render_layer_slider("Unit", UNIT, len(units), DEFAULT_UNIT_NUMBER)
    return image, trace.picture, units[unit_number - 1]


def _render_steps_section() -> None:
    with st.container(horizontal=True, gap="medium"):
        _, input_image, layer = _render_unit_selector()
        intermediates = compute_intermediates(load_model_by_name(MODEL_NAME), layer)
        channel = render_channel_input(CHANNEL, layer.channels, intermediates.example_channel, layer.name)
    split_column, fuse_column, select_column = st.columns([4, 5, 5], gap="medium")
    with split_column:
        render_heading(
            "1. Split", f"Two trained kernels filter channel {channel}. BatchNorm and ReLU follow each."
        )
        st.html(render_split_step(intermediates, channel, input_image))
    with fuse_column:
        render_heading(
            "2. Fuse",
            f"Each channel shrinks to one number. A linear layer turns all {layer.channels} of them into "
            f"a summary of {len(intermediates.hidden)}.",
        )
        st.html(render_fuse_step(intermediates, channel))
        figure = plot_pooled(intermediates, channel)
        render_chart(figure, "sk_pooled", "Each channel's average", CHANNEL.set_value)
        render_chart(plot_hidden(intermediates), "sk_hidden", "The summary")
    with select_column:
        render_heading(
            "3. Select", "The summary scores each channel's branches; softmax gives weights. Click a bar."
        )
        figure = plot_attention(intermediates, channel)
        render_chart(figure, "sk_weights", "The 5×5 weight by channel", CHANNEL.set_value)
        st.html(render_select_step(intermediates, channel))
    st.caption(
        f"From the shipped, trained Selective Kernel network, where {describe_layer(layer)} Its branches "
        "are depthwise, and the wide one is a full 5×5. The paper's are grouped, with a dilated 3×3."
    )
    render_lab_notes(
        "No kernel changes its size. Both branches *U* always run, and a tiny network decides how much of "
        "each to keep. It reads only the averages *s*, so a channel's weights *w* are the same at every "
        "position. The softmax runs across the branches *m*, not across the channels *c*.",
        r"\begin{gathered} s = \operatorname{mean}_{hw}(U_3 + U_5) \\ "
        r"z = \operatorname{ReLU}(\operatorname{BN}(Ws)) \\ w_{m,c} = \operatorname{softmax}_m (A_m z)_c \\ "
        r"V_c = w_{3,c}\, U_{3,c} + w_{5,c}\, U_{5,c} \end{gathered}",
        SKNET_PAPER,
        "Change the photo. Which change: the kernels, or the mix? Can both weights of a channel rise?",
        "Only the mix changes; training fixed the kernels. A channel's two weights add up to 100%, so "
        "one rises exactly as far as the other falls.",
    )


def _render_receptive_field_section() -> None:
    with st.container(horizontal=True, gap="medium"):
        image, input_image, layer = _render_unit_selector()
    model = load_model_by_name(MODEL_NAME)
    fields = compute_cached(
        "sk_fields", (image, layer.name), lambda: measure_receptive_fields(model, layer.name, input_image)
    )
    left, right = st.columns(2, gap="large")
    with left:
        render_heading(
            "In the unit's input",
            "The filled squares are the positions that can move a branch's central output.",
        )
        st.html(render_input_gradients(fields))
    with right:
        render_heading(
            "In the photo", "The same output, followed back through every earlier layer to the pixels."
        )
        st.html(render_image_gradients(fields, input_image))
    st.caption(
        "The 3×3 and 5×5 are this network's trained branches. The dilated 3×3 is the paper's form of the "
        "wide branch: here it borrows nine of the 5×5's weights, and was not trained that way."
    )
    render_lab_notes(
        "An output's receptive field is whatever can change it. It is measured here, as the size of the "
        "gradient of one position of a branch's convolution, summed over channels. Dilation spreads a "
        "kernel's *k* taps *d* apart, so the paper's wide branch reaches as far as a 5×5 with 9 weights "
        "for 25. Past the first unit, even distant pixels count a little, through earlier units' averages.",
        r"\text{reach} = d\,(k - 1) + 1",
        SKNET_PAPER,
        "Go from unit 1 to the last. Which does more to widen the view of the photo: the kernel, or depth?",
        "Depth. Each branch reads the same few positions of its input in every unit, but each position "
        "stands for ever more of the photo. The last unit's 3×3 sees far more than the first unit's 5×5.",
    )


def _render_blocks_section() -> None:
    render_heading(
        "Five ways to build a block", "Only the last has both several kernel sizes and a say in the mix."
    )
    st.html(render_block_diagrams())
    st.caption(
        "Left out: BatchNorm and ReLU, Inception's pooling branch, the two small linear layers before each "
        "sigmoid or softmax, and the shortcut around every block but Inception's. “Join” stacks channels."
    )
    render_lab_notes(
        "Inception offers several kernel sizes, and combines them in a way that training fixes. ResNeXt "
        "saves weights by cutting one convolution into groups. Squeeze-and-excitation lets the input scale "
        "each channel. Selective Kernel takes Inception's sizes and ResNeXt's groups, and uses a gate like "
        "SE's to choose between the branches.",
        r"\begin{gathered} \text{SE: } V_c = w_c(x)\, U_c \\ "
        r"\text{SK: } V_c = \textstyle\sum_m w_{m,c}(x)\, U_{m,c} \end{gathered}",
        SKNET_PAPER | {"Inception": "1409.4842", "ResNeXt": "1611.05431", "SE": "1709.01507"},
        "Suppose that one of a Selective Kernel unit's two branches always gave zero. Which block is left?",
        "Squeeze-and-excitation, in effect. A softmax over two scores is the sigmoid of their difference, "
        "so the other branch is scaled by a gate between 0 and 1.",
    )


def _render_sknet_section() -> None:
    with st.container(horizontal=True, gap="medium", vertical_alignment="bottom"):
        depth_captions = {depth: str(depth) for depth in BLOCK_COUNTS_BY_DEPTH}
        config = SKNetConfig(
            depth=render_segmented_control("Depth", DEPTH, depth_captions, 50),
            branch_count=render_segmented_control("Branches", BRANCH_COUNT, {2: "2", 3: "3"}, 2),
            dilated=render_toggle("Dilate the wide branches", DILATED, True),
        )
    resnext_config = SKNetConfig(config.depth, branch_count=1)
    size, resnext_size = compute_model_size(config), compute_model_size(resnext_config)
    left, right = st.columns(2, gap="large")
    with left:
        render_heading(f"{size.parameter_count:,} parameters", describe_overhead(size, resnext_size))
        st.html(render_size_table({config: size, resnext_config: resnext_size}))
    with right:
        render_heading(
            "Where they are", "The purple bars are inside the units. The rest is mostly 1×1 convolutions."
        )
        render_chart(plot_parameter_counts(size), "sk_parameters", "Parameters by part")
    st.caption(
        "Built from Dynalens's layer and counted just now, for one 224×224 photo; nothing is trained. "
        "The error is top-1 on ImageNet. A dash marks a figure that is not quoted here."
    )
    render_lab_notes(
        "SKNet is ResNeXt with a Selective Kernel unit in place of each grouped 3×3 convolution. The "
        "branches are cheap because each has *G* = 32 groups. The attention narrows *C* channels to *d* = "
        "max(*C*/16, 32), and runs once for a photo, not once for each position. A unit with *M* dilated "
        "branches has this many parameters, BatchNorm's included:",
        r"M \left(\frac{9\,C^2}{G} + 2C\right) + (M + 1)\,C d + 2d",
        SKNET_PAPER,
        "What does dilation save in SKNet-50? Turn it off.",
        "2,514,944 parameters, which is more than selection added in the first place: each wide kernel "
        "goes from 9 weights to 25.",
    )
