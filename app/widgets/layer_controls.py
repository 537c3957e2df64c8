"""Widgets that select a layer or a channel."""

from collections.abc import Mapping, Sequence

import streamlit as st

from dynalens.app.state.query_params import Control
from dynalens.app.widgets.bound_inputs import render_integer_input, render_integer_slider
from dynalens.backend.array_types import FloatArray, IndexArray
from dynalens.backend.instrumentation.layer_records import LayerRecord
from dynalens.components.html.elements import encode_image_uri
from dynalens.components.html.feature_maps import create_thumbnail, render_colorbar
from dynalens.components.theme import SEQUENTIAL_COLORS


def render_layer_slider(
    label: str, control: Control, layer_count: int, default: int, reset_key: object = None
) -> int:
    """Return the layer's 1-based number, as the charts display it."""
    return render_integer_slider(label, control, range(1, layer_count + 1), default, reset_key)


def render_channel_input(control: Control, channel_count: int, default: int, reset_key: object) -> int:
    return render_integer_input("Channel", control, range(channel_count), default, reset_key)


def render_channel_buttons(
    label: str,
    key: str,
    captions: Mapping[int, str],
    control: Control,
    channel: int,
    *,
    show_label: bool = True,
) -> None:
    """Render a button for each of `captions`, which sets `control`. `channel` is its current value."""
    st.session_state[key] = channel if channel in captions else None
    st.pills(
        label,
        list(captions),
        format_func=captions.__getitem__,
        required=True,
        key=key,
        on_change=lambda: control.set_value(st.session_state[key]),
        label_visibility="visible" if show_label else "collapsed",
        width="stretch",
        wrap=True,
    )


def format_channel_ranking(ranking: IndexArray, scores: FloatArray) -> dict[int, str]:
    """Return the captions for `render_channel_buttons`."""
    return {channel: f"**{channel}** · {scores[channel]:.1%}" for channel in ranking.tolist()}


def render_map_grid(
    layer: LayerRecord, channels: Sequence[int], control: Control, selected_channel: int
) -> None:
    """Render the output map of each of `channels` as a button."""
    uris = {channel: encode_image_uri(create_thumbnail(layer.output_maps[channel])) for channel in channels}
    captions = {channel: f"![Map of channel]({uri}) {channel}" for channel, uri in uris.items()}
    render_channel_buttons("Feature maps", "map_grid", captions, control, selected_channel, show_label=False)
    st.html(render_colorbar(SEQUENTIAL_COLORS, "Each map's lowest", "highest"))
