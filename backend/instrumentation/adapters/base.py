"""The interface between a layer kind and traces, sweeps, interventions, statistics and training metrics."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from dynalens.backend.instrumentation.coefficients import CoefficientSpec
from dynalens.backend.instrumentation.interceptor import InterceptedCall
from dynalens.backend.instrumentation.layer_records import CoefficientRecord, LayerRecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer

MULTIPLY_FUNCTIONS = frozenset({torch.mul, torch.multiply, Tensor.mul, Tensor.multiply, Tensor.mul_})

type LayerRunner = Callable[[InterceptedCall], Any]
type RecordFactory = Callable[..., LayerRecord]  # takes the fields of `LayerRecord` as keywords


class CallMatcher:
    """Recognizes a third-party layer that consists of several torch calls. One instance per forward pass."""

    functions: ClassVar[Collection[Any]]  # whose calls go to `match_call`

    def match_call(self, call: InterceptedCall, run_layer: LayerRunner) -> Tensor | None:
        """Return the result of `call` if it is the layer's last operation, else None.

        On a match, rewrite `call` as a call of one of the adapter's `functions` and pass it to `run_layer`.
        """
        raise NotImplementedError

    def observe_layer(self, kind: str, result: Any) -> None:
        """Receives the result of every single-call layer, such as an activation."""


class LayerAdapter:
    """Everything that is specific to one layer kind. Activate it with `register_adapter`.

    A new dynamic kind sets `kinds`, `functions`, `output_type` and `coefficient_type`, and implements
    `extract_coefficients`, `describe_coefficients`, `apply_coefficients` and, for lines, `split_lines`.
    In all methods, `result` is the return value of `call`, and `call.args[0]` is the layer if the
    intercepted function is a method.
    """

    kinds: ClassVar[tuple[str, ...]] = ()  # values of `LayerRecord.kind`
    functions: ClassVar[Collection[Any]]  # each call is a layer; mark methods `@wrap_torch_method`
    output_type: ClassVar[type]  # that `functions` return: Tensor, or a NamedTuple with an `output` field
    # What the input-dependent coefficients are: lines whose maximum is the activation, or branch weights.
    coefficient_type: ClassVar[Literal["lines", "attention"] | None] = None
    matcher_type: ClassVar[type[CallMatcher] | None] = None
    has_inner_activation: ClassVar[bool] = False  # see `run_inner_activation`

    def get_kind(self, call: InterceptedCall) -> str:
        return self.kinds[0]

    def get_settings(self, call: InterceptedCall) -> dict[str, Any]:
        """The layer's hyperparameters by NPZ key. Curves are clamped to a setting named "ceiling"."""
        return {}

    def extract_coefficients(self, result: Any) -> Tensor | None:
        """(images, channels or 1, coefficients), or None if the layer has no input-dependent ones."""
        return None

    def describe_coefficients(self, count: int, settings: Mapping[str, Any]) -> list[CoefficientSpec]:
        """The label and range of each of the `count` coefficients of a channel."""
        raise NotImplementedError

    def apply_coefficients(self, call: InterceptedCall, result: Any, coefficients: Tensor) -> Any:
        """Recompute `result` with `coefficients` of shape (images, channels, coefficients)."""
        raise NotImplementedError

    def split_lines(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """Convert (..., coefficients) to slopes and intercepts, each (..., pieces)."""
        raise NotImplementedError

    def prepare_record(self, call: InterceptedCall, result: Any, buffer: HostTransferBuffer) -> RecordFactory:
        """Add the record's tensors to `buffer`. The factory is called after `buffer.copy_to_host`.

        The factory must not capture `call` or `result`, which would keep their feature maps allocated.
        """
        coefficients = self.extract_coefficients(result)
        if coefficients is None:
            raise NotImplementedError(f"{type(self).__name__} must override prepare_record.")
        get_values, settings = buffer.add_tensor(coefficients[0]), self.get_settings(call)
        return lambda **fields: CoefficientRecord(values=get_values(), settings=settings, **fields)

    def run_inner_activation(self, call: InterceptedCall, result: Any) -> tuple[Tensor, Tensor]:
        """The input and output of the activation inside the layer, if `has_inner_activation`."""
        raise NotImplementedError

    def get_floor(self, result: Any) -> Tensor | float:
        """The output of an inactive channel: a scalar, or (channels,)."""
        return 0

    def find_responsive_channels(self, result: Any, inputs: Tensor) -> Tensor | None:
        """An (images, channels) mask that further restricts which channels count as active, or None.

        `inputs` is (images, positions, channels). An in-place layer has already overwritten it.
        """
        return None

    def get_variation_coefficients(self, result: Any) -> Tensor | None:
        """The (images, ...) values whose differences between images are the training metric `variation`."""
        return self.extract_coefficients(result)

    def compute_relu_deviation(self, call: InterceptedCall, result: Any) -> Tensor | None:
        """The mean absolute difference between the slopes and ReLU's, if the layer generalizes ReLU."""
        return None
