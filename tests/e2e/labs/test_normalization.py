import numpy as np
import pytest
from playwright.sync_api import expect

from dynalens.backend.labs.normalization.precomputed import TrialConfig, load_normalization_results
from tests.support.browser_actions import (
    download_chart,
    get_chart_traces,
    open_and_assert_params,
    read_csv_rows,
)

VISIBLE_SELECTOR_QUERY = "photos=cat&photos=coffee&photo=coffee"
HIDDEN_SELECTOR_QUERY = "photos=french-horn&photos=church"  # for parts that hide the image selector


def get_y_values(page, chart_key):
    return {trace["name"]: np.array(trace["y"]) for trace in get_chart_traces(page, chart_key)}


def test_reduction_set_link(open_tab):
    page = open_and_assert_params(
        open_tab, f"normalisation?{VISIBLE_SELECTOR_QUERY}&part=pools&channel=6&groups=4"
    )
    expect(page.get_by_alt_text("BatchNorm pools 4 photos × 1 channel: 4,096 values")).to_be_visible()
    expect(page.get_by_alt_text("GroupNorm pools 1 photo × 2 channels: 2,048 values")).to_be_visible()


def test_batch_dependence_link(open_tab):
    page = open_and_assert_params(
        open_tab, f"normalisation?{VISIBLE_SELECTOR_QUERY}&part=mates&channel=0&change=photos&mates=8"
    )
    means = get_y_values(page, "norm_means")
    assert np.ptp(means["FRN"]) == 0 < np.ptp(means["BatchNorm"])
    initial_outputs = get_y_values(page, "norm_lines")
    page.locator(".dl-player input").fill("0")
    page.wait_for_function(
        "document.querySelector('[data-chart=norm_lines] .js-plotly-plot').data[0].meta.step === 0"
    )
    outputs = get_y_values(page, "norm_lines")
    changed_names = [name for name, y in outputs.items() if (y != initial_outputs[name]).any()]
    assert changed_names == ["BatchNorm"]


def test_epsilon_link(open_tab):
    page = open_and_assert_params(
        open_tab, f"normalisation?{HIDDEN_SELECTOR_QUERY}&part=epsilon&epsilon=1&side=2&optimiser=sgd&seed=4"
    )
    expected = 2 / (7 / 4 + 1) ** 0.5
    assert get_y_values(page, "norm_response")["ε = 1"][-1] == pytest.approx(expected, abs=1e-3)


def test_tlu_link(open_tab):
    page = open_and_assert_params(
        open_tab, f"normalisation?{HIDDEN_SELECTOR_QUERY}&part=tlu&tau=0.75&next=no_bias&seed=2"
    )
    assert get_y_values(page, "norm_tlu")["TLU"].min() == 0.75
    expect(page.get_by_text("another function")).to_be_visible()


def test_download_accuracy_by_batch_size(open_tab):
    page = open_and_assert_params(open_tab, "normalisation?photos=cat&part=runs")
    rows = read_csv_rows(download_chart(page, "runs_batch", "csv"))
    seed_rows = [
        row for row in rows if (row["Series"], row["Digits in a batch"]) == ("FRN+TLU, one seed", "4")
    ]
    expected = load_normalization_results()[TrialConfig("FRN", "TLU", batch_size=4)].top1
    assert [float(row["Test accuracy"]) for row in seed_rows] == list(expected)
