"""The Sweep, Intervene, Attribution and Many photos pages."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from dynalens.backend import (
    Effect,
    FreezeToReLU,
    SetLines,
    UseCoefficients,
    analyse,
    attribute,
    enlarge,
    mean_coefficients,
    rank_layers,
    sweep,
    trace,
)
from dynalens.backend.analysis.dataset_statistics.precomputed import (
    load_precomputed_scale_experiment,
    load_precomputed_statistics,
)
from dynalens.backend.data.sources import list_uploaded_files
from dynalens.backend.samples import samples
from tests.support.browser_actions import (
    click_point,
    click_radio,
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
from tests.support.server import wait_until_idle
from tests.support.zip_files import create_zip

HORN_PATH, CHURCH_PATH = (sample.path for sample in samples()[:2])


def get_animated_trace(page, key):
    return get_chart_traces(page, key)[-1]


def wait_for_step(page, step):
    page.wait_for_function(
        "step => [...document.querySelectorAll('[data-chart^=sweep_] .js-plotly-plot')]"
        ".filter(chart => chart.data.at(-1).meta.step == step).length == 3",
        arg=step,
    )


def test_sweep_player_sends_no_message_to_the_server(open_tab, get_model):
    page = open_tab("sweep?axis=blend&layer=31&channel=7")
    dyrelu_sweep, sk_sweep = (
        sweep(get_model(name), HORN_PATH, "blend", other=CHURCH_PATH) for name in ("dyrelu_b", "sk")
    )
    page.evaluate(
        """() => {
            [window.sent, window.send] = [0, WebSocket.prototype.send];
            WebSocket.prototype.send = () => window.sent++;
        }"""
    )
    slider, curve_path = (
        page.get_by_role("slider", name="Blend"),
        page.locator("[data-chart=sweep_curve] .js-line").last,
    )
    initial_path = curve_path.get_attribute("d")
    slider.press("End")
    wait_for_step(page, 15)
    expect(curve_path).not_to_have_attribute("d", initial_path)
    curve = get_animated_trace(page, "sweep_curve")
    slopes, intercepts = np.split(dyrelu_sweep.layers[30].coefficients[15, 7], 2)
    np.testing.assert_allclose(curve["y"], (np.outer(curve["x"], slopes) + intercepts).max(axis=1), atol=1e-3)
    weights = np.array([layer.coefficients[..., 1].mean(axis=1) for layer in sk_sweep.layers])
    np.testing.assert_allclose(
        get_animated_trace(page, "sweep_attention")["y"], weights[:, 15] - weights[:, 0], atol=1e-4
    )
    np.testing.assert_allclose(
        get_chart_traces(page, "sweep_prediction")[0]["y"],
        dyrelu_sweep.probabilities[:, dyrelu_sweep.logits[0].argmax()],
        atol=1e-4,
    )
    expect(page.locator(".dl-frame:visible figcaption b").first).to_have_text(
        dyrelu_sweep.labels[dyrelu_sweep.logits[15].argmax()]
    )
    page.get_by_role("button", name="Play", exact=True).click()
    page.wait_for_function("[2, 3, 4, 5].includes(document.querySelector('.dl-player input').valueAsNumber)")
    slider.press("End")
    assert page.evaluate("window.sent") == 0
    assert (
        len({row["Step"] for row in read_csv_rows(download_chart(page, "sweep_attention", "csv"))} - {""})
        == 16
    )

    page.evaluate("() => { WebSocket.prototype.send = window.send }")
    page.get_by_role("slider", name="Layer").press("Home")
    wait_until_idle(page)
    wait_for_step(page, 15)  # a redrawn chart keeps the current step

    expect(page.get_by_text(load_precomputed_scale_experiment().verdict()[:40])).to_be_visible()
    click_radio(page, "Photos shown")
    expected = enlarge(get_model("sk"), [HORN_PATH, CHURCH_PATH])
    np.testing.assert_allclose(
        [line["y"] for line in get_chart_traces(page, "enlargement")], expected.difference.mean, atol=1e-4
    )


def test_default_mean_excludes_the_current_image(open_tab, get_model, get_trace):
    page = open_tab("intervene?photos=french-horn&network=dyrelu_b&over=samples")
    other_means = mean_coefficients([get_trace("dyrelu_b", index) for index in range(1, len(samples()))])
    expected = Effect(
        get_trace("dyrelu_b"), trace(get_model("dyrelu_b"), HORN_PATH, [UseCoefficients(other_means)])
    )
    actual = get_chart_traces(page, "prediction_shifts")[1]["x"]
    assert actual == pytest.approx([shift.after for shift in expected.shifts()], abs=1e-4)

    click_radio(page, "Photos shown")
    expect(page.get_by_role("alert")).to_contain_text("equal this photo's own")
    expect(page.get_by_text("the fair test")).to_have_count(0)

    select_option(page, "Change", "No change")
    before, after = (bars["x"] for bars in get_chart_traces(page, "prediction_shifts"))
    assert before == after
    expect(page.locator("[data-chart=layer_ranking]")).to_have_count(0)

    graft_page = open_tab("intervene?photos=cat&network=dyrelu_b@relu")  # it has no precomputed mean
    assert parse_query_params(graft_page.url)["over"] == ["samples"]


def test_intervention_is_private_to_its_session(open_tab, get_model, get_trace):
    model, before = get_model("dyrelu_b"), get_trace("dyrelu_b")

    def assert_plots_intervention(page, interventions):
        after = trace(model, HORN_PATH, interventions)
        probabilities = np.exp(after.logits) / np.exp(after.logits).sum()
        assert get_chart_traces(page, "prediction_shifts")[1]["x"][0] == pytest.approx(
            probabilities[before.predictions[0].index], abs=1e-4
        )

    page = open_tab("intervene")
    select_option(page, "Change", "Freeze to plain ReLU")
    assert_plots_intervention(page, [FreezeToReLU()])
    other_page = open_tab("intervene?change=hand&scope=channel&layer=2&channel=3&a1=0.5&a2=-1&b1=0&b2=0.25")
    assert_plots_intervention(
        other_page, [SetLines((0.5, -1), (0, 0.25), layer=before.layers[1].name, channel=3)]
    )
    expect(other_page.locator(".dl-card li").first).to_contain_text(
        f"{before.predictions[0].probability:.0%}"
    )

    ranking = rank_layers(model, [before], FreezeToReLU())
    np.testing.assert_allclose(
        get_chart_traces(page, "layer_ranking")[0]["y"],
        [importance.moved for importance in ranking],
        atol=1e-4,
    )
    click_point(page, "layer_ranking", 0, ranking[0].moved / 2)
    expect_heading(page, f"Layer {ranking[0].number}, before and after")
    assert_plots_intervention(page, [FreezeToReLU(layer=ranking[0].name)])
    click_point(page, "changes_by_depth", 35, 0.001)
    expect_heading(page, "Layer 35, before and after")


def test_attribution_maps_and_job_cancellation(open_tab, get_model, get_trace):
    page = open_tab("attribution?steps=256&layer=1")
    for number, name in enumerate(["relu", "dyrelu_b", "sk", "frn_tlu"], 1):
        [heatmap] = get_chart_traces(page, f"class_map_{number}")
        values = attribute(get_model(name), get_trace(name), "grad_cam").values
        cell_size = len(values) // 32
        np.testing.assert_allclose(
            heatmap["z"], values.reshape(32, cell_size, 32, cell_size).mean(axis=(1, 3)), atol=1e-3
        )
    expect(page.get_by_text("Completeness error")).to_have_count(1)

    other_page = open_tab()
    page.get_by_role("radio", name="Integrated Gradients").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    other_page.get_by_role("slider").press("Home")
    expect(other_page.get_by_role("heading", name="Layer 1", exact=True)).to_be_visible()
    page.get_by_test_id("stMain").get_by_role("button", name="Stop").click()
    expect(page.get_by_role("button", name="Run again")).to_be_visible()
    select_option(page, "Integration steps", "16")
    expect(page.get_by_text("Completeness error")).to_have_count(5)


def test_dataset_page_defaults_to_precomputed_statistics(open_tab):
    page, statistics = open_tab("many-photos"), load_precomputed_statistics("dyrelu_b")
    expect(page.get_by_text(f"right for {statistics.confusion().top1:.1f}%")).to_be_visible()
    fractions = [layer.variance_fractions[1] for layer in statistics.dynamic_layers]
    np.testing.assert_allclose(
        np.transpose([bar["y"] for bar in get_chart_traces(page, "variance")]), fractions, atol=1e-5
    )
    assert sum(int(row["Photos"]) for row in read_csv_rows(download_chart(page, "confusion", "csv"))) == len(
        statistics.photos
    )
    click_point(page, "never_firing", 5, 0.01)
    expect_heading(page, "Layer 5")


def test_zip_upload_is_analyzed_and_top_image_opens(open_tab, get_model):
    names = ["French horn/=1+1.jpg", "church/a.jpg", "church/b.jpg", "<b>sky</b>/a.jpg", "<b>sky</b>/b.jpg"]
    files = [
        (f"=set/{name}", sample.path.read_bytes()) for name, sample in zip(names, samples(), strict=False)
    ]
    archive = create_zip([*files, ("=set/notes.txt", b"no photo")])
    statistics = analyse(get_model("dyrelu_b"), list_uploaded_files([("set.zip", archive)]))
    page = open_tab("many-photos?layer=12&channel=4")
    upload_images(page, [("earlier.jpg", samples()[6].path.read_bytes())])
    uploader = page.locator(".st-key-dataset_uploader input").first
    uploader.set_input_files({"name": "set.zip", "mimeType": "application/zip", "buffer": archive})
    expect(page.get_by_text("5 photos; 1 skipped")).to_be_visible()
    uploader.set_input_files({"name": "cut.zip", "mimeType": "application/zip", "buffer": archive[:999]})
    expect(page.get_by_role("alert")).to_contain_text("cut.zip is damaged or cut off")
    wait_until_idle(page)
    rows = read_csv_rows(download_file(page, page.get_by_role("button", name="Predictions")))
    assert [(row["name"], row["prediction"]) for row in rows] == [
        (f"'{prediction.name}", prediction.prediction) for prediction in statistics.photos
    ]

    page.get_by_role("button", name="Open photo 1").click()
    expect(page).to_have_title("Feature maps · Dynalens")
    expect_heading(page, "Channel 4 of layer 12")
    expected_trace = trace(
        get_model("dyrelu_b"), statistics.files[statistics.layers[11].top_image_indices[4, 0]].open()
    )
    expect(page.locator(".dl-card li span:first-child")).to_have_text(
        [prediction.label for prediction in expected_trace.predictions]
    )

    open_page(page, "Sweep")
    expect(page.locator(".st-key-uploads")).to_contain_text("earlier.jpg")
    select_option(page, "Photo", "earlier.jpg")
    click_radio(page, "Your upload")
    expect(page.get_by_text("this set of 5 photos")).to_be_visible()


def test_directory_upload_is_analyzed(open_tab, tmp_path):
    for name, source in {"church/a.jpg": CHURCH_PATH, "tench/a.jpg": CHURCH_PATH}.items():
        (tmp_path / name).parent.mkdir()
        shutil.copy(source, tmp_path / name)
    page = open_tab("many-photos")
    page.locator(".st-key-dataset_uploader input").last.set_input_files(tmp_path)
    expect(page.get_by_text("2 photos. The network is right for 50.0%")).to_be_visible()
