"""Links, chart files and reports."""

import pkgutil
import re
from importlib import import_module
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from dynalens.app import views, widgets
from dynalens.app.state.query_params import Control
from dynalens.app.widgets.model_selector import ModelSelector
from dynalens.backend.analysis.distributions import depth_profile
from dynalens.backend.samples import samples
from tests.support.browser_actions import (
    download_chart,
    download_file,
    expect_heading,
    get_chart_traces,
    open_page,
    parse_query_params,
    read_csv_rows,
    select_option,
    upload_images,
)
from tests.support.server import run_server, wait_until_idle

# Saved links must open in every later release with each parameter applied. No value here is a default.
RELEASED_LINKS = [
    "?photos=cat&photos=coffee&network=dyrelu_c&layer=4&channel=9&also=2&also=5&minus_mean=true",
    "?photos=cat&network=dyrelu_b&layer=4&channel=9&also=none&minus_mean=false",
    "attention?photos=cat&network=sk&unit=3&channel=11",
    "feature-maps?photos=cat&photos=church&network=mish&photo=church&layer=7&sort=most_contrast&channel=3&maps=2",
    "compare?photos=cat&networks=sk&networks=prelu&photo=cat&layer=6&measure=silent&cost=parameters",
    "sweep?photos=cat&axis=blend&photo=cat&into=coffee&network=dyrelu_a&layer=2&channel=5&over=photo",
    "intervene?photos=cat&network=sk&photo=cat&change=borrow&scope=channel&layer=4&channel=2&donor=coffee&look=9",
    "intervene?photos=cat&network=dyrelu_a&photo=cat&change=hand&scope=all&a1=1.5&a2=-0.25&b1=0.1&b2=-0.1&look=2",
    "intervene?photos=cat&photos=coffee&network=sk&photo=cat&change=mean&scope=all&over=shown&look=2",
    "attribution?photos=cat&networks=mish&photo=cat&method=occlusion&class=golf+ball&steps=16&network=sk&layer=2"
    "&coefficient=0&channel=3",
    "many-photos?photos=cat&over=test&network=sk&coefficient=0&layer=8&channel=6",
    "train?photos=cat&variants=mish&variants=sk&base=relu&epochs=7&seeds=2&weights=graft&flip=false",
]
IMAGENET_LINK = (
    "compare?photos=cat&networks=imagenet_sk&networks=imagenet_relu6&photo=cat&layer=6&measure=zero"
    "&imagenet_cost=multiply-adds"
)
# The rest of such a link names an upload, so test_external_models.py opens it.
CHECKPOINT_LEADERBOARD_LINK = "compare?own_cost=parameters"


def list_declared_parameters():
    """Of every `Control` that a page outside the labs declares."""
    modules = [
        import_module(module.name)
        for package in (views, widgets)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    parameters = set()
    for value in (value for module in modules for value in vars(module).values()):
        if isinstance(value, dict | list | ModelSelector):
            candidates = value.values() if isinstance(value, dict) else value
        else:
            candidates = [value]
        parameters |= {control.parameter for control in candidates if isinstance(control, Control)}
    return parameters


def test_released_links_cover_every_parameter():
    covered = {
        name
        for link in [*RELEASED_LINKS, IMAGENET_LINK, CHECKPOINT_LEADERBOARD_LINK]
        for name in parse_query_params(link)
    }
    assert list_declared_parameters() == covered


@pytest.mark.parametrize("link", RELEASED_LINKS)
def test_released_link_restores_every_parameter(link, open_tab):
    page = open_tab(f"/{link}&outdated=1")
    expect(page.get_by_role("status").filter(has_text="link")).to_have_text(
        "linkThe link's “outdated” is no setting of this view, so it was left out."
    )
    # The app writes the URL from the widgets' values.
    assert parse_query_params(page.url) == parse_query_params(link)


@pytest.mark.hub
def test_imagenet_selection_reaches_the_url_of_every_page(open_tab, get_model):
    get_model("imagenet_sk")
    with run_server(DYNALENS_DEVICE="cpu") as online_url:
        page = open_tab(f"{online_url}/{IMAGENET_LINK}")
        assert parse_query_params(page.url) == parse_query_params(IMAGENET_LINK)
        open_page(page, "Dynamic curves")
        page.get_by_role("button", name="Use ImageNet").click()
        for title in ("Kernel attention", "Feature maps", "Sweep", "Intervene", "Attribution"):
            open_page(page, title)
            expect(page).to_have_url(re.compile("network=imagenet_"))


def test_input_before_lazy_widgets_load_changes_no_other_parameter(browser, server_url):
    link = "separable?photos=cat&part=cost&inputs=16&outputs=32&kernel=5&side=14&multiplier=2"
    page, held_requests = browser.new_page(), []
    page.route(re.compile(r"/(Multiselect|Slider)\.[^/]*js"), lambda route: held_requests.append(route))
    page.goto(f"{server_url}/{link}")
    page.get_by_text("Dynalens is running").wait_for(timeout=120_000)

    def enter_channel_count(channel_count):
        page.get_by_role("spinbutton", name="Channels in").fill(str(channel_count))
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile(f"inputs={channel_count}"))

    enter_channel_count(4)
    assert len(held_requests) == 2
    for route in held_requests:
        route.continue_()
    wait_until_idle(page)
    enter_channel_count(16)
    assert parse_query_params(page.url) == parse_query_params(link)
    page.close()


