import sys
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest

from dynalens.app.error_handler import UNEXPECTED_ERROR_MESSAGE
from tests.support.server import launch_chromium, run_server, wait_until_idle

# The `dynalens` command, with a log of every file that it opens for writing.
AUDIT_HOOK_SERVER = """
import os, sys
log = open("written.log", "w", buffering=1)
def log_writes(event, args):
    if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
        print(args[0], file=log)
sys.addaudithook(log_writes)
from dynalens.app.cli.main import main
main()
"""


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker("e2e")


@pytest.fixture(scope="session")
def server_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="session")
def server_url(server_directory):
    """A server that cannot reach the model hub."""
    command = sys.executable, "-B", "-c", AUDIT_HOOK_SERVER, "serve", "--device", "cpu", "--port"
    with run_server(command, server_directory, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(server_directory)) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="module")
def spare_pages(browser):
    """Pages to reuse: they cache their compiled scripts, which halves the load time."""
    return []


@pytest.fixture
def open_tab(browser, server_url, spare_pages):
    """A function that opens a path in a new session. Asserts that no tab fails or contacts another host."""
    pages, hosts, errors = [], set(), []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    listeners = {
        "request": lambda request: hosts.add(urlsplit(request.url).hostname),
        "pageerror": lambda error: errors.append(error.message),
        "console": record_policy_violation,
    }

    def open_path(path=""):
        pages.append(page := spare_pages.pop() if spare_pages else browser.new_page())
        page.set_viewport_size({"width": 1360, "height": 900})
        for event, listener in listeners.items():
            page.on(event, listener)
        page.goto(urljoin(server_url, path))
        wait_until_idle(page)
        return page

    yield open_path
    for page in pages:
        errors += page.get_by_test_id("stException").all_inner_texts()
        errors += page.get_by_text(UNEXPECTED_ERROR_MESSAGE).all_inner_texts()
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        page.goto(f"{server_url}/_stcore/health")  # disconnects the session
        spare_pages.append(page)
    assert hosts <= {"127.0.0.1", None}
    assert not errors


@pytest.fixture
def page(open_tab):
    return open_tab()
