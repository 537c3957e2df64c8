import re
import shutil

import pytest
from playwright.sync_api import expect

from dynalens.backend.models.model_card import read_card
from tests.support.browser_actions import download_file, expect_heading, get_chart_traces, select_option
from tests.support.server import wait_until_idle
from tests.support.synthetic_data import make_color_directory


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("train")
    make_color_directory(directory / "set", 6, names=["*red*", "green"])
    (directory / "set/green/notes.txt").write_text("not a photo")
    return shutil.make_archive(directory / "my *set*", "zip", directory, "set")


def start_training(page, archive, typed_epochs=None):
    page.locator(".st-key-dataset_uploader input").set_input_files(archive)
    expect(page.get_by_text("13 files in 2 classes")).to_be_visible()
    if typed_epochs:
        wait_until_idle(page)
        page.get_by_role("spinbutton", name="Epochs").fill(str(typed_epochs))  # without Enter
    page.get_by_role("button", name="Train", exact=True).click()


def test_page_defaults_to_the_example_comparison(open_tab):
    page = open_tab("train")
    expect_heading(page, "DY-ReLU-B leaves ReLU")
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_disabled()
    assert [trace["name"] for trace in get_chart_traces(page, "train_top1") if trace["showlegend"]] == [
        "ReLU",
        "DY-ReLU-B",
        "Selective Kernel",
    ]


def test_trained_model_downloads_and_is_private_to_its_session(open_tab, archive):
    # A static model, since its ONNX export is much faster.
    page = open_tab("train?base=relu&variants=swish&epochs=7&flip=false")
    start_training(page, archive, typed_epochs=2)
    expect(page.get_by_role("heading", name="Result on my *set*")).to_be_visible(timeout=180_000)
    wait_until_idle(page)
    expect(page.get_by_text("1 skipped", exact=True)).to_be_visible()
    card = read_card(download_file(page, page.get_by_role("button", name="Swish checkpoint")))
    assert (card.classes, card.recipe.epochs) == (("*red*", "green"), 2)
    assert "flips" not in card.recipe.method
    assert get_chart_traces(page, "train_loss")[0]["y"] == pytest.approx(
        [summary.loss for summary in card.history], abs=1e-5
    )
    select_option(page, "Start from", "ImageNet MobileNetV2")  # this server cannot fetch it
    page.get_by_role("button", name="Train", exact=True).click()
    expect(page.get_by_text("could not be downloaded")).to_be_visible(timeout=60_000)
    page.get_by_role("button", name="Open Swish").click()
    expect(page).to_have_title("Feature maps · Dynalens")
    expect(page.locator(".dl-card").first).to_contain_text("*red*")
    other_page = open_tab("feature-maps")
    other_page.get_by_role("combobox", name="Network").first.click()
    other_page.keyboard.press("ControlOrMeta+a")
    other_page.keyboard.type("Swish")
    expect(other_page.get_by_role("option", name="Swish", exact=True)).to_be_visible()
    expect(other_page.get_by_role("option", name="my *set*")).to_have_count(0)


def test_curves_update_during_training_and_stop_cancels_it(open_tab, archive):
    page = open_tab("train?base=scratch&variants=dyrelu_b&epochs=50&seeds=3")
    start_training(page, archive)
    expect(page.get_by_text("Training DY-ReLU-B, run 1 of 3")).to_be_visible(timeout=60_000)
    expect(page.get_by_text("An example")).to_have_count(0)
    expect(page.get_by_text(re.compile(r"late layer after epoch (?!1,)"))).to_be_visible(timeout=60_000)
    page.get_by_role("link", name="Feature maps").click()
    expect(page).to_have_title("Feature maps · Dynalens")
    page.get_by_role("link", name="Train", exact=True).click()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("no network was kept")).to_be_visible()
    wait_until_idle(page)
    assert len(get_chart_traces(page, "train_loss")[0]["x"]) > 1
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_enabled()


def upload_directory(page, directory):
    page.locator(".st-key-dataset_uploader input").set_input_files(
        shutil.make_archive(directory, "zip", directory)
    )


def test_invalid_upload_keeps_the_previous_archive(open_tab, archive, tmp_path):
    page = open_tab("train")
    page.locator(".st-key-dataset_uploader input").set_input_files(archive)
    expect(page.get_by_text("13 files in 2 classes")).to_be_visible()
    truncated_zip = {"name": "one.zip", "mimeType": "application/zip", "buffer": b"PK cut off"}
    page.locator(".st-key-dataset_uploader input").set_input_files(truncated_zip)
    expect(page.get_by_text("one.zip is damaged or cut off")).to_be_visible()
    wait_until_idle(page)
    upload_directory(page, make_color_directory(tmp_path / "single", 1))
    expect(page.get_by_text("at least 2 readable")).to_be_visible()
    expect(page.get_by_text("13 files in 2 classes")).to_be_visible()


def test_horizontal_flip_is_off_by_default_for_digits(open_tab, tmp_path):
    page = open_tab("train")
    expect(toggle := page.get_by_label("Horizontal flip", exact=True)).to_be_checked()
    upload_directory(page, make_color_directory(tmp_path / "digits", 2, names="025"))
    expect(toggle).not_to_be_checked()
