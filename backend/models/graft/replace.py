"""Applies a variant's module replacements to a model."""

import copy
import logging
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from dynalens.backend.device import get_reference_parameter
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall, create_eval_copy, intercept_calls
from dynalens.backend.layers.frn import FilterResponseNorm
from dynalens.backend.models.graft.fx_rewrite import materialize_activation_modules
from dynalens.backend.models.graft.report import GraftReport, ModuleReplacement
from dynalens.backend.models.graft.targets import GraftTargets, PathPatterns, find_graft_targets
from dynalens.backend.models.graft.variants import VARIANTS, get_variant
from dynalens.backend.models.metadata import create_example_input
from dynalens.backend.models.model_card import GraftStep
from dynalens.backend.models.profiling import count_macs, count_parameters
from dynalens.backend.torch_compat import list_child_registrations

OUTPUT_TOLERANCE = 0.02  # relative to the largest absolute output; half-precision error is nearly this large


def graft(
    model: nn.Module,
    variant: str,
    *,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    reduction: int | None = None,
    example: Tensor | None = None,
) -> nn.Module:
    """Return a copy of `model` whose layers are replaced with those of `variant`.

    Args:
        model: The model to copy. It is not modified.
        variant: The variant's name, such as "dyrelu_b", "sk", "frn_tlu", "groupnorm" or "mish".
        only: Module paths or glob patterns to replace; all modules by default. A pattern that matches a
            module also matches its descendants.
        skip: Module paths or glob patterns to exclude.
        reduction: Reduction ratio of the hidden layer of DY-ReLU (default 8) or SK (default 16).
        example: An input batch. Required if the model's input is not an RGB image.

    Returns:
        The copy. Its `graft_report` attribute has `changes`, `params`, `macs`, `needs_training` and
        `out_of_reach`. The report is also logged to the "dynalens" logger, as a warning if `needs_training`.

    Raises:
        DynalensError: If `variant` is unknown, no module can be replaced, a shared module would need
            per-channel parameters of different sizes, or "sk" would change the model's output.
    """
    step = GraftStep(
        variant=variant,
        only=_normalize_patterns(only),
        skip=_normalize_patterns(skip),
        reduction=reduction or None,
    )
    grafted_model, report = graft_with_report(model, step, example)
    vars(grafted_model)["graft_report"] = report
    logging.getLogger("dynalens").log(logging.WARNING if report.needs_training else logging.INFO, report)
    return grafted_model


def graft_with_report(
    model: nn.Module, step: GraftStep, example: Tensor | None = None
) -> tuple[nn.Module, GraftReport]:
    if example is None:
        example = create_example_input(model)
    grafted_model = copy.deepcopy(model)
    targets, changes = graft_in_place(grafted_model, step, example)
    is_output_unchanged = _matches_output(grafted_model, example, targets.model_output)
    if step.variant == "sk" and not is_output_unchanged:
        # SK merges convolution, norm and activation, so a shortcut from between them gets the wrong tensor.
        raise DynalensError(
            "Selective Kernel would change the model's output, because another layer reads a convolution's "
            "output before its activation; pass those convolutions as `skip`."
        )
    # Equal outputs on one input do not prove equivalence: it may never exceed ReLU6's upper bound.
    is_equivalent = is_output_unchanged and _has_equivalent_initialization(step.variant, targets)
    replaces_activations = step.variant not in ("sk", "groupnorm")
    return grafted_model, GraftReport(
        step.variant,
        changes,
        out_of_reach=tuple(targets.unreachable_paths) if replaces_activations else (),
        params=(count_parameters(model), count_parameters(grafted_model)),
        macs=(count_macs(model, example), count_macs(grafted_model, example)),
        needs_training=not is_equivalent,
    )


def graft_in_place(
    model: nn.Module, step: GraftStep, example: Tensor
) -> tuple[GraftTargets, tuple[ModuleReplacement, ...]]:
    variant = get_variant(step.variant)
    materialize_activation_modules(model, example)
    targets = find_graft_targets(model, example, step.only, step.skip)
    replacements = variant.create_replacements(model, targets, step.reduction)
    if not replacements:
        scope = f" in {', '.join(step.only)}" if step.only else ""
        raise DynalensError(f"The model has no module{scope} that {variant.label} can replace.")
    originals = {path: model.get_submodule(path) for path in replacements}
    reference_parameter = get_reference_parameter(model)
    for path, replacement in replacements.items():
        replacement.to(reference_parameter).train(originals[path].training)
    # One module can be registered under several paths, and must be replaced under all of them.
    _replace_modules(model, {originals[path]: replacement for path, replacement in replacements.items()})
    if step.variant == "frn_tlu":
        add_learned_eps(model, example, replacements.values())
    return targets, tuple(
        ModuleReplacement(path, type(originals[path]).__name__, type(replacement).__name__)
        for path, replacement in replacements.items()
    )


def add_learned_eps(model: nn.Module, example: Tensor, root_modules: Iterable[nn.Module]) -> None:
    """Enable `learn_eps` in each FRN under `root_modules` whose input is 1×1, where FRN is nearly sign(x)."""
    candidates = {module for root_module in root_modules for module in root_module.modules()}
    paths: list[str] = []

    def record_path(call: InterceptedCall) -> Any:
        output = call.run()
        if output.shape[2:].numel() == 1:
            paths.append(call.path)
        return output

    intercept_calls(model, example, record_path, {torch.addcmul})  # FRN's last operation
    for module in map(model.get_submodule, paths):
        if isinstance(module, FilterResponseNorm) and module in candidates:
            module.set_learn_eps(True)


def _normalize_patterns(patterns: str | Iterable[str]) -> PathPatterns:
    return (patterns,) if isinstance(patterns, str) else tuple(patterns)


def _replace_modules(parent: nn.Module, replacement_by_module: dict[nn.Module, nn.Module]) -> None:
    for name, child in list_child_registrations(parent):
        setattr(parent, name, replacement_by_module.get(child, child))
        _replace_modules(getattr(parent, name), replacement_by_module)


def _has_equivalent_initialization(variant_name: str, targets: GraftTargets) -> bool:
    """Whether the variant's new layers initially compute the same functions as the layers they replace."""
    if variant_name == "sk":
        return True
    equivalent_kinds = VARIANTS[variant_name].equivalent_activations
    return bool(equivalent_kinds) and all(target.kind in equivalent_kinds for target in targets.activations)


@torch.no_grad()
def _matches_output(model: nn.Module, example: Tensor, expected: object) -> bool:
    """True also if `expected` is not a tensor, and so cannot be compared."""
    if not isinstance(expected, Tensor):
        return True
    max_abs_error = (create_eval_copy(model)(example) - expected).abs().max()
    return bool(max_abs_error <= OUTPUT_TOLERANCE * expected.abs().max())