def test_url_follows_the_widgets_and_restores_the_view(open_tab):
    page = open_tab()
    select_option(page, "Network", "DY-ReLU-C")
    page.get_by_role("slider").press("Home")
    expect_heading(page, "Layer 1")
    page.get_by_role("slider").press("ArrowRight")
    expect_heading(page, "Layer 2")
    reopened_page = open_tab(page.url)
    assert get_chart_traces(reopened_page, "layer_curves") == get_chart_traces(page, "layer_curves")
    page.go_back()
    expect_heading(page, "Layer 1")
    open_page(page, "Kernel attention")
    assert parse_query_params(page.url).keys() == {"photos", "network", "unit", "channel"}


def test_invalid_parameters_use_defaults_and_are_escaped(open_tab):
    default_params = parse_query_params(open_tab().url)
    page = open_tab(
        "/?network=timm:no_such_net&layer=99&channel=![x](http://example.invalid/x.png)&photos=../etc"
    )
    warning = page.get_by_role("status").filter(has_text="link")
    for parameter in ("network=timm", "layer=99", "channel=![x](http", "photos=../etc"):
        expect(warning).to_contain_text(parameter)
    assert parse_query_params(page.url) == default_params


def test_upload_name_is_not_in_the_url(open_tab):
    page = open_tab()
    upload_images(page, [("private.jpg", samples()[5].path.read_bytes())])
    assert parse_query_params(page.url)["photos"] == ["upload", "french-horn"]
    assert "private" not in page.url
    other_page = open_tab(page.url)
    expect(other_page.get_by_text("uploaded photos, which are not in the link")).to_be_visible()
    expect(other_page.locator(".dl-card")).to_have_count(1)


def test_chart_downloads_as_svg_png_and_csv(open_tab, get_trace):
    page = open_tab("/?photos=church&layer=3&channel=2")
    name = "=1+<b>,&.jpg"
    upload_images(page, [(name, samples()[0].path.read_bytes())])
    texts = list(ElementTree.parse(download_chart(page, "network_map", "svg")).getroot().itertext())
    assert {name, "Church", "Distance from ReLU"} <= set(texts)
    with Image.open(download_chart(page, "network_map", "png")) as image:
        assert (image.format, image.width > 1000) == ("PNG", True)
        assert len(image.getcolors(2**24)) > 50
    rows = [
        row
        for row in read_csv_rows(download_chart(page, "network_map", "csv"))
        if row["Series"] == f"'{name}"
    ]
    [plotted_trace] = (
        line for line in get_chart_traces(page, "network_map") if line.get("name", "").startswith("=")
    )
    assert [float(row["Distance from ReLU"]) for row in rows] == plotted_trace["y"]

    open_page(page, "Feature maps")
    rows = [
        row
        for row in read_csv_rows(download_chart(page, "ridgeline", "csv"))
        if (row["Series"], row["Layer"]) == ("After", "9")
    ]
    expected = depth_profile(get_trace("dyrelu_b")).distributions[8].after
    np.testing.assert_allclose([float(row["Share of values"]) for row in rows], expected.fractions, atol=1e-3)
    np.testing.assert_allclose([float(row["Value"]) for row in rows], expected.centers, atol=1e-3)


def test_no_histogram_csv_has_a_negative_relu_output(open_tab):
    page = open_tab("feature-maps?photos=cat&network=relu&layer=3")
    for key in "layer_histogram", "channel_histogram", "ridgeline":
        rows = [
            row
            for row in read_csv_rows(download_chart(page, key, "csv"))
            if row["Series"].startswith("After")
        ]
        assert min(float(row["Value"]) for row in rows if float(row["Share of values"])) > 0


def test_share_menu_downloads_report_and_npz(open_tab, browser, get_trace, tmp_path):
    page = open_tab("/attention?photos=church")
    page.get_by_role("button", name="Share").click()
    wait_until_idle(page)
    with np.load(download_file(page, page.get_by_role("button", name="NPZ"))) as file:
        np.testing.assert_allclose(file["logits"], get_trace("sk", 1).logits, atol=1e-4)
    report = download_file(page, page.get_by_role("button", name="report")).copy(tmp_path / "report.html")
    offline_page = browser.new_page(offline=True)
    offline_page.goto(report.as_uri())
    expect(offline_page.locator(".js-plotly-plot")).to_have_count(3)
    rows = read_csv_rows(download_file(offline_page, offline_page.locator("button[value=csv]").first))
    assert sum(row["Series"] == "Church" for row in rows) == 17
    offline_page.close()
