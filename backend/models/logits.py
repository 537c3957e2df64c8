"""Extracts class logits from a model's output."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_matching import intercept_layers


def extract_logits(model: nn.Module, output: Any) -> Tensor | None:
    """Return the (N, classes) logits in `output`, or None if it has none."""
    logits = getattr(output, "logits", output)
    # A timm model with `num_classes=0` returns pooled features, which are also two-dimensional.
    has_classifier = getattr(model, "num_classes", None) != 0
    return logits if has_classifier and isinstance(logits, Tensor) and logits.dim() == 2 else None


def compute_logits(model: nn.Module, batch: Tensor, handler: Callable[[str, InterceptedCall], Any]) -> Tensor:
    """Run `intercept_layers` with `handler` and return the logits. Raises if `model` is not a classifier."""
    logits = extract_logits(model, intercept_layers(model, batch, handler))
    if logits is None:
        raise DynalensError(
            f"This analysis needs a classifier, but {type(model).__name__} returns no logits of shape "
            "(batch, classes)."
        )
    return logits
