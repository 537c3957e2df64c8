"""deploy/nginx.conf in a real nginx, with nothing changed but its ports."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from dynalens.app.server import permissions
from dynalens.backend import trace
from tests.support.browser_actions import (
    download_file,
    expect_heading,
    get_chart_traces,
    open_page,
    upload_images,
)
from tests.support.server import DYNALENS_EXECUTABLE, is_port_open, run_server, wait_until_idle

ROOT = Path(__file__).parents[2]
CAT_PATH = ROOT / "tests" / "data" / "cat.png"
NGINX = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
MEGABYTE = bytes(2**20)
TEMP_PATH_KINDS = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@contextmanager
def run_nginx(directory, first_port, second_port):
    """Yields the address of a proxy for the replicas on those two ports."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    site_config = (ROOT / "deploy" / "nginx.conf").read_text("utf-8")
    ports = {
        "listen 8080": f"listen 127.0.0.1:{port}",
        ":8501 ": f":{first_port} ",
        ":8502 ": f":{second_port} ",
    }
    for original, replacement in ports.items():
        assert site_config.count(original) == 1
        site_config = site_config.replace(original, replacement)
    temp_paths = "".join(f"{kind}_temp_path {kind};" for kind in TEMP_PATH_KINDS)
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log error.log warn; events {}"
        f"http {{ access_log off; {temp_paths}\n{site_config} }}"
    )
    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf"]) as process:
        try:
            while not is_port_open("127.0.0.1", port):
                assert process.poll() is None
                time.sleep(0.02)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()
    assert "temporary file" not in (directory / "error.log").read_text()


class EchoHandler(BaseHTTPRequestHandler):
    """A mock replica that returns the headers of a PUT request."""

    def do_PUT(self):
        size = int(self.headers["Content-Length"])
        for offset in range(0, size, len(MEGABYTE)):
            self.rfile.read(min(len(MEGABYTE), size - offset))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"replica": self.server.server_port, **self.headers}).encode())

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(MEGABYTE * 32)


@pytest.fixture
def echo_proxy(tmp_path):
    with ExitStack() as stack:
        replicas = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), EchoHandler)) for _ in range(2)]
        for replica in replicas:
            Thread(target=replica.serve_forever, args=[0.02]).start()
            stack.callback(replica.shutdown)
        yield stack.enter_context(run_nginx(tmp_path, *(replica.server_port for replica in replicas)))


def send_request(address, method="PUT", path="/dynalens/", body=b"", **headers):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response, response.read()


def test_cookie_balances_clients_and_keeps_each_on_one_replica(echo_proxy):
    replica_ports = set()
    for _ in range(40):
        response, echo = send_request(echo_proxy)
        replica_ports.add(replica := json.loads(echo)["replica"])
        cookie = response.headers["Set-Cookie"].partition(";")[0]
        for path in "/dynalens/_stcore/upload_file/a", "/dynalens/media/b":
            response, echo = send_request(echo_proxy, path=path, Cookie=cookie)
            assert json.loads(echo)["replica"] == replica
            assert "Set-Cookie" not in response.headers
    assert len(replica_ports) == 2


def test_redirect_to_trailing_slash_keeps_query_and_cookie(echo_proxy, browser):
    with browser.new_context(base_url=f"http://{echo_proxy}") as context:
        context.request.put("/dynalens/")
        response = context.request.get("/dynalens?layer=3", max_redirects=0)
        assert response.headers["location"] == "/dynalens/?layer=3"
        assert "set-cookie" not in response.headers


def test_proxy_forwards_host_and_client_address(echo_proxy):
    headers = json.loads(send_request(echo_proxy)[1])
    assert (headers["Host"], headers["X-Forwarded-For"]) == (echo_proxy, "127.0.0.1")


def test_largest_upload_passes_without_disk_buffering(echo_proxy, monkeypatch):
    monkeypatch.setenv("DYNALENS_SHARED", "1")
    form = [b"headers of the form", *[MEGABYTE] * permissions.get_upload_limit_megabytes()]
    size = sum(map(len, form))
    assert send_request(echo_proxy, body=form, **{"Content-Length": size})[0].status == 200
    assert send_request(echo_proxy, **{"Content-Length": size + len(MEGABYTE)})[0].status == 413
    assert send_request(echo_proxy, "GET")[1] == MEGABYTE * 32


def test_app_works_under_base_path_with_one_replica_stopped(browser, get_model, tmp_path):
    with (
        run_server(
            (DYNALENS_EXECUTABLE, "serve", "--path", "dynalens", "--shared", "--device", "cpu", "--port")
        ) as replica,
        socket.socket() as stopped_socket,
    ):
        stopped_socket.bind(("127.0.0.1", 0))  # and never listens
        with (
            run_nginx(tmp_path, urlsplit(replica).port, stopped_socket.getsockname()[1]) as proxy,
            browser.new_page(viewport={"width": 1360, "height": 900}) as page,
        ):
            root, responses = f"http://{proxy}/dynalens/", []
            page.on("response", lambda response: responses.append(response))

            page.goto(f"{root}attention?photos=church&unit=2&channel=5")
            wait_until_idle(page)
            expect_heading(page, "Channel 5 of unit 2")
            assert get_chart_traces(page, "attention_by_channel")
            expect(page.get_by_role("link", name="Train", exact=True)).to_have_count(0)

            open_page(page, "Dynamic curves")
            assert urlsplit(page.url).path.rstrip("/") == "/dynalens"
            upload_images(page, [("cat.png", CAT_PATH.read_bytes())])
            expect(page.locator(".dl-card b").first).to_contain_text("cat.png")
            wait_until_idle(page)
            page.get_by_role("button", name="Share", exact=True).click()
            with np.load(download_file(page, page.get_by_role("button", name="NPZ"))) as file:
                np.testing.assert_allclose(
                    file["logits"], trace(get_model("dyrelu_b"), CAT_PATH).logits, atol=1e-4
                )

            # Streamlit probes for its base path with /_stcore under the page's own URL too.
            checked_responses = [
                response
                for response in responses
                if response.url.startswith("http") and "/attention/" not in response.url
            ]
            assert [
                response.url
                for response in checked_responses
                if response.status >= 400 or not response.url.startswith(root)
            ] == []
