"""The Compare page's leaderboards: accuracy against cost, with the limitations of the scores."""

from collections.abc import Sequence

import streamlit as st

from dynalens.app.state.model_cache import count_parameters_and_macs, get_device, measure_model_latencies
from dynalens.app.state.model_registry import list_models
from dynalens.app.state.query_params import Control, url_synced_fragment
from dynalens.app.widgets.bound_inputs import render_segmented_control
from dynalens.app.widgets.chart import render_chart
from dynalens.app.widgets.model_selector import get_model_styles
from dynalens.app.widgets.text import render_bullet_list, render_heading
from dynalens.backend.analysis.leaderboard import LeaderboardEntry, build_leaderboards, compare_with_papers
from dynalens.backend.device import describe_device
from dynalens.backend.models.registry import list_bundled_models
from dynalens.components.charts.leaderboard import plot_accuracy_against_cost, plot_learning_curves
from dynalens.components.html.tables import render_cost_table, render_leaderboard_table, render_paper_table
from dynalens.components.text.leaderboard import describe_limitations
from dynalens.components.text.markdown import escape_markdown
from dynalens.components.theme import StyleResolver, get_model_style

COST_CONTROLS = {
    "small": Control("compare", "cost"),
    "imagenet": Control("compare", "imagenet_cost"),
    "own": Control("compare", "own_cost"),
}
COST_CAPTIONS = {"parameters": "Parameters", "multiply-adds": "Multiply-adds", "latency": "Latency"}


def render_leaderboards(model_names: Sequence[str]) -> None:
    """Rank all bundled models of the selected architectures, or only `model_names` if one is not bundled."""
    bundled_cards = list_bundled_models()
    if not all(name in bundled_cards for name in model_names):
        _render_selected_models(model_names)
        return
    architectures = {bundled_cards[name].architecture for name in model_names}
    cards = {name: card for name, card in bundled_cards.items() if card.architecture in architectures}
    for leaderboard in build_leaderboards(cards, measure_model_latencies(tuple(cards))):
        _render_family([leaderboard], "imagenet" if leaderboard[0].card.pretrained_base else "small")


def _render_selected_models(model_names: Sequence[str]) -> None:
    # A checkpoint's dataset name is unverified, so it is never ranked together with the bundled models.
    latencies = measure_model_latencies(tuple(model_names))
    specs = [list_models()[name] for name in model_names]
    cards = {spec.name: spec.card for spec in specs if spec.card and not spec.is_bundled}
    styles = {style.label: style for style in get_model_styles(model_names)}
    _render_family(build_leaderboards(cards, latencies), "own", lambda card: styles[card.title])

    render_heading(
        "What each costs", f"For one photo. Latency is measured on this {describe_device(get_device())}."
    )
    costs = [(*count_parameters_and_macs(name), latencies[name]) for name in model_names]
    st.html(render_cost_table(list(styles.values()), costs))
    if unscored_titles := ", ".join(spec.title for spec in specs if not (spec.card and spec.card.score)):
        st.caption(
            escape_markdown(f"No accuracy is stored for {unscored_titles}. Many photos can measure it.")
        )


@url_synced_fragment
def _render_family(
    leaderboards: Sequence[Sequence[LeaderboardEntry]],
    family: str,
    get_style: StyleResolver = get_model_style,
) -> None:
    """The first leaderboard has the cost selector, which applies to all of them."""
    for index, leaderboard in enumerate(leaderboards):
        score, key_suffix = leaderboard[0].score, f"{family}_{index + 1}" if index else family
        render_heading(
            f"Scoreboard: {len(leaderboard[0].card.classes):,} classes",
            f"Accuracy on {score.images:,} photos ({score.dataset}), with its 95% interval. "
            f"Up and to the left is better. Latency is one photo on this {describe_device(get_device())}.",
        )
        left, right = st.columns(2, gap="medium")
        with left:
            if index == 0:
                cost = render_segmented_control(
                    "Cost", COST_CONTROLS[family], COST_CAPTIONS, "latency", show_label=False
                )
            figure = plot_accuracy_against_cost(leaderboard, cost, get_style)
            render_chart(figure, f"scoreboard_{key_suffix}", "Accuracy against cost")
        right.html(render_leaderboard_table(leaderboard, get_style))
        _render_details(leaderboard, key_suffix, get_style)


def _render_details(
    leaderboard: Sequence[LeaderboardEntry], key_suffix: str, get_style: StyleResolver
) -> None:
    st.subheader("What these scores can and cannot show", anchor=False)
    render_bullet_list(describe_limitations(leaderboard))
    if comparisons := compare_with_papers(leaderboard):
        links = (
            f"[{escape_markdown(comparison.entry.card.title)}](https://arxiv.org/abs/{comparison.claim.arxiv_id})"
            for comparison in comparisons
        )
        st.subheader("The papers' figures beside ours", anchor=False)
        st.html(render_paper_table(comparisons))
        st.caption(
            "Points of top-1 accuracy. The papers used other networks, other data and far longer training: "
            f"{', '.join(links)}."
        )
    if any(entry.card.history for entry in leaderboard):
        st.subheader("Learning curves", anchor=False)
        render_chart(
            plot_learning_curves(leaderboard, get_style),
            f"learning_{key_suffix}",
            "Accuracy after each epoch",
        )
    else:
        st.caption("No learning curves: these checkpoints did not record them.")
