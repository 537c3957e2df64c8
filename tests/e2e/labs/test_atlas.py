from playwright.sync_api import expect

from dynalens.backend.layers.activations import ACTIVATIONS
from tests.support.browser_actions import (
    click_radio,
    get_chart_traces,
    open_and_assert_params,
    parse_query_params,
)
from tests.support.server import wait_until_idle

URL_PREFIX = "atlas?photos=church&part="


def test_curves_update_from_url_and_formula_input(open_tab):
    query = "curves&functions=leaky_relu&leaky_relu_slope=0.2&formula=beta+x%5E2&formula_beta=3&reach=2"
    page = open_and_assert_params(open_tab, URL_PREFIX + query)
    leaky_relu_trace, formula_trace = get_chart_traces(page, "atlas_order_1")
    assert leaky_relu_trace["y"][0] == 0.2
    assert formula_trace["y"][-1] == 12

    formula_input = page.get_by_role("textbox", name="Your own formula")
    formula_input.fill("<b>x")
    formula_input.press("Enter")
    expect(page.get_by_test_id("stAlert")).to_contain_text("cannot hold a condition")
    formula_input.fill("sqrt(x)")
    formula_input.press("Enter")
    expect(page.get_by_text("undefined or infinite on 50% of this range")).to_be_visible()
    wait_until_idle(page)
    assert parse_query_params(page.url)["formula"] == ["sqrt(x)"]
    click_radio(page, "Scorecard")
    expect(page.get_by_role("row", name="Your formula")).to_contain_text("has gaps")


def test_properties_table_lists_all_activations(open_tab):
    page = open_and_assert_params(open_tab, URL_PREFIX + "scorecard&functions=elu&elu_alpha=2")
    expect(page.locator(".dl-table tbody tr")).to_have_count(len(ACTIVATIONS))
    expect(page.get_by_role("row").filter(has_text="At −2.000")).to_contain_text("f′ jumps")


def test_open_signal_propagation_from_url(open_tab):
    query = "depth&functions=relu&functions=selu&variance=1&seed=3"
    page = open_and_assert_params(open_tab, URL_PREFIX + query)
    relu_rms, selu_rms = (trace["y"][-1] for trace in get_chart_traces(page, "atlas_signal"))
    assert relu_rms < 1e-6
    assert selu_rms > 0.8


def test_open_output_surfaces_from_url(open_tab):
    query = "landscapes&functions=none&functions=tanh&formula=3x&seed=2"
    page = open_and_assert_params(open_tab, URL_PREFIX + query)
    expect(page.locator(".dl-maps img")).to_have_count(6)
    expect(page.get_by_text("a plane fits 100.0%")).to_have_count(2)
