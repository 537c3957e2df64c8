import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser_actions import (
    click_point,
    click_radio,
    get_chart_traces,
    open_and_assert_params,
    parse_query_params,
)
from tests.support.server import wait_until_idle

LAB_URL = "build-dyrelu?photos=cat&photos=coffee"


def test_url_and_presets_set_coefficients(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=lines&lines=2&a1=1&b1=0&a2=-1&b2=0&maxout=false")
    envelope = get_chart_traces(page, "lines")[0]
    np.testing.assert_allclose(envelope["y"], np.abs(envelope["x"]), atol=1e-5)
    click_radio(page, "SE")
    query = parse_query_params(page.url)
    assert (query["lines"], query["a1"]) == (["1"], ["0.6"])
    click_radio(page, "Maxout")
    expect(page.get_by_text("Maxout is only an analogy")).to_be_visible()
    assert parse_query_params(page.url)["a2"] == ["-0.6"]


def test_hyper_function_matches_trace_and_click_selects_channel(open_tab, get_trace):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=hyper&photo=coffee&layer=2&channel=7")
    layer = get_trace("dyrelu_b", 6).layers[1]
    cell_texts = page.locator(".dl-table td:last-child").all_inner_texts()
    assert list(map(float, cell_texts)) == pytest.approx(layer.coefficients[7], abs=2e-3)
    click_point(page, "pooled", 12, float(layer.input_maps[12].mean()) / 2)
    expect(page.get_by_role("columnheader", name="Channel 12")).to_be_visible()
    wait_until_idle(page)


def test_variant_curves_and_costs(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=variants&photo=coffee&layer=1")
    assert [len(get_chart_traces(page, f"dyrelu_{variant}_curves")) - 1 for variant in "abc"] == [1, 16, 16]
    expect(page.get_by_role("row", name="DY-ReLU-B")).to_contain_text("32.7M (+5%)")


def test_boundaries_are_equal_at_step_zero(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=boundaries&data=checks&width=3&seed=2")

    def get_max_difference():
        static, dynamic = (
            get_chart_traces(page, f"boundary_{name}")[-1]["z"] for name in ("static", "dynamic")
        )
        return np.abs(np.subtract(static, dynamic)).max()

    assert get_max_difference() > 0.3
    page.get_by_role("slider", name="Training step").fill("0")
    page.wait_for_function(
        "[...document.querySelectorAll('.js-plotly-plot')].every(chart => chart.data.at(-1).meta.step === 0)"
    )
    assert get_max_difference() < 0.011
