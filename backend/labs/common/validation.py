"""Training and validation splits of the synthetic datasets, and accuracy on them."""

from collections.abc import Callable

import torch
from torch import Tensor

from dynalens.backend.labs.common.synthetic_data import LabeledPoints, generate_points

VALIDATION_POINT_COUNT = 1000


def generate_point_splits(
    dataset_name: str, training_count: int, seed: int
) -> tuple[LabeledPoints, LabeledPoints]:
    """Return the training set and the validation set."""
    x, labels = generate_points(dataset_name, training_count + VALIDATION_POINT_COUNT, seed)
    return (
        LabeledPoints(x[:training_count], labels[:training_count]),
        LabeledPoints(x[training_count:], labels[training_count:]),
    )


@torch.no_grad()
def compute_point_accuracy(points: LabeledPoints, model: Callable[[Tensor], Tensor]) -> float:
    return int((model(points.x).argmax(1) == points.labels).sum()) / len(points.x)
