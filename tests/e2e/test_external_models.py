"""Library models and uploaded checkpoints. The hub's cache holds small models with random weights."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from dynalens.backend import trace
from dynalens.backend.instrumentation.layer_records import SEGateRecord
from dynalens.backend.models.model_card import EvaluationResult
from dynalens.backend.samples import samples
from tests.support.browser_actions import expect_heading, get_chart_traces, open_page, select_option
from tests.support.server import wait_until_idle
from tests.support.stub_models import CLASSES, create_checkpoint_bytes, populate_hub_cache


@pytest.fixture(scope="module")
def library_models(server_directory):
    return {name: populate_hub_cache(server_directory, name) for name in ("test_vit", "test_nfnet")}


def open_dialog(page):
    page.get_by_role("button", name="Open another network").click()
    expect(page.get_by_role("dialog").get_by_role("combobox")).to_be_visible()
    wait_until_idle(page)
    return page.get_by_role("dialog")


def select_library_model(dialog, name):
    dialog.get_by_role("combobox").fill(name)
    dialog.page.get_by_role("option", name=re.compile(f"{name}$")).first.click()


def upload_checkpoint(dialog, name, data):
    dialog.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})


def test_library_model_is_selected_on_every_page(page, library_models):
    dialog = open_dialog(page)
    select_library_model(dialog, "no_such_net")
    expect(dialog.get_by_role("alert")).to_contain_text("Neither timm nor torchvision")
    select_library_model(dialog, "timm:resnet10t")
    expect(dialog.get_by_role("alert")).to_contain_text("could not be downloaded")
    select_library_model(dialog, "timm:test_nfnet")
    expect(page.get_by_text("An SE gate is DY-ReLU with K = 1")).to_be_visible()
    wait_until_idle(page)

    traces = [trace(library_models["test_nfnet"], sample.path) for sample in samples()[:2]]
    expect(page.locator(".dl-card li span:first-child")).to_have_text(
        [prediction.label for result in traces for prediction in result.predictions]
    )
    layer_number, channel = (int(re.search(rf"\b{name}=(\d+)", page.url)[1]) for name in ("layer", "channel"))
    curves = [line for line in get_chart_traces(page, "layer_curves") if line.get("meta") == "curve"]
    for curve, result in zip(curves, traces, strict=True):
        [gate] = result.filter_layers(SEGateRecord)[layer_number - 1].slopes[channel]
        np.testing.assert_allclose(curve["y"], gate * np.array(curve["x"]), atol=1e-4)

    for title, expected_heading in {
        "Kernel attention": "No kernels to choose between",
        "Feature maps": "Where it responds",
        "Compare": "What each costs",
        "Sweep": "Curve",
        "Intervene": "Which layer matters most?",
        "Attribution": "What sets a slope, or a kernel choice",
        "Many photos": "How much follows the photo?",
    }.items():
        open_page(page, title)
        expect(page.get_by_role("heading", name=expected_heading, exact=True)).to_be_visible()
        expect(page).to_have_url(re.compile("networks?=timm(:|%3A)test_nfnet"))
        # An untrained NFNet's gates are the same for every image, and Intervene says so.
        expected_alerts = [re.compile("equal this photo's own")] if title == "Intervene" else []
        expect(page.get_by_role("alert")).to_have_text(expected_alerts)


def test_linked_transformer_offers_a_graft_with_its_own_link(open_tab, library_models):
    page = open_tab("/?network=timm:test_vit")
    expect_heading(page, "No curve follows the photo")
    page.get_by_role("button", name="Graft DY-ReLU-B").click()
    expect(page.get_by_text("This graft is untrained")).to_be_visible()
    expect(page).to_have_url(re.compile("layer="))
    curve = next(
        line for line in get_chart_traces(open_tab(page.url), "layer_curves") if line.get("meta") == "curve"
    )
    np.testing.assert_allclose(curve["y"], np.maximum(curve["x"], 0), atol=1e-6)

    open_page(page, "Kernel attention")
    select_option(page, "Network", "timm:test_vit")
    expect(page.get_by_text("It has no place for Selective Kernel")).to_be_visible()
    expect(page.get_by_role("button", name="Graft")).to_have_count(0)


def test_uploaded_checkpoint_is_private_and_its_text_is_escaped(open_tab):
    page = open_tab("/compare?networks=relu&networks=sk")
    dialog = open_dialog(page)
    upload_checkpoint(dialog, "*cut*.safetensors", create_checkpoint_bytes()[:999])
    expect(dialog.get_by_role("alert")).to_contain_text("*cut* is not a safetensors file")
    score = EvaluationResult(dataset="<i>mine</i>", images=30, top1_by_seed=(33.3,))
    upload_checkpoint(
        dialog, "_my_ <net>.safetensors", create_checkpoint_bytes(score=score, variant="unheard of")
    )
    expect_heading(page, "Scoreboard: 3 classes")
    expect(page.locator(".dl-card b").first).to_contain_text("_my_ <net>")
    expect(page.get_by_text("30 photos (<i>mine</i>)")).to_be_visible()
    assert set(page.locator(".dl-card").first.locator("li span:first-child").all_inner_texts()) == {*CLASSES}
    page.get_by_role("button", name="3 classes").click()
    expect(page.get_by_text("Whatever the photo shows")).to_contain_text("*dog* $x$, <b>cat</b>, [eel](http")

    url = page.url.replace("own_cost=latency", "own_cost=parameters")
    page.evaluate("url => { history.pushState({}, '', url); history.pushState({}, '', '?') }", url)
    page.go_back()
    wait_until_idle(page)
    expect(page.locator("[data-chart=scoreboard_own]")).to_contain_text("Parameters (millions)")

    other_page = open_tab(url)
    expect(other_page.get_by_text("uploaded checkpoint, which is not in the link")).to_be_visible()
    assert "_my_" not in url + other_page.content()
