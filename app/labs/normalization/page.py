"""The Normalisation lab: reduction sets, batch dependence, FRN's ε, TLU, and precomputed SVHN runs."""

from dynalens.app.labs.layout import render_lab_header
from dynalens.app.labs.normalization.batch_sections import (
    render_batch_dependence_section,
    render_reduction_set_section,
)
from dynalens.app.labs.normalization.frn_sections import render_epsilon_section, render_tlu_section
from dynalens.app.labs.normalization.precomputed_section import render_precomputed_section
from dynalens.app.state.query_params import Control

PART = Control("normalization", "part")
PART_TITLES = {
    "pools": "What each pools",
    "mates": "Change the batch-mates",
    "epsilon": "1×1 maps and ε",
    "tlu": "TLU against ReLU",
    "runs": "Trained on house numbers",
}
INTRO_TEXT = "Five layers keep a network's values in range. They differ in whose values set that range."


def render_page() -> None:
    match render_lab_header(
        "Normalisation", INTRO_TEXT, PART, PART_TITLES, parts_with_image=("pools", "mates")
    ):
        case "pools":
            render_reduction_set_section()
        case "mates":
            render_batch_dependence_section()
        case "epsilon":
            render_epsilon_section()
        case "tlu":
            render_tlu_section()
        case "runs":
            render_precomputed_section()
