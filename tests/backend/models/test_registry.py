import json

import numpy as np
import pytest

from dynalens.backend.models.profiling import count_macs, count_parameters
from dynalens.backend.models.registry import list_bundled_models
from tests.support.reference_outputs import REFERENCE_FILE, compute_reference_logits

REFERENCE_OUTPUTS = json.loads(REFERENCE_FILE.read_text())
MODEL_NAMES = [
    pytest.param(name, marks=pytest.mark.hub) if name.startswith("imagenet") else name
    for name in REFERENCE_OUTPUTS
]


def test_every_bundled_model_has_reference_outputs():
    assert sorted(list_bundled_models()) == sorted(REFERENCE_OUTPUTS)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_logits_match_reference(name, get_model):
    actual = compute_reference_logits(get_model(name))
    np.testing.assert_allclose(actual, REFERENCE_OUTPUTS[name]["logits"], atol=0.002)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_card_params_and_macs_match_model(name, get_model):
    card = list_bundled_models()[name]
    model = get_model(name)
    assert card.params == count_parameters(model) == REFERENCE_OUTPUTS[name]["params"]
    assert card.macs == count_macs(model)


def test_default_samples_are_classified_correctly(get_trace):
    labels = [get_trace("dyrelu_b", sample_index).predictions[0].label for sample_index in (0, 1)]
    assert labels == ["French horn", "church"]
