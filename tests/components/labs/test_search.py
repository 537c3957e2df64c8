from dynalens.backend.labs.formulas.parser import parse_formula
from dynalens.backend.labs.search.reevaluation import reevaluate_formulas
from dynalens.backend.labs.search.search import SearchResult, Trial
from dynalens.components.labs.search.leaderboard import plot_search_history, render_leaderboard
from dynalens.components.labs.search.reevaluation import (
    describe_conclusion,
    make_reevaluation_styles,
    plot_activation_curves,
    plot_reevaluation_scores,
    render_reevaluation_table,
)
from tests.support.figure_assertions import assert_valid_figures


def test_render_diverged_candidate():
    reevaluation = reevaluate_formulas([parse_formula("sqrt(x)"), parse_formula("x")], "spirals", 0)
    trials = [
        Trial(number, None, finalist.formula, finalist.search_score, parent_number=number - 1)
        for number, finalist in enumerate(reevaluation.finalists, start=1)
    ]
    styles = make_reevaluation_styles(reevaluation, ["Square root", "Linear"])
    assert_valid_figures(
        plot_search_history(SearchResult(trials, reevaluation)),
        plot_reevaluation_scores(reevaluation, styles, "Search score"),
    )
    assert "2 candidates trained; 1 diverged" in render_leaderboard(trials)
    assert "(8 diverged)" in render_reevaluation_table(reevaluation, styles, "Search score")
    assert "diverges on every fresh seed" in describe_conclusion(reevaluation, "Square root")

    linear_reevaluation = reevaluation._replace(finalists=reevaluation.finalists[1:])
    assert_valid_figures(plot_activation_curves(linear_reevaluation, styles[1:]))
    assert "loses to ReLU" in describe_conclusion(linear_reevaluation, "Linear")
