"""A session's models, and the restrictions of a shared server."""

import json

import pytest
import streamlit as st
import torch

from dynalens.app.server import permissions
from dynalens.app.server.sessions import Session
from dynalens.app.state.checkpoints import add_checkpoint
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.model_registry import (
    MAX_SESSION_MODELS,
    add_linked_model,
    list_allowed_library_models,
    list_models,
    resolve_library_model,
)
from dynalens.app.state.session_state import SESSION_STATE_KEY, SessionState
from dynalens.backend import DynalensError
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.models.registry import get_bundled_model_path, list_bundled_models
from tests.support.stub_models import CLASSES, create_checkpoint_bytes


@pytest.fixture
def start_session(monkeypatch):
    """A function that starts a new session on a server with the given address and `--model` options."""

    def start(address="127.0.0.1", host_models=()):
        monkeypatch.setattr(st, "session_state", {SESSION_STATE_KEY: SessionState(Session(""))})
        monkeypatch.setattr(st, "get_option", {"server.address": address}.get)
        monkeypatch.setenv("DYNALENS_MODELS", json.dumps(list(map(str, host_models))))

    return start


def list_added_models():
    return {name: spec for name, spec in list_models().items() if name not in list_bundled_models()}


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "localhost", "0.0.0.0", "::", "my.host", "", None])
def test_only_loopback_is_local_and_may_train_by_default(address, start_session, monkeypatch):
    start_session(address)
    monkeypatch.delenv("DYNALENS_TRAIN", raising=False)
    assert permissions.is_local() == permissions.can_train() == (address in ("127.0.0.1", "::1", "localhost"))
    for flag in "01":
        monkeypatch.setenv("DYNALENS_TRAIN", flag)
        assert permissions.can_train() == (flag == "1")


def test_checkpoints_with_one_title_are_separate_across_sessions(start_session):
    classifier_weights = []
    for _ in range(2):
        start_session()
        name = add_checkpoint("mine", create_checkpoint_bytes())
        assert [(key, spec.title, spec.classes) for key, spec in list_added_models().items()] == [
            (name, "mine", CLASSES)
        ]
        classifier_weights.append(load_model_by_name(name).fc.weight)
    assert not torch.equal(*classifier_weights)
    start_session()
    add_linked_model(name)
    add_linked_model(f"sk@{name}")
    assert not list_added_models()


def test_titles_are_unique_and_duplicate_files_are_added_once(start_session):
    start_session()
    data = create_checkpoint_bytes()
    for file in data, data, create_checkpoint_bytes():
        add_checkpoint("ReLU", file)
    assert [spec.title for spec in list_added_models().values()] == ["ReLU (2)", "ReLU (3)"]


def test_session_models_are_limited_in_bytes_and_count(start_session, monkeypatch):
    start_session()
    files = [create_checkpoint_bytes() for _ in range(3)]
    monkeypatch.setattr(permissions, "get_upload_limit_megabytes", lambda: 2.5 * len(files[0]) / 2**20)
    add_linked_model("timm:resnet18")
    add_linked_model("sk@" + add_checkpoint("first", files[0]))
    later_names = [add_checkpoint("later", file) for file in files[1:]]
    assert list(list_added_models()) == ["timm:resnet18", *later_names]
    with pytest.raises(DynalensError, match="larger than the limit"):
        add_checkpoint("huge", files[0] * 3)
    names = list_allowed_library_models()[: MAX_SESSION_MODELS + 3]
    for name in names:
        add_linked_model(name)
    assert list(list_added_models()) == names[3:]


@pytest.mark.parametrize(
    ("fields", "error_text"),
    [
        (None, "my file is not a safetensors file"),
        ({"architecture": "resnet18"}, "do not fit"),
        ({"architecture": "vit_giant_patch14_224"}, "million parameters"),
        ({"preprocessing": Preprocessing(size=(2048, 2048))}, "limit of 640 pixels"),
        (
            {"weights_architecture": "test_vit", "preprocessing": Preprocessing(size=(1, 1))},
            "cannot be built and run",
        ),
        ({"architecture": "resnet18", "pretrained_base": True}, "the host has not listed it"),
    ],
)
def test_invalid_checkpoint_is_rejected(fields, error_text, start_session):
    start_session("0.0.0.0")
    with pytest.raises(DynalensError, match=error_text):
        add_checkpoint("my file", create_checkpoint_bytes(**fields) if fields else b"<html>")
    assert not list_added_models()


def test_model_name_cannot_be_a_path_or_module(start_session, tmp_path):
    start_session()
    (path := tmp_path / "secret.safetensors").write_bytes(create_checkpoint_bytes())
    for name in str(path), f"timm:local-dir:{tmp_path}", "timm:hf-hub:a/b", "json:loads", "timm:resnet18.x":
        add_linked_model(name)
        add_linked_model(f"sk@{name}")
        with pytest.raises(DynalensError, match="Neither timm nor torchvision"):
            resolve_library_model(name)
    assert not list_added_models()
    assert [resolve_library_model(name).name for name in (" resnet18", "alexnet")] == [
        "timm:resnet18",
        "torchvision:alexnet",
    ]


def test_shared_server_offers_only_the_hosts_models(start_session, tmp_path):
    (path := tmp_path / "birds.safetensors").write_bytes(create_checkpoint_bytes())
    start_session("0.0.0.0", ["timm:resnet18", path, tmp_path / "missing.safetensors"])
    assert list_allowed_library_models() == ["timm:resnet18"]
    add_linked_model("sk@timm:resnet34")
    with pytest.raises(DynalensError, match="has not listed"):
        resolve_library_model("timm:resnet34")
    assert {name: spec.title for name, spec in list_added_models().items()} == {
        "timm:resnet18": "timm:resnet18",
        "host:birds": "birds",
    }
    assert list_added_models()["host:birds"].load().fc.out_features == len(CLASSES)
    path.unlink()
    with pytest.raises(DynalensError, match=r"^birds\.safetensors cannot be read"):
        list_added_models()["host:birds"].load()


@pytest.mark.hub
def test_shared_server_accepts_a_checkpoint_with_a_bundled_base(start_session, get_model):
    get_model("imagenet_sk")
    start_session("0.0.0.0")
    name = add_checkpoint("copy", get_bundled_model_path("imagenet_sk").read_bytes())
    assert list(list_added_models()) == [name]
