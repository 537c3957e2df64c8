"""Finds and resizes a model's classifier head."""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.models.metadata import create_example_input


def find_classifier_path(model: nn.Module) -> str:
    """Return the path of the last linear layer or convolution to run, which must produce the logits."""
    paths: list[str] = []

    def record_path(call: InterceptedCall) -> Any:
        paths.append(call.path)
        return call.run()

    output = intercept_calls(model, create_example_input(model), record_path, {F.linear, F.conv2d})
    classifier = model.get_submodule(paths[-1]) if paths else None
    if not (
        isinstance(classifier, nn.Linear | nn.Conv2d)
        and isinstance(output, Tensor)
        and output.shape == (1, len(classifier.weight))
    ):
        raise DynalensError(
            f"Training needs a classifier, but {type(model).__name__} does not end in an nn.Linear or "
            "nn.Conv2d that produces logits of shape (batch, classes)."
        )
    return paths[-1]


@torch.no_grad()
def resize_classifier(model: nn.Module, class_count: int) -> Any:
    """Replace the classifier in place with a randomly initialized one, and return it."""
    if hasattr(model, "reset_classifier"):  # timm's method also resets a second head, if there is one
        model.reset_classifier(class_count)  # type: ignore[operator]
        return model.get_submodule(find_classifier_path(model))
    path = find_classifier_path(model)
    classifier: Any = copy.deepcopy(model.get_submodule(path))
    for name, parameter in list(classifier.named_parameters()):
        setattr(classifier, name, nn.Parameter(parameter.new_empty(class_count, *parameter.shape[1:])))
    if isinstance(classifier, nn.Linear):
        classifier.out_features = class_count
    else:
        classifier.out_channels = class_count
    classifier.reset_parameters()
    model.set_submodule(path, classifier)
    return classifier
