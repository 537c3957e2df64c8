"""The activation search page: run a search, reevaluate its finalists, or compose a candidate manually."""

from collections.abc import Mapping, Sequence

import streamlit as st

from dynalens.app.labs.atlas.function_selector import FORMULA, FUNCTIONS, get_hyperparameter_control
from dynalens.app.labs.atlas.page import PART as ATLAS_PART
from dynalens.app.labs.layout import render_lab_header, render_lab_notes
from dynalens.app.labs.runner import run_lab
from dynalens.app.state.query_params import Control
from dynalens.app.state.session_state import request_navigation
from dynalens.app.state.trace_cache import compute_cached
from dynalens.app.widgets.bound_inputs import render_seed_input, render_selectbox
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.text import render_heading
from dynalens.backend.labs.atlas.activation_spec import FORMULA_NAME
from dynalens.backend.labs.formulas.expression import INITIAL_BETA, Formula
from dynalens.backend.labs.search.evaluation import MLP_WIDTHS, STEP_COUNT, TRAINING_SIZE, VALIDATION_SIZE
from dynalens.backend.labs.search.reevaluation import (
    BASELINE_NAMES,
    EVALUATION_SEED_COUNT,
    Reevaluation,
    reevaluate_formulas,
)
from dynalens.backend.labs.search.search import (
    INITIAL_POPULATION_SIZE,
    PARENT_COUNT,
    SearchResult,
    Trial,
    run_search,
)
from dynalens.backend.labs.search.space import (
    BINARY_TEMPLATES,
    UNARY_TEMPLATES,
    UNIT_COMBINATION_COUNT,
    Candidate,
)
from dynalens.components.labs.common.decision_boundary import DATASET_TITLES
from dynalens.components.labs.search.leaderboard import plot_search_history, render_leaderboard
from dynalens.components.labs.search.reevaluation import (
    describe_conclusion,
    describe_selection_bias,
    make_reevaluation_styles,
    plot_activation_curves,
    plot_reevaluation_scores,
    render_reevaluation_table,
)

PART = Control("search", "part")
METHOD = Control("search", "method")
TRIAL_COUNT = Control("search", "budget")
UNIT_COUNT = Control("search", "units")
DATASET = Control("search", "task")
SEED = Control("search", "seed")
LEFT_UNARY = Control("search", "first")
RIGHT_UNARY = Control("search", "second")
BINARY = Control("search", "join")
PARTS = {"search": "Search", "winners": "Re-score winners", "compose": "Compose one"}
METHOD_LABELS = {"evolution": "Evolution", "random": "Random"}
TRIAL_COUNT_LABELS = {count: str(count) for count in (32, 64, 160, 320, 640)}
INTRO_TEXT = (
    "Swish was found by an automatic search. Run a small one, in which every candidate trains a network."
)
SWISH_PAPER = {"Searching for Activation Functions": "1710.05941"}
UNIT_FORMULA = r"f(x) = b\big(u_1(x),\ u_2(x)\big)"


def render_page() -> None:
    part = render_lab_header("Search for an activation", INTRO_TEXT, PART, PARTS)
    if part == "compose":
        _render_compose_part()
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        method = render_selectbox("Method", METHOD, METHOD_LABELS, "evolution")
        trial_count = render_selectbox("Candidates", TRIAL_COUNT, TRIAL_COUNT_LABELS, 32)
        unit_count = render_selectbox("Size", UNIT_COUNT, {1: "One unit", 2: "Two units"}, 1)
        dataset_name, seed = _render_task_controls()
    arguments = method, unit_count, trial_count, dataset_name, seed
    result = run_lab("Training candidates", run_search, *arguments, render_partial=_render_best_trials)
    if result is None:
        return
    if part == "search":
        _render_search_part(result)
    else:
        _render_finalists_part(result.reevaluation)


def _render_task_controls() -> tuple[str, int]:
    dataset_name = render_selectbox("Task", DATASET, DATASET_TITLES, "spirals")
    return dataset_name, render_seed_input(SEED)


def _render_best_trials(trials: Sequence[Trial]) -> None:
    render_heading("Leaderboard", "The score is the accuracy on points that the network did not train on.")
    st.html(render_leaderboard(trials))


def _render_search_part(result: SearchResult) -> None:
    leaderboard_column, history_column = st.columns(2, gap="medium")
    with leaderboard_column:
        _render_best_trials(result.trials)
    with history_column:
        render_heading("Every candidate", "A point above the dashed line beat ReLU, on this one seed.")
        figure = plot_search_history(result)
        render_chart(figure, "search_history", "Each candidate's score, in the order tried")
    st.markdown(describe_conclusion(result.reevaluation, "The winner"))
    _render_atlas_buttons(result.reevaluation, _make_rank_labels(result.reevaluation))
    render_lab_notes(
        f"A *unit* applies two of {len(UNARY_TEMPLATES)} one-input parts and joins them with one of "
        f"{len(BINARY_TEMPLATES)} two-input parts; a second unit builds on the first. Each candidate trains "
        f"a {' → '.join(map(str, MLP_WIDTHS))} network for {STEP_COUNT} steps on {TRAINING_SIZE} points, and "
        f"is scored on {VALIDATION_SIZE} others. Every neuron learns its own `beta`. Evolution draws "
        f"{INITIAL_POPULATION_SIZE} at random, then keeps mutating the best {PARENT_COUNT}. One that reaches "
        "NaN or infinity ranks last. The paper steered its search with a recurrent network and scored "
        "ResNet-20 on CIFAR-10, so a winner here suits only this toy task.",
        UNIT_FORMULA,
        SWISH_PAPER,
        "Change the seed a few times. Does the same formula win?",
        "Hardly ever. Many candidates are within a point of each other, which is four validation points, so "
        "luck decides among them. That is why the winners must be scored again.",
    )


