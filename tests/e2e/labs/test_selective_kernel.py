import pytest
from playwright.sync_api import expect

from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from tests.support.browser_actions import (
    click_point,
    expect_heading,
    get_chart_traces,
    open_and_assert_params,
    parse_query_params,
)

LAB_URL = "selective-kernel?photos=french-horn"


def test_attention_matches_trace_and_click_selects_channel(open_tab, get_trace):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=steps&photo=french-horn&unit=1&channel=5")
    weights = get_trace("sk").filter_layers(SelectiveKernelRecord)[0].attention[:, 1]
    assert get_chart_traces(page, "sk_weights")[0]["y"] == pytest.approx(weights, abs=1e-4)
    click_point(page, "sk_weights", 9, float(weights[9]) / 2)
    expect(page.get_by_text("filter channel 9")).to_be_visible()
    expect_heading(page, "3. Select")
    assert parse_query_params(page.url)["channel"] == ["9"]


def test_receptive_field_tiles(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=fields&photo=french-horn&unit=6")
    expect(page.get_by_text("Dilated 3×3: reads 9 positions, 5 across")).to_be_visible()
    expect(page.locator(".dl-tiles img")).to_have_count(3)


def test_block_diagrams_load_and_fit_mobile_viewport(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=blocks")
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function(
        """() => [...document.querySelectorAll('.dl-tiles img')].filter(
            img => img.naturalWidth && img.width > 150 && img.getBoundingClientRect().right <= 390
        ).length === 5"""
    )


def test_sknet_table_includes_published_count(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=sknet&depth=101&branches=2&dilated=true")
    expect_heading(page, "48,736,040 parameters")
    expect(page.get_by_role("cell", name="48.9M")).to_be_visible()
