"""The Dynamic curves, Kernel attention, Feature maps and Compare pages."""

import io
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import ExifTags, Image
from playwright.sync_api import expect

from dynalens.backend import open_photo, trace
from dynalens.backend.analysis.curves import compare_photos
from dynalens.backend.instrumentation.layer_records import SelectiveKernelRecord
from dynalens.backend.models.registry import list_bundled_models
from dynalens.backend.samples import samples
from tests.support.browser_actions import (
    click_point,
    expect_heading,
    get_chart_traces,
    open_page,
    select_option,
    upload_images,
)
from tests.support.server import is_port_open, wait_until_idle

CAT_PATH, COFFEE_PATH = Path(__file__).parents[1] / "data" / "cat.png", samples()[6].path


def assert_plots_channel(page, layers, channel):
    for key in ("layer_curves", "channel_detail"):
        curves = [line for line in get_chart_traces(page, key) if line.get("meta") == "curve"]
        for curve, layer in zip(curves, layers, strict=True):
            lines = np.outer(curve["x"], layer.slopes[channel]) + layer.intercepts[channel]
            np.testing.assert_allclose(curve["y"], lines.max(axis=1), atol=1e-4)
    for row, layer in zip(page.locator(".dl-table tbody tr").all(), layers, strict=True):
        coefficients = [float(cell) for cell in row.locator("td").all_inner_texts()[:4]]
        np.testing.assert_allclose(
            coefficients, [*layer.slopes[channel], *layer.intercepts[channel]], atol=6e-4
        )


def test_default_view_has_the_largest_difference_between_images(page, get_trace):
    comparisons = compare_photos([get_trace("dyrelu_b", 0), get_trace("dyrelu_b", 1)])
    index = np.argmax([layer.score for layer in comparisons])
    channel = comparisons[index].channel_variation.argmax()
    expect_heading(page, f"Channel {channel} of layer {index + 1}")
    assert_plots_channel(page, comparisons[index].layers, channel)
    expect(page.get_by_text("running on the CPU")).to_be_visible()


def test_uploaded_images_have_correct_curves_in_each_layer(page, get_model):
    upload_images(page, [("cat.png", CAT_PATH.read_bytes()), ("coffee.jpg", COFFEE_PATH.read_bytes())])
    expect(page.locator(".dl-card b")).to_have_count(2)
    expect(page.locator(".dl-card b").filter(has_text="cat.png")).to_be_visible()
    expect(page.locator(".dl-card b").filter(has_text="coffee.jpg")).to_be_visible()
    wait_until_idle(page)
    paths = [
        CAT_PATH if "cat" in name else COFFEE_PATH for name in page.locator(".dl-card b").all_inner_texts()
    ]
    traces = [trace(get_model("dyrelu_b"), path) for path in paths]
    expect(page.locator(".dl-card li span:first-child")).to_have_text(
        [prediction.label for result in traces for prediction in result.predictions]
    )
    layer = compare_photos(traces)[22]
    first, second, _, fourth = layer.ranking[:4].tolist()

    click_point(page, "network_map", 23, 0.2)
    expect_heading(page, f"Channel {first} of layer 23")
    assert_plots_channel(page, layer.layers, first)

    [targets] = (
        line for line in get_chart_traces(page, "layer_curves") if line.get("name") == f"Channel {second}"
    )
    click_point(page, "layer_curves", targets["x"][0], targets["y"][0])
    expect_heading(page, f"Channel {second} of layer 23")
    assert_plots_channel(page, layer.layers, second)

    page.get_by_role("radio", name=f"{fourth} ·").click()
    expect_heading(page, f"Channel {fourth} of layer 23")
    assert_plots_channel(page, layer.layers, fourth)

    page.get_by_text("Subtract the photos' mean").click()
    expect(page.get_by_text("Output minus the photos' mean")).to_be_visible()
    first_deviation, second_deviation = (
        line["y"] for line in get_chart_traces(page, "layer_curves") if line.get("meta") == "curve"
    )
    np.testing.assert_allclose(first_deviation, np.negative(second_deviation), atol=1e-5)
    assert np.any(first_deviation)

    # A second click on the last clicked layer must select it again.
    page.get_by_role("slider").press("ArrowLeft")
    expect_heading(page, "Layer 22")
    click_point(page, "network_map", 23, 0.2)
    expect_heading(page, "Layer 23")
    highlighted_numbers = page.locator(
        "[data-chart=network_map] .barlayer .trace:first-child path"
    ).evaluate_all(
        "bars => bars.flatMap((bar, index) => getComputedStyle(bar).fillOpacity > 0 ? [index + 1] : [])"
    )
    assert highlighted_numbers == [23]