def _render_finalists_part(reevaluation: Reevaluation) -> None:
    st.markdown(f"{describe_conclusion(reevaluation, 'The winner')} {describe_selection_bias(reevaluation)}")
    _render_reevaluation(reevaluation, _make_rank_labels(reevaluation), "Score in the search")
    render_lab_notes(
        "A score is part merit and part luck, and picking the highest picks good luck too. So the winners "
        f"train again on {EVALUATION_SEED_COUNT} fresh seeds, each with new points and new starting weights. "
        "ReLU, Swish and Mish were not picked for their scores, so their change shows how easy the search's "
        "seed was. Whatever more the winners lose is, on average, the effect of selection. A run that "
        "diverges counts as 50%.",
        r"\mathbb{E}\, \max_i\, (\text{merit}_i + \text{luck}_i)\ \ge\ \max_i\, \text{merit}_i",
        SWISH_PAPER | {"Mish": "1908.08681"},
        "Step through a few seeds on the spirals. Does the winner keep its lead over ReLU?",
        "Usually only part of it, and often too little to tell from noise. The rest was luck: the winner's "
        "good luck, or ReLU's bad luck, on that one seed.",
    )


def _render_compose_part() -> None:
    unary_captions = _format_templates(UNARY_TEMPLATES, a="x")
    binary_captions = _format_templates(BINARY_TEMPLATES, a="u₁", b="u₂")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        left_unary = render_selectbox("First part, u₁", LEFT_UNARY, unary_captions, "scaled")
        right_unary = render_selectbox("Second part, u₂", RIGHT_UNARY, unary_captions, "same")
        binary = render_selectbox("Joined as", BINARY, binary_captions, "gate")
        dataset_name, seed = _render_task_controls()
    formula = Candidate((left_unary, right_unary, binary)).formula
    inputs = (formula,), dataset_name, seed
    reevaluation = compute_cached("search_composed", inputs, lambda: reevaluate_formulas(*inputs))
    st.markdown(describe_conclusion(reevaluation, "Your candidate"))
    _render_reevaluation(reevaluation, ["Yours"], f"Score on seed {seed}")
    render_lab_notes(
        f"These are the parts that the search draws from: {UNIT_COMBINATION_COUNT:,} ways to fill "
        "one unit. It opens on the paper's winner, Swish with a learned β. Your candidate trains once on "
        f"the chosen seed, as it would in a search, and then on {EVALUATION_SEED_COUNT} fresh ones.",
        UNIT_FORMULA,
        SWISH_PAPER,
        "Make the second part `sqrt(x)`. Why does no seed survive?",
        "Some inputs are negative, and their square root is NaN. One NaN in the loss spreads to every "
        "weight.",
    )


def _format_templates(templates: Mapping[str, str], **operands: str) -> dict[str, str]:
    return {name: template.format(**operands) for name, template in templates.items()}


def _make_rank_labels(reevaluation: Reevaluation) -> list[str]:
    return [f"Rank {rank}" for rank in range(1, len(reevaluation.finalists) + 1)]


def _render_reevaluation(
    reevaluation: Reevaluation, finalist_labels: Sequence[str], search_score_label: str
) -> None:
    styles = make_reevaluation_styles(reevaluation, finalist_labels)
    scores_column, curves_column = st.columns([3, 2], gap="medium")
    with scores_column:
        render_heading(
            "One seed against fresh ones",
            "Each small mark is a fresh seed. Compare each large triangle with the spread beside it.",
        )
        figure = plot_reevaluation_scores(reevaluation, styles, search_score_label)
        render_chart(figure, "search_fresh", "Scores on one seed and on fresh seeds")
    with curves_column:
        render_heading("Their curves", "As training starts, with beta at 1.")
        render_chart(plot_activation_curves(reevaluation, styles), "search_curves", "The activations' curves")
    st.html(render_reevaluation_table(reevaluation, styles, search_score_label))
    _render_atlas_buttons(reevaluation, finalist_labels)


def _render_atlas_buttons(reevaluation: Reevaluation, finalist_labels: Sequence[str]) -> None:
    with st.container(horizontal=True):
        for label, finalist in zip(finalist_labels, reevaluation.finalists, strict=True):
            st.button(f"Send {label.lower()} to the atlas", on_click=_open_atlas, args=(finalist.formula,))


def _open_atlas(formula: Formula) -> None:
    query = {
        ATLAS_PART.parameter: ["curves"],
        FUNCTIONS.parameter: list(BASELINE_NAMES),
        FORMULA.parameter: [str(formula)],
    }
    if formula.has_beta:
        query[get_hyperparameter_control(FORMULA_NAME, "beta").parameter] = [f"{INITIAL_BETA:g}"]
    request_navigation("atlas", query)
