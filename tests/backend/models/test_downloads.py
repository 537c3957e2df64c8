"""Download failures, against a mock of the model hub on the loopback interface."""

import errno
import hashlib
import io
import os
import threading
import urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import save

from dynalens.backend import DynalensError, load_model
from dynalens.backend.models.downloads import HostUnreachableError
from dynalens.backend.training.base_model import resolve_base_model
from dynalens.backend.training.options import TrainingOptions
from tests.support.stub_models import populate_hub_cache

MODEL_NAME = "timm:test_resnet"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves `body` as `filename`. A test changes the response through the returned namespace."""
    weights = timm.create_model("test_resnet").state_dict()
    state = SimpleNamespace(
        weights=weights, body=save(weights), filename="model.safetensors", status=200, headers={}, requests=[]
    )

    class HubRequestHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append((self.path, self.headers["User-Agent"]))
            file_exists = self.path.endswith(f"/{state.filename}")
            self.send_response(state.status if file_exists else 404)
            headers = {
                "X-Repo-Commit": "1" * 40,
                "ETag": hashlib.sha256(state.body).hexdigest(),
                "Content-Length": len(state.body),
            }
            headers |= state.headers if file_exists else {"X-Error-Code": "EntryNotFound"}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), HubRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        yield state
        server.shutdown()


def test_download_clamps_timeout_disables_telemetry_and_caches(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    torch.testing.assert_close(load_model(MODEL_NAME).state_dict(), hub.weights)
    assert {path for path, _ in hub.requests} == {
        "/timm/test_resnet.r160_in1k/resolve/main/model.safetensors"
    }
    assert not any("torch" in user_agent for _, user_agent in hub.requests)
    hub.requests.clear()
    load_model(MODEL_NAME)
    assert not hub.requests


def test_download_falls_back_to_pytorch_bin(hub):
    buffer = io.BytesIO()
    torch.save(hub.weights, buffer)
    hub.filename = "pytorch_model.bin"
    hub.body = buffer.getvalue()
    torch.testing.assert_close(load_model(MODEL_NAME).state_dict(), hub.weights)


@pytest.mark.parametrize("damage", ["unparsable", "wrong digest"])
def test_damaged_download_is_evicted_and_retry_succeeds(hub, capfd, damage):
    intact_body = hub.body
    if damage == "unparsable":
        hub.body = b"<html>Sign in</html>"
        hub.headers = {"ETag": "constant"}
    else:
        hub.body = intact_body[:-4] + b"flip"
        hub.headers = {"ETag": hashlib.sha256(intact_body).hexdigest()}
    with pytest.raises(DynalensError, match="was damaged and has been removed from the cache"):
        load_model(MODEL_NAME)
    assert capfd.readouterr() == ("", "")
    hub.body = intact_body
    torch.testing.assert_close(load_model(MODEL_NAME).state_dict(), hub.weights)


def test_unrelated_error_keeps_cached_file(hub, monkeypatch, tmp_path):
    populate_hub_cache(tmp_path, "test_resnet")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        load_model(MODEL_NAME)
    assert len(list(tmp_path.rglob("model.safetensors"))) == 1


@pytest.mark.parametrize(
    ("status", "headers", "error_type", "expected_message"),
    [
        (403, {"X-Error-Code": "GatedRepo"}, DynalensError, "is gated.*hf auth login"),
        (401, {"X-Error-Code": "RepoNotFound"}, DynalensError, "missing or private"),
        (403, {}, DynalensError, "refused with HTTP status 403"),
        (200, {"Content-Length": 10**18}, DynalensError, "MB of disk space"),
        (503, {}, HostUnreachableError, "HTTP status 503"),
    ],
)
def test_hub_error_translation(hub, capfd, status, headers, error_type, expected_message):
    hub.status = status
    hub.headers = headers
    with pytest.raises(DynalensError, match=expected_message) as exc_info:
        load_model(MODEL_NAME)
    assert exc_info.type is error_type
    assert capfd.readouterr() == ("", "")


def test_offline_mode_raises_host_unreachable(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(HostUnreachableError, match="HF_HUB_OFFLINE"):
        load_model(MODEL_NAME)
    assert not hub.requests


@pytest.mark.parametrize(
    ("error", "error_type", "expected_message"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), DynalensError, "cache: No space left"),
        (RuntimeError("invalid hash value"), DynalensError, "invalid hash value"),
        (urllib.error.HTTPError("", 404, "", {}, None), DynalensError, "HTTP status 404"),
        (urllib.error.URLError("no route"), HostUnreachableError, "check the connection"),
    ],
)
def test_torchvision_error_translation(monkeypatch, tmp_path, error, error_type, expected_message):
    def raise_error(*_, **__):
        raise error

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", raise_error)
    with pytest.raises(DynalensError, match=expected_message) as exc_info:
        load_model("torchvision:squeezenet1_1")
    assert exc_info.type is error_type


@pytest.mark.parametrize(
    ("name", "filename"),
    [
        ("torchvision:squeezenet1_1", "squeezenet1_1-b8a52dc0.pth"),
        ("timm:legacy_seresnet18", "seresnet18-4bb0ce65.pth"),
    ],
)
def test_damaged_torch_hub_file_is_evicted(monkeypatch, tmp_path, name, filename):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    path = tmp_path / "hub" / "checkpoints" / filename
    path.parent.mkdir(parents=True)
    path.write_bytes(b"PK\x03\x04 truncated")
    with pytest.raises(DynalensError, match="was damaged and has been removed"):
        load_model(name)
    assert not path.exists()


def test_unknown_timm_tag_error_when_training_from_scratch():
    with pytest.raises(DynalensError, match="timm has no tag 'nonexistent' for the model 'resnet18'"):
        resolve_base_model(TrainingOptions(base="timm:resnet18.nonexistent", scratch=True)).create_model()