def test_attention_by_unit_and_channel(page, get_trace):
    open_page(page, "Kernel attention")
    click_point(page, "attention_by_unit", 2, 0.9)
    expect_heading(page, "Unit 2")
    units = [get_trace("sk", sample).filter_layers(SelectiveKernelRecord)[1] for sample in (0, 1)]
    channel_traces = [line for line in get_chart_traces(page, "attention_by_channel") if "customdata" in line]
    for line, unit in zip(channel_traces, units, strict=True):
        np.testing.assert_allclose(line["y"], unit.attention[line["customdata"], 1], atol=1e-4)
    click_point(page, "attention_by_channel", channel_traces[0]["x"][-1], channel_traces[0]["y"][-1])
    channel = channel_traces[0]["customdata"][-1]
    expect_heading(page, f"Channel {channel} of unit 2")
    expect(page.get_by_text(f"5×5, weight {units[0].attention[channel, 1]:.1%}").first).to_be_visible()


def test_feature_maps_by_layer_and_channel(page, get_trace):
    open_page(page, "Feature maps")
    select_option(page, "Network", "FRN+TLU")
    click_point(page, "ridgeline", 0, 12)
    expect_heading(page, "Layer 12")
    layer = get_trace("frn_tlu").layers[11]
    threshold_fraction = np.mean(layer.output_maps == layer.thresholds[:, None, None])
    expect(page.get_by_text(f"After, and {threshold_fraction:.0%} at τ").first).to_be_visible()
    select_option(page, "Sort maps", "By number")
    page.get_by_role("radio", name="Map of channel 7", exact=True).click()
    expect_heading(page, "Channel 7 of layer 12")
    click_point(page, "sparsity", 30, 0.9)
    expect_heading(page, "Layer 30")


def test_compare_page_and_leaderboard(page, get_trace):
    open_page(page, "Compare")
    page.get_by_role("radio", name="Outputs exactly zero").click()
    wait_until_idle(page)
    click_point(page, "sparsity_by_variant", 9, 0.9)
    expect_heading(page, "Curves in layer 9")
    [relu] = (line for line in get_chart_traces(page, "sparsity_by_variant") if line.get("name") == "ReLU")
    zero_fractions = [np.mean(layer.output_maps == 0) for layer in get_trace("relu").layers]
    np.testing.assert_allclose(relu["y"], zero_fractions, atol=1e-3)
    expect(page.locator(".dl-table").first.locator("tbody tr")).to_have_count(
        sum(not card.pretrained_base for card in list_bundled_models().values())
    )
    expect(page.get_by_text("they do not rank the variants")).to_be_visible()


def test_invalid_upload_is_reported_and_valid_upload_persists_across_pages(page, cat_image, get_model):
    exif, rotated_file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    cat_image.transpose(Image.Transpose.ROTATE_90).save(rotated_file, "PNG", exif=exif)
    name = "<b>*a*&amp;$x$.png"
    upload_images(page, [("[my] *page*.jpg", b"<html></html>"), (name, rotated_file.getvalue())])
    expect(page.get_by_role("alert")).to_contain_text("[my] *page*.jpg is not an image")
    expect(page.locator(".dl-card b").first).to_contain_text(name)
    select_option(page, "Network", "DY-ReLU-C")
    page.get_by_role("slider").press("Home")
    expect_heading(page, "Layer 1")

    for title in ("Kernel attention", "Feature maps", "Compare", "Dynamic curves"):
        open_page(page, title)
    expect_heading(page, "Layer 1")
    expect_heading(page, "The spatial map π")
    expect(page.locator(".dl-legend").first).to_contain_text(name)
    displayed_bytes = page.locator(".dl-card img").first.evaluate(
        "async img => [...new Uint8Array(await (await fetch(img.src)).arrayBuffer())]"
    )
    np.testing.assert_array_equal(
        open_photo(bytes(displayed_bytes)), trace(get_model("dyrelu_c"), cat_image).picture
    )


def test_large_upload_is_not_written_to_disk(page, cat_image, server_directory):
    large_file, log = io.BytesIO(), server_directory / "written.log"
    cat_image.resize((1200, 900)).save(large_file, "BMP")  # 3 MB; Starlette spools above 1 MB by default
    initial_log = log.read_text()
    upload_images(page, [("large.bmp", large_file.getvalue())])
    expect(page.locator(".dl-card b").first).to_contain_text("large.bmp")
    assert log.read_text() == initial_log


def test_camera_adds_an_image(page):
    page.get_by_role("button", name="Camera").click()
    page.wait_for_function("document.querySelector('video')?.currentTime > 0.5")
    for _ in range(10):  # Streamlit ignores the shutter while it restarts the video at a new size
        page.get_by_role("button", name="Take Photo").click()
        with suppress(AssertionError):
            expect(page.get_by_role("button", name="Take Photo")).to_have_count(0, timeout=3000)
            break
    expect(page.locator(".dl-card b").first).to_contain_text("Camera")


def test_unreachable_hub_shows_a_recoverable_error(page):
    page.get_by_role("button", name="Use ImageNet").click()
    expect(page.get_by_role("alert")).to_contain_text("could not be downloaded from the model hub")
    page.get_by_role("button", name="Back to the 20-class networks").click()
    expect(page.locator(".dl-card")).to_have_count(2)


def test_server_listens_on_loopback_only(server_url):
    port = urlsplit(server_url).port
    assert is_port_open("127.0.0.1", port)
    with socket.socket() as probe:
        probe.settimeout(1)
        assert probe.connect_ex(("127.0.0.2", port))  # a server on every interface would accept this too
