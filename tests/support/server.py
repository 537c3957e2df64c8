"""The real server and a real browser, for the browser tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

DYNALENS_EXECUTABLE = str(Path(sys.executable).with_name("dynalens"))
CHROMIUM_OPTIONS = {
    "executable_path": shutil.which("chromium"),
    "channel": "chromium",
    "args": ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"],
}
IS_IDLE_SCRIPT = """() => {
    const ready = document.querySelector('[data-testid=stApp][data-test-script-state=notRunning]')
        && document.querySelector('h1, [data-testid=stAlert]')
        && !document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
        && [...document.querySelectorAll('.dl-plot, [data-testid=stPlotlyChart]')]
            .every(chart => chart.querySelector(':not([aria-busy=true]) > .plot-container'));
    window.readySince = ready ? window.readySince ?? performance.now() : undefined;
    if (!ready || performance.now() - window.readySince < 400) return false;
    window.readySince = undefined;
    return true;
}"""


@contextmanager
def run_server(command=(DYNALENS_EXECUTABLE, "serve", "--port"), cwd=None, **environment):
    """Runs `command` with a free port as its last argument, and yields the URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"} | environment
    process = subprocess.Popen([*command, str(port)], env=env, cwd=cwd, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 180
        while not is_port_open("127.0.0.1", port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("The server did not start.")
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def is_port_open(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


@contextmanager
def launch_chromium():
    """The system's Chromium if there is one, else Playwright's own. Its camera shows a test pattern."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(**CHROMIUM_OPTIONS)


def wait_until_idle(page):
    """Wait until the script has finished and every chart is drawn."""
    page.wait_for_function(IS_IDLE_SCRIPT, timeout=120_000, polling=80)  # the default forces every frame
