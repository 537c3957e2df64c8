import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from dynalens.backend import DynalensError, load_model, trace
from dynalens.backend.models import checkpoint
from dynalens.backend.models.checkpoint import save_checkpoint
from dynalens.backend.models.model_card import FORMAT_VERSION, read_card
from dynalens.backend.models.size_limit import check_parameter_count
from tests.support.stub_models import create_checkpoint_bytes

DATA_DIRECTORY = Path(__file__).parents[2] / "data"
FORMAT_1_PATH = DATA_DIRECTORY / "format-1.safetensors"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_load_every_format_version(version, cat_image):
    """These fixtures have random weights, and must never be regenerated."""
    path = DATA_DIRECTORY / f"format-{version}.safetensors"
    expected = json.loads(path.with_suffix(".json").read_text())
    result = trace(load_model(path), cat_image)
    np.testing.assert_allclose(result.logits, expected["logits"], atol=1e-4)
    assert result.predictions[0].label == expected["label"]
    assert [epoch.top1 for epoch in read_card(path).history] == expected["history"]


def test_save_round_trips_and_overwrites_only_with_force(tmp_path, cat_image):
    path = tmp_path / "copy.safetensors"
    card = read_card(FORMAT_1_PATH)
    model = load_model(FORMAT_1_PATH)
    save_checkpoint(path, card, model.state_dict())
    card = card.model_copy(update={"format_version": FORMAT_VERSION})
    renamed_card = card.model_copy(update={"title": "Another"})
    with pytest.raises(DynalensError, match="already exists"):
        save_checkpoint(path, renamed_card, model.state_dict())
    assert read_card(path) == card
    save_checkpoint(path, renamed_card, model.state_dict(), force=True)
    assert read_card(path) == renamed_card
    assert list(tmp_path.iterdir()) == [path]
    np.testing.assert_array_equal(trace(load_model(path), cat_image).logits, trace(model, cat_image).logits)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "upgrade Dynalens"),
        ({"format_version": "one"}, "damaged metadata"),
        ({"architecture": "hf-hub:someone/something"}, r"invalid metadata \(architecture"),
        ({"architecture": "nonexistent"}, "timm has no model"),
        ({"architecture": "resnet18.nonexistent"}, "timm has no tag 'nonexistent'"),
        ({"unknown\nkey": 1}, r"invalid metadata \(unknown key"),
        ({"architecture": "os:abort"}, r"invalid metadata \(architecture"),
        ({"architecture": "torchvision:nonexistent"}, "torchvision has no image classifier"),
        ({"grafts": [{"variant": "nonexistent"}]}, "no variant"),
        ({"grafts": []}, "do not fit"),
        ({"classes": ["only one"]}, "do not fit"),
    ],
)
def test_invalid_metadata_error_message(tmp_path, overrides, expected_message):
    metadata = read_card(FORMAT_1_PATH).model_dump() | overrides
    save_file(load_file(FORMAT_1_PATH), tmp_path / "model.safetensors", {"dynalens": json.dumps(metadata)})
    with pytest.raises(DynalensError, match=expected_message):
        load_model(tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: path.write_bytes(FORMAT_1_PATH.read_bytes()[:-100]), "cut off"),
        (lambda path: torch.save({}, path), "not a safetensors file"),
        (lambda path: save_file({"w": torch.ones(1)}, path), "no Dynalens metadata"),
        (lambda path: save_file({}, path, {"dynalens": "[" * 300_000}), "damaged metadata"),
        (lambda path: path.mkdir(), "cannot be read as a file"),
    ],
)
def test_invalid_file_error_message(tmp_path, write_file, expected_message):
    write_file(tmp_path / "model.safetensors")
    with pytest.raises(DynalensError, match=expected_message):
        load_model(tmp_path / "model.safetensors")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=8), children, max_size=3)
    ),
    max_leaves=4,
)


def iterate_json_elements(value):
    """Yield a (container, key) pair for every nested element of a JSON value."""
    if isinstance(value, dict | list):
        keys = value.keys() if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield value, key
            yield from iterate_json_elements(value[key])


@st.composite
def generate_mutated_cards(draw):
    card = read_card(FORMAT_1_PATH).model_dump(mode="json")
    container, key = draw(st.sampled_from(list(iterate_json_elements(card))))
    container[key] = draw(JSON_VALUES)
    return json.dumps(card)


@settings(max_examples=100)
@given(generate_mutated_cards() | JSON_VALUES.map(json.dumps) | st.text())
def test_fuzzed_metadata_gives_card_or_single_line_error(tmp_path_factory, card_json):
    path = tmp_path_factory.getbasetemp() / "fuzzed.safetensors"
    save_file({}, path, {"dynalens": card_json})
    try:
        card = read_card(path)
    except DynalensError as error:
        assert str(error).startswith(path.name)  # noqa: PT017
        assert str(error).isprintable()  # noqa: PT017
    else:
        assert 1 <= card.format_version <= FORMAT_VERSION
        assert card.model_validate_json(card.model_dump_json()) == card


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"architecture": "vit_giant_patch14_224"}, "more than 400 million parameters"),
        ({"architecture": "vit_huge_patch14_224", "pretrained_base": True}, "more than 400 million"),
        ({"architecture": "torchvision:regnet_y_128gf"}, "more than 400 million parameters"),
        ({"architecture": "vit_large_patch16_224"}, "do not fit"),  # 1.2 GB, but below MAX_PARAMETERS
    ],
)
def test_rejects_oversized_architecture_before_allocation(tmp_path, monkeypatch, overrides, expected_message):
    resource = pytest.importorskip("resource")  # not on Windows
    monkeypatch.setattr(checkpoint, "build_model", lambda *_: pytest.fail("The model was built."))
    card = read_card(FORMAT_1_PATH).model_copy(update=overrides)
    path = tmp_path / "tiny.safetensors"
    save_file({}, path, {"dynalens": card.model_dump_json()})
    initial_fault_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    with pytest.raises(DynalensError, match=expected_message):
        load_model(path)
    touched_page_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - initial_fault_count
    assert touched_page_count * resource.getpagesize() < 200e6


def test_complete_checkpoint_has_no_parameter_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_PARAMETERS", 1)
    path = tmp_path / "large.safetensors"
    path.write_bytes(create_checkpoint_bytes())
    assert load_model(path).fc.out_features == 3


@pytest.mark.parametrize(
    ("architecture", "published_count"), [("resnet18", 11_689_512), ("torchvision:regnet_y_400mf", 4_344_144)]
)
def test_check_parameter_count_matches_published_count(architecture, published_count):
    assert check_parameter_count("model", architecture, 1000) == pytest.approx(published_count, rel=0.01)
