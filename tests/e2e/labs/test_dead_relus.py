import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser_actions import (
    click_radio,
    get_chart_traces,
    open_and_assert_params,
    parse_query_params,
)

LAB_URL = "dead-relus?photos=cat"
NEGATIVE_BIAS_QUERY = "optimiser=adam&rate=0.01&bias=-1.5&outliers=0&seed=1"


def test_preset_replaces_diverged_run(open_tab):
    page = open_and_assert_params(
        open_tab, f"{LAB_URL}&part=die&optimiser=sgd&rate=3&bias=0.5&outliers=16&seed=1"
    )
    cards = page.locator(".dl-unit-cards > div > [data-step]:visible")
    expect(cards).to_contain_text(["Diverged at step"] * 5)
    click_radio(page, "Negative bias")
    assert parse_query_params(page.url)["bias"] == ["-1.5"]
    relu_dead_counts = get_chart_traces(page, "dead_units")[0]["y"]
    leaky_negative_counts = get_chart_traces(page, "negative_units")[1]["y"]
    expect(cards.nth(0)).to_contain_text(f"{relu_dead_counts[-1]:.0f} dead")
    expect(cards.nth(1)).to_contain_text(f"{leaky_negative_counts[-1]:.0f} always negative")
    page.get_by_role("slider", name="Training step").fill("0")
    expect(cards.nth(1)).to_contain_text(f"{leaky_negative_counts[0]:.0f} always negative")


def test_default_run_has_dead_relu_and_recovered_leaky_relu(open_tab):
    page = open_tab(LAB_URL)
    relu_count, *leaky_counts, _ = (trace["y"][-1] for trace in get_chart_traces(page, "dead_units")[:5])
    assert relu_count >= 32
    assert leaky_counts == [0, 0, 0]
    pattern = rf"ReLU had {relu_count:.0f} dead .* only guessing .* LeakyReLU went .* learned the task"
    expect(page.get_by_text(re.compile(pattern))).to_be_visible()


def test_partial_link_defaults_to_high_learning_rate_preset(open_tab):
    expected = parse_query_params(f"{LAB_URL}&part=die&optimiser=sgd&rate=0.3&bias=0&outliers=0&seed=0")
    assert parse_query_params(open_tab(f"{LAB_URL}&rate=0.3").url) == expected


@pytest.mark.parametrize(("activation", "row_index", "state"), [("relu", 1, -1), ("leaky_relu", 2, -2)])
def test_activity_matrix_matches_sparsity_table(open_tab, activation, row_index, state):
    page = open_and_assert_params(
        open_tab, f"{LAB_URL}&part=sparse&{NEGATIVE_BIAS_QUERY}&activation={activation}"
    )
    unit_count = (np.array(get_chart_traces(page, "activity")[0]["z"]) == state).all(axis=1).sum()
    cells = page.get_by_role("row").nth(row_index).get_by_role("cell")
    expect(cells.nth(0)).to_have_text(re.compile(f"^{unit_count if state == -1 else 0} of 64"))
    expect(cells.nth(1)).to_have_text(str(unit_count))
    expect(page.get_by_text("active on 0 of 256 points")).to_be_visible()


def test_only_leaky_units_recover(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=revive&{NEGATIVE_BIAS_QUERY}")
    relu_counts, leaky_counts, *_ = (trace["y"] for trace in get_chart_traces(page, "negative_units"))
    assert relu_counts[0] == leaky_counts[0] == relu_counts[-1] > 2 * leaky_counts[-1]
    zero_gradient_headers = page.get_by_role("row").filter(has_text="exactly 0").get_by_role("rowheader")
    expect(zero_gradient_headers).to_contain_text(["ReLU", "TLU"])
    expect(zero_gradient_headers).to_have_count(2)


def test_lab_stylesheet_is_applied(open_tab):
    """`st.html` drops the whole stylesheet if it contains anything like an HTML tag, even in a comment."""
    expect(open_tab(LAB_URL).locator(".dl-unit-cards")).to_have_css("display", "grid")
