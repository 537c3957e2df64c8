"""Initializes the classifier head before fine-tuning, from pretrained rows or with a linear probe."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.data.class_names import find_class_index
from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.layers.broadcasting import average_over_positions
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.classifier import find_classifier_path, resize_classifier
from dynalens.backend.progress import ProgressWrapper

PROBE_MAX_IMAGE_COUNT = 2000
PROBE_L2_PENALTY = 0.01  # for features scaled to a mean square of 1
PROBE_MAX_ITERATIONS = 50


class ClassifierWeights(NamedTuple):
    weight: Tensor  # (classes, features)
    bias: Tensor


@torch.no_grad()
def slice_pretrained_head(
    model: nn.Module, model_classes: Sequence[str], dataset_classes: Sequence[str]
) -> ClassifierWeights | None:
    """The classifier's rows for `dataset_classes`, or None if one of them is not in `model_classes`."""
    classifier: Any = model.get_submodule(find_classifier_path(model))
    row_indices: list[int | None]
    if model_classes == dataset_classes:
        row_indices = list(range(len(dataset_classes)))
    else:
        row_indices = [find_class_index(name, model_classes) for name in dataset_classes]
    if len(model_classes) != len(classifier.weight) or None in row_indices:
        return None
    bias: Any = torch.zeros(len(model_classes)) if classifier.bias is None else classifier.bias
    return ClassifierWeights(classifier.weight.flatten(1)[row_indices], bias[row_indices])


def fit_linear_probe(
    model: nn.Module, dataset: ImageDataset, class_count: int, progress: ProgressWrapper
) -> ClassifierWeights:
    """Fit a logistic regression to the classifier's input features.

    The first gradients of a randomly initialized head would degrade the pretrained features.
    """
    dataset = dataset.subsample(PROBE_MAX_IMAGE_COUNT)
    features = run_batched(model, partial(_extract_features, model, dataset, progress))
    mean = features.mean(0)
    scale = (features - mean).square().mean().sqrt().clamp(min=1e-6)
    features = (features - mean) / scale
    weight = torch.zeros(class_count, features.shape[1], requires_grad=True)
    bias = torch.zeros(class_count, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weight, bias], max_iter=PROBE_MAX_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        data_loss = F.cross_entropy(F.linear(features, weight, bias), dataset.labels, label_smoothing=0.01)
        loss = data_loss + PROBE_L2_PENALTY * weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    # The standardization of the features is folded into the result.
    return ClassifierWeights(weight.detach() / scale, bias.detach() - weight.detach() @ mean / scale)


def _extract_features(
    model: nn.Module, dataset: ImageDataset, progress: ProgressWrapper, batch_size: int
) -> Tensor:
    classifier_path = find_classifier_path(model)
    features = []

    def record_features(call: InterceptedCall) -> Any:
        if call.path == classifier_path:
            features.append(average_over_positions(call.input).float().cpu())
        return call.run()

    for batch in progress(dataset.split_batches(batch_size)):
        intercept_calls(
            model, preprocess_batch(model, batch.gather_images()), record_features, {F.linear, F.conv2d}
        )
    return torch.cat(features)


@torch.no_grad()
def set_classifier(model: nn.Module, class_count: int, head: ClassifierWeights | None) -> None:
    """Give `model` a classifier with `class_count` outputs. It is randomly initialized if `head` is None."""
    classifier: Any = model.get_submodule(find_classifier_path(model))
    if head is None or len(classifier.weight) != class_count:
        classifier = resize_classifier(model, class_count)
    if head is not None and head.weight.numel() == classifier.weight.numel():
        classifier.weight.copy_(head.weight.view_as(classifier.weight))
        if classifier.bias is not None:
            classifier.bias.copy_(head.bias)
