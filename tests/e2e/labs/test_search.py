import pytest
from playwright.sync_api import expect

from dynalens.backend.labs.formulas.parser import parse_formula
from dynalens.backend.labs.search.curves import compute_curve
from tests.support.browser_actions import (
    expect_heading,
    get_chart_traces,
    open_and_assert_params,
    parse_query_params,
)

URL_PREFIX = "search?photos=church&part="
SEARCH_QUERY = "&method=random&budget=32&units=1&task=checks&seed=4"


def test_open_search_and_finalists_from_url(open_tab):
    page = open_and_assert_params(open_tab, URL_PREFIX + "search" + SEARCH_QUERY)
    *trial_traces, best_trace, _ = get_chart_traces(page, "search_history")
    best_accuracy = best_trace["y"][-1]
    assert sum(len(trace["x"]) for trace in trial_traces) == 32
    _, score_text, _, formula = page.locator(".dl-table tbody tr").first.locator("th, td").all_inner_texts()
    assert score_text == f"{best_accuracy:.2f}%"

    page = open_and_assert_params(open_tab, URL_PREFIX + "winners" + SEARCH_QUERY)
    *seed_traces, search_trace, _ = get_chart_traces(page, "search_fresh")
    assert [len(trace["y"]) for trace in seed_traces] == [8] * 6
    assert search_trace["y"][0] == best_accuracy
    expect(page.get_by_role("row", name="Rank 1")).to_contain_text(formula)


def test_send_composed_candidate_to_atlas(open_tab):
    query = "compose&first=shifted&second=sin&join=max&task=moons&seed=1"
    page = open_and_assert_params(open_tab, URL_PREFIX + query)
    page.get_by_role("button", name="Send yours to the atlas").click()
    expect_heading(page, "First derivative")
    assert parse_query_params(page.url)["formula"] == ["max(x + beta, sin(x))"]
    actual = get_chart_traces(page, "atlas_order_0")[-1]["y"]
    expected = compute_curve(parse_formula("max(x + 1, sin(x))"))
    assert [actual[0], actual[-1]] == pytest.approx(expected[[0, -1]], rel=1e-5)


def test_canceled_search_shows_partial_results(browser, server_url):
    with browser.new_page() as page:
        page.goto(f"{server_url}/search?budget=640&units=2")
        expect(page.get_by_text("candidates trained")).to_be_visible()
        page.locator(".st-key-stop_run_search button").click()
        expect(page.get_by_role("button", name="Run again")).to_be_visible()
        expect(page.locator(".dl-table tbody tr")).to_have_count(8)
