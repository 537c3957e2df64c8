"""Finds the modules that a graft can replace, from the calls of one forward pass."""

from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls

GATE_KINDS = ("sigmoid", "hard_sigmoid")  # not replaced: they scale features, as in squeeze-and-excitation

type PathPatterns = tuple[str, ...]  # module paths or glob patterns


class ActivationTarget(NamedTuple):
    path: str
    kind: str
    channel_counts: frozenset[int]  # several if the module is reused on inputs of different widths
    channels_last: bool

    @property
    def channels(self) -> int:
        if len(self.channel_counts) > 1:
            raise DynalensError(
                f"Module {self.path!r} is reused on inputs with {sorted(self.channel_counts)} channels, "
                "so it cannot have per-channel parameters."
            )
        return next(iter(self.channel_counts))


class ConvTarget(NamedTuple):
    """A 3×3 convolution, batch norm and activation that run consecutively."""

    conv_path: str
    norm_path: str
    activation_path: str | None  # None for a shared or functional ReLU, which cannot be removed


@dataclass(frozen=True)
class GraftTargets:
    activations: list[ActivationTarget]
    convs: list[ConvTarget]
    norm_paths: list[str]
    unreachable_paths: list[str]  # modules that call an activation as a function, not as a submodule
    model_output: Any  # for the example input, before the graft


def find_graft_targets(
    model: nn.Module, example: Tensor, only: PathPatterns = (), skip: PathPatterns = ()
) -> GraftTargets:
    records: list[tuple[InterceptedCall, Any]] = []

    def record_call(call: InterceptedCall) -> Any:
        result = call.run()
        if call.kind or isinstance(result, Tensor):
            records.append((call, result))
        return result

    def is_selected(path: str) -> bool:
        return (not only or _matches_any_pattern(path, only)) and not _matches_any_pattern(path, skip)

    model_output = intercept_calls(model, example, record_call)
    calls = [call for call, _ in records]
    activations = [
        target for target in _find_activation_targets(calls) if target.path and is_selected(target.path)
    ]
    convs = [target for target in _find_conv_targets(records, activations) if is_selected(target.conv_path)]
    norm_paths = [
        path
        for path, module in model.named_modules()
        if isinstance(module, nn.BatchNorm2d) and is_selected(path)
    ]
    caller_paths = (call.path for call in calls if is_activation(call) and not call.is_module_call)
    unreachable_paths = [path for path in dict.fromkeys(caller_paths) if is_selected(path)]
    return GraftTargets(activations, convs, norm_paths, unreachable_paths, model_output)


def is_activation(call: InterceptedCall) -> bool:
    has_feature_input = call.input.dim() > 1 and not isinstance(call.input, nn.Parameter)
    return call.kind not in (None, "sk", *GATE_KINDS) and has_feature_input


def _matches_any_pattern(path: str, patterns: PathPatterns) -> bool:
    """A pattern that matches a module also matches its descendants."""
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}.*") for pattern in patterns)


def _find_activation_targets(calls: list[InterceptedCall]) -> list[ActivationTarget]:
    """Return the modules whose only operation is an activation."""
    calls_by_path: dict[str, list[InterceptedCall]] = {}
    for call in calls:
        calls_by_path.setdefault(call.path, []).append(call)
    return [
        ActivationTarget(
            path,
            str(module_calls[0].kind),
            frozenset(call.to_channels_first(call.input).shape[1] for call in module_calls),
            module_calls[0].channels_last,
        )
        for path, module_calls in calls_by_path.items()
        if all(is_activation(call) and call.is_module_call for call in module_calls)
    ]


def _find_conv_targets(
    records: list[tuple[InterceptedCall, Any]], activations: list[ActivationTarget]
) -> list[ConvTarget]:
    """`records` holds each call with its result, in execution order."""
    call_counts = Counter(call.path for call, _ in records)
    removable_paths = {target.path for target in activations if call_counts[target.path] == 1}
    targets = []
    # records[0] is the stem, which remains a standard convolution, as in SKNet.
    windows = zip(records[1:], records[2:], records[3:], strict=False)
    for (conv_call, conv_output), (norm_call, norm_output), (activation_call, _) in windows:
        activation_path = activation_call.path if activation_call.path in removable_paths else None
        if (
            _is_standard_3x3_conv(conv_call.module)
            and norm_call.function is F.batch_norm
            and norm_call.input is conv_output
            and activation_call.input is norm_output
            and call_counts[conv_call.path] == call_counts[norm_call.path] == 1
            and (activation_path is not None or activation_call.kind == "relu")
        ):
            targets.append(ConvTarget(conv_call.path, norm_call.path, activation_path))
    return targets


def _is_standard_3x3_conv(module: nn.Module) -> bool:
    return (
        type(module) is nn.Conv2d
        and module.kernel_size == (3, 3)
        and module.padding == (1, 1)
        and module.dilation == (1, 1)
        and module.padding_mode == "zeros"
    )
