"""Buttons that each set several controls at once."""

from collections.abc import Mapping

import streamlit as st

from dynalens.app.state.query_params import Control

type ControlValues = Mapping[Control, object]


def render_preset_buttons(
    label: str, key: str, presets: Mapping[str, ControlValues], current_values: ControlValues
) -> str | None:
    """Return the name of the preset that `current_values` match. The URL holds only the controls."""

    def apply_preset() -> None:
        for control, value in presets[st.session_state[key]].items():
            control.set_value(value)

    matching_names = (name for name, values in presets.items() if values.items() <= current_values.items())
    st.session_state[key] = preset_name = next(matching_names, None)
    st.pills(label, list(presets), required=True, key=key, on_change=apply_preset, wrap=True)
    return preset_name
