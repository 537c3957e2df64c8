"""Dataset uploads on the Many photos page."""

import re

from playwright.sync_api import expect

from dynalens.backend.samples import samples
from tests.support.server import wait_until_idle
from tests.support.zip_files import create_zip


def upload_zip(page, files):
    payload = {"name": "set.zip", "mimeType": "application/zip", "buffer": create_zip(files.items())}
    page.locator(".st-key-dataset_uploader input").first.set_input_files(payload)


def test_invalid_upload_keeps_the_previous_dataset(open_tab):
    image = samples()[1].path.read_bytes()  # a church
    page = open_tab("many-photos")
    upload_zip(page, dict.fromkeys(["train/tench/a.jpg", "train/church/a.jpg", "val/church/a.jpg"], image))
    summary = page.get_by_text(re.compile(r"Split:.* val/ \(not used:.* train/\). Classes:.* church\."))
    summary.wait_for()
    expect(page.get_by_text("1 photo. The network is right for 100.0%")).to_be_visible()
    files_by_error = {
        "church/a.jpg is not an image": {"church/a.jpg": b"text", "church/b.jpg": b""},
        "val/church/b.jpg is empty": {"train/church/a.jpg": image, "val/church/b.jpg": b""},
        "layout is ambiguous": {"a/church/a.jpg": image, "b/church/a.jpg": image},
    }
    for error_text, files in files_by_error.items():
        wait_until_idle(page)
        upload_zip(page, files)
        page.get_by_role("alert").filter(has_text=error_text).wait_for()
        wait_until_idle(page)
        expect(summary).to_be_visible()
