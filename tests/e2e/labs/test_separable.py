import pytest
from playwright.sync_api import expect

from dynalens.backend.labs.separable.cost import SWEEP_WIDTHS
from tests.support.browser_actions import (
    click_radio,
    expect_heading,
    get_chart_traces,
    open_and_assert_params,
)
from tests.support.server import wait_until_idle

LAB_URL = "separable?photos=cat"


def test_steps_render_every_weight(open_tab):
    page = open_and_assert_params(
        open_tab, f"{LAB_URL}&part=steps&photo=cat&filters=random&seed=3&step=depthwise"
    )
    weight_cells = page.locator(".dl-kernel span[title]")
    expect(weight_cells).to_have_count(27)
    expect(page.get_by_text("drawn from a normal distribution")).to_be_visible()
    for step, expected_count in {"Standard": 108, "Pointwise": 12}.items():
        click_radio(page, step)
        expect(weight_cells).to_have_count(expected_count)
    click_radio(page, "Compare")
    expect(page.get_by_alt_text("Difference 4")).to_be_visible()
    click_radio(page, "Calculator")
    expect_heading(page, "108 weights against 39")


def test_calculator_updates_counts_and_reruns_benchmark(open_tab):
    page = open_and_assert_params(
        open_tab, f"{LAB_URL}&part=cost&inputs=16&outputs=32&kernel=5&side=14&multiplier=2"
    )
    expect_heading(page, "12,800 weights against 1,824")
    initial_costs = get_chart_traces(page, "separable_costs")[0]["y"]
    assert initial_costs[:2] == pytest.approx([14.25, 14.25])
    page.get_by_role("button", name="Time again").click()
    wait_until_idle(page)
    rerun_costs = get_chart_traces(page, "separable_costs")[0]["y"]
    assert rerun_costs[:2] == initial_costs[:2]
    assert rerun_costs[2] != initial_costs[2]
    for label, channel_count in ("Channels in", "24"), ("Channels out", "96"):
        page.get_by_role("spinbutton", name=label).fill(channel_count)
        page.keyboard.press("Enter")
        wait_until_idle(page)
    expect_heading(page, f"{5 * 5 * 24 * 96:,} weights against {5 * 5 * 48 + 48 * 96:,}")


def test_width_sweep_chart(open_tab):
    page = open_and_assert_params(open_tab, f"{LAB_URL}&part=width&kernel_size=5")
    mac_trace, latency_trace, *_ = get_chart_traces(page, "separable_widths")
    assert mac_trace["y"] == pytest.approx([25 * width / (25 + width) for width in SWEEP_WIDTHS])
    assert min(latency_trace["y"]) > 0
