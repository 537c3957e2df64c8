"""Upload limits, error isolation and the job queue, on a server with low limits."""

import io
import re
import sys
import time
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support import limited_server
from tests.support.browser_actions import open_page, upload_images
from tests.support.server import run_server, wait_until_idle

EVENT_TIMEOUT_SECONDS = 180


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("limited_server")


@pytest.fixture(scope="module")
def server_url(server_directory):
    command = sys.executable, limited_server.__file__, "serve", "--device", "cpu", "--port"
    with run_server(command, server_directory) as url:
        yield url


def count_lines(path):
    return len(path.read_text().splitlines()) if path.exists() else 0


def wait_for_lines(page, path, line_count):
    deadline = time.monotonic() + EVENT_TIMEOUT_SECONDS
    while count_lines(path) < line_count:
        assert time.monotonic() < deadline, f"{path.name} has {count_lines(path)} of {line_count} lines"
        page.wait_for_timeout(50)


def encode_bitmap(image, size):
    image.resize((size, size)).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def test_uploads_over_a_limit_are_rejected_and_earlier_ones_kept(page, cat_image):
    bitmap, alert = encode_bitmap(cat_image, 750), page.get_by_role("alert")  # 1.7 MB, and 2.3 once decoded
    for name in "one", "two", "three":  # their sum exceeds the pending limit, but each is ingested first
        upload_images(page, [(f"{name}.bmp", bitmap)])
    expect(alert).to_contain_text(re.compile("three.bmp was left out.* fill 5 MB"))

    open_page(page, "Many photos")
    files = [{"name": f"{index}.bmp", "mimeType": "image/bmp", "buffer": bitmap} for index in range(3)]
    page.locator(".st-key-dataset_uploader input").first.set_input_files(files)
    expect(alert.last).to_contain_text("more than 3 MB at once")
    wait_until_idle(page)
    page.locator(".st-key-dataset_uploader input").first.set_input_files(files[:2])
    expect(page.get_by_text("Your upload:")).to_be_visible()
    open_page(page, "Dynamic curves")
    expect(page.locator(".dl-card b")).to_contain_text(["two.bmp", "one.bmp"])


def test_click_during_decoding_loses_no_upload(page, cat_image, server_directory):
    names, log = ["blocked1.bmp", "blocked2.bmp"], server_directory / limited_server.DECODE_LOG
    files = [
        {"name": name, "mimeType": "image/bmp", "buffer": encode_bitmap(cat_image, 99 + index)}
        for index, name in enumerate(names)
    ]
    try:
        page.locator(".st-key-uploads input").set_input_files(files)
        wait_for_lines(page, log, 1)
        for title in "Feature maps", "Dynamic curves":
            blocked_run_count = count_lines(log)
            page.get_by_role("link", name=title).click()
            wait_for_lines(page, log, blocked_run_count + 1)  # the click's run has replaced a blocked one
    finally:
        (server_directory / limited_server.DECODE_RELEASE).touch()
    wait_until_idle(page)
    expect(page.locator(".dl-card b")).to_contain_text(names)
    page.locator(".st-key-uploads").get_by_role("button", name="Remove blocked1.bmp").click()
    expect(page.locator(".dl-card b")).to_have_text([re.compile("blocked2.bmp")])


def test_exception_shows_a_redacted_message_on_its_page_only(open_tab, server_url):
    page = open_tab("sweep")
    expect(page.get_by_role("alert")).to_contain_text("ran out of memory")
    sweep_html = page.content()
    open_page(page, "Kernel attention")
    expect(page.get_by_role("alert")).to_contain_text("Something went wrong")
    assert "secret" not in sweep_html + page.content()
    open_page(page, "Dynamic curves")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert "default-src 'self'" in urlopen(server_url).headers["Content-Security-Policy"]


def test_cross_origin_websocket_is_rejected_without_an_external_request(server_url):
    with pytest.raises(InvalidStatus, match="403"):
        connect(
            f"ws{server_url.removeprefix('http')}/_stcore/stream", origin="http://other.invalid", proxy=None
        )


def test_queued_job_shows_its_position_and_starts_after_a_disconnect(
    browser, server_url, spare_pages, server_directory
):
    running_page, queued_page = spare_pages.pop() if spare_pages else browser.new_page(), browser.new_page()
    log = server_directory / limited_server.JOB_LOG
    running_page.goto(f"{server_url}/intervene")
    wait_for_lines(running_page, log, 1)
    queued_page.goto(f"{server_url}/intervene")
    queued_page.get_by_role("progressbar").wait_for(timeout=1000 * EVENT_TIMEOUT_SECONDS)
    expect(queued_page.get_by_text("number 1 in the queue")).to_be_visible()
    assert count_lines(log) == 1
    # Its animation would keep a slow browser from rendering the progress bar: see hideTopBar in config.toml.
    assert running_page.get_by_test_id("stStatusWidget").count() == 0

    running_page.close()
    (server_directory / limited_server.JOB_EXPIRY).touch()
    wait_for_lines(queued_page, log, 2)
    expect(queued_page.get_by_text("Trying each layer")).to_be_visible()
    queued_page.close()
