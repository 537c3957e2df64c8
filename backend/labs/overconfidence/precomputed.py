"""The bundled digit models, one per training method, and their precomputed results.

`scripts.build_overconfidence_results` writes both.
"""

from functools import cache
from pathlib import Path

from safetensors.torch import load_file
from torch import nn

from dynalens.assets import LAB_RESULTS_DIRECTORY
from dynalens.backend.labs.common.svhn import create_digit_model
from dynalens.backend.labs.overconfidence.confidence import ConfidenceStatistics
from dynalens.backend.schema import FrozenSchema

RESULTS_PATH = LAB_RESULTS_DIRECTORY / "overconfidence.json"
OBJECT_MODEL_NAME = "relu"  # a bundled model whose classes include no digits
EVALUATION_SETS = "digits", "photos", "noise", "adversarial"  # only "digits" is in-distribution


class MethodResult(FrozenSchema):
    test_error: float  # in percent
    confidences: dict[str, ConfidenceStatistics]  # by evaluation set
    digit_start_confidence: float  # the mean after an attack on the same noise that starts at a real digit


class OODPredictions(FrozenSchema):
    """The predictions of `OBJECT_MODEL_NAME` on SVHN's test images."""

    weights_digest: str
    label_fractions: dict[str, float]  # of the most frequently predicted labels
    ood_confidences: ConfidenceStatistics
    in_distribution_confidences: ConfidenceStatistics  # on the model's test set


class OverconfidenceResults(FrozenSchema):
    training_image_count: int
    test_image_count: int
    methods: dict[str, MethodResult]
    ood_predictions: OODPredictions


def get_weights_path(method: str) -> Path:
    return LAB_RESULTS_DIRECTORY / f"digits_{method}.safetensors"


def create_untrained_digit_model() -> nn.Module:
    """Create a model whose zeroed classifier weights make its initial predictions uniform.

    It has no normalization layers, so the attack (evaluation mode) and training use the same function.
    """
    model = create_digit_model(0, norm_layer=lambda _: nn.Identity(), bias=True)
    nn.init.zeros_(model[-1].get_parameter("weight"))
    return model


@cache
def load_digit_model(method: str) -> nn.Module:
    model = create_untrained_digit_model()
    model.load_state_dict(load_file(get_weights_path(method)))
    return model.requires_grad_(False)


@cache
def load_overconfidence_results() -> OverconfidenceResults:
    return OverconfidenceResults.model_validate_json(RESULTS_PATH.read_bytes())
