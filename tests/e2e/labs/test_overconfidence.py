import numpy as np
import pytest
from playwright.sync_api import expect

from dynalens.backend import open_photo
from dynalens.backend.labs.overconfidence.predictions import (
    classify_synthetic_digits,
    compute_confidence_by_scale,
)
from dynalens.backend.samples import samples
from tests.support.browser_actions import get_chart_traces, open_and_assert_params, upload_images
from tests.support.server import wait_until_idle


def test_ood_prediction_link_and_lab_menu(open_tab, get_model):
    page = open_and_assert_params(open_tab, "overconfidence?photos=cat&part=fault&seed=3")
    top_prediction = classify_synthetic_digits(get_model("relu"), 3)[0]
    expect(page.locator(".dl-prediction-grid figure").first).to_have_text(
        f"“{top_prediction.label}” {top_prediction.confidence:.0%} sure"
    )
    page.get_by_text("Learn", exact=True).first.click()
    expect(page.get_by_role("menuitem", name="Dead ReLUs")).to_be_visible()


def test_two_moons_zoom_updates_heatmap_and_axes(open_tab):
    page = open_and_assert_params(open_tab, "overconfidence?photos=cat&part=moons&noise=3&radius=0.1&seed=2")
    chart = page.locator("[data-chart=moons_ceda] .js-plotly-plot")
    initial_margin = np.abs(np.array(get_chart_traces(page, "moons_ceda")[-1]["z"]) - 0.5).mean()
    page.locator(".dl-player input").press("End")
    page.wait_for_function("chart => chart._fullLayout.xaxis.range[1] == 1e5", arg=chart.element_handle())
    heatmap = get_chart_traces(page, "moons_ceda")[-1]
    assert heatmap["x"][-1] == 1e5
    assert np.abs(np.array(heatmap["z"]) - 0.5).mean() > 2 * initial_margin


def test_digit_models_classify_uploaded_image(open_tab):
    page = open_and_assert_params(open_tab, "overconfidence?photos=cat&part=digits&photo=cat&seed=4")
    images = page.get_by_role("img", name="Your photo")
    initial_source = images.first.get_attribute("src")
    upload_images(page, [("upload.jpg", samples()[0].path.read_bytes())])
    expect(images).to_have_count(3)
    expect(images.first).not_to_have_attribute("src", initial_source)


def test_pixel_scale_plots_every_small_model(open_tab, get_model):
    page = open_and_assert_params(
        open_tab, "overconfidence?photos=church&part=scale&photo=church&clip=true&imagenet=false"
    )
    wait_until_idle(page)
    traces = page.locator(".js-plotly-plot").evaluate_all("charts => charts.flatMap(chart => chart.data)")
    plotted_confidences = {trace["name"]: trace["y"] for trace in traces}
    assert len(plotted_confidences) == 11 + 3
    image = open_photo(samples()[1].path)
    expected = compute_confidence_by_scale({"mish": get_model("mish")}, image, clip=True)["mish"]
    assert plotted_confidences["Mish"] == pytest.approx(expected, abs=1e-3)
