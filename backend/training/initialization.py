"""Builds the model of one training run: the base, with its head replaced and its variant grafted."""

from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.layers.frn import TLU
from dynalens.backend.layers.selective_kernel import SelectiveKernel
from dynalens.backend.models.classifier import find_classifier_path
from dynalens.backend.models.graft.fx_rewrite import list_activation_calls
from dynalens.backend.models.graft.replace import add_learned_eps, graft_with_report
from dynalens.backend.models.graft.report import GraftReport
from dynalens.backend.models.graft.variants import RECTIFIERS, VARIANTS
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata, create_example_input
from dynalens.backend.models.model_card import GraftStep
from dynalens.backend.training.base_model import BaseModelSpec
from dynalens.backend.training.linear_probe import ClassifierWeights, set_classifier
from dynalens.backend.training.options import TrainingOptions

BASE_VARIANT = "base"  # the variant that grafts nothing
LINEAR_INIT_CAVEAT = "It alone starts nearly linear, with τ = −1 and with its classifier at zero."


class InitializedModel(NamedTuple):
    model: nn.Module
    variant: str
    grafts: tuple[GraftStep, ...]
    report: GraftReport | None  # None if nothing was grafted
    pretrained_parameters: set[Tensor]
    caveats: tuple[str, ...]


def initialize_model(
    base: BaseModelSpec,
    options: TrainingOptions,
    variant: str,
    metadata: ModelMetadata,
    head: ClassifierWeights | None,
    seed: int,
) -> InitializedModel:
    """For one `seed`, all variants get the same weights in the layers that they have in common."""
    torch.manual_seed(seed)
    model = base.create_model().requires_grad_(True)
    attach_model_metadata(model, metadata)
    set_classifier(model, len(metadata.classes), head)
    base_parameter_names = {name for name, _ in model.named_parameters()}
    if any(step.variant == "frn_tlu" for step in base.grafts):  # perhaps grafted at a larger input size
        add_learned_eps(model, create_example_input(model), [model])

    base_variant = base.variant or _find_most_common_activation(model)
    grafts = base.grafts
    report = None
    # Replacing ReLU6 with ReLU would handicap the baseline, since DY-ReLU and SK retain the upper bound.
    if variant in (BASE_VARIANT, base.variant) or (variant == "relu" and base_variant in RECTIFIERS):
        actual_variant = base_variant
    else:
        actual_variant = variant
        skip_patterns = options.skip
        if base.is_default_architecture and variant.startswith("dyrelu"):
            skip_patterns += ("bn2.act",)  # the activation before the classifier stays ReLU
        step = GraftStep(variant=variant, only=options.only, skip=skip_patterns, reduction=options.reduction)
        model, report = graft_with_report(model, step)
        grafts = (*grafts, step)

    grafted_prefixes = tuple(f"{change.path}." for change in report.changes) if report else ()
    base_parameters = {
        parameter
        for name, parameter in model.named_parameters()
        if name in base_parameter_names and not name.startswith(grafted_prefixes)
    }
    if options.freeze_base:
        is_head_frozen = bool(options.teachers) and head is not None
        _freeze_base(model, base_parameters, include_head=is_head_frozen)
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise DynalensError(f"Variant {variant} adds no parameters, so --graft-alone has none to train.")

    caveats: tuple[str, ...] = ()
    if base.is_default_architecture:
        _zero_init_residual(model)
        if variant == "frn_tlu":
            _init_nearly_linear(model)
            caveats = (LINEAR_INIT_CAVEAT,)
    pretrained_parameters: set[Tensor] = set()
    if not options.from_scratch:
        pretrained_parameters = {*base_parameters, *_list_sk_branch_parameters(model)}
    return InitializedModel(model, actual_variant, grafts, report, pretrained_parameters, caveats)


def _find_most_common_activation(model: nn.Module) -> str:
    kind_counts = Counter(call.kind for call in list_activation_calls(model, create_example_input(model)))
    return next((kind for kind, _ in kind_counts.most_common() if kind in VARIANTS), "none")


def _list_sk_branch_parameters(model: nn.Module) -> list[nn.Parameter]:
    """A Selective Kernel graft copies these from the pretrained layers that it replaces."""
    return [
        parameter
        for module in model.modules()
        if isinstance(module, SelectiveKernel)
        for parameter in (*module.convs.parameters(), *module.norms.parameters())
    ]


def _freeze_base(model: nn.Module, base_parameters: set[nn.Parameter], *, include_head: bool) -> None:
    if not include_head:
        head = model.get_submodule(find_classifier_path(model))
        base_parameters = base_parameters.difference(head.parameters())
    for parameter in base_parameters:
        parameter.requires_grad_(False)


@torch.no_grad()
def _init_nearly_linear(model: Any) -> None:
    """With timm's default initialization, FRN+TLU stays at chance accuracy."""
    model.classifier.weight.zero_()
    for module in model.modules():
        if isinstance(module, TLU) and module is not model.bn2.act:
            module.tau.fill_(-1)


def _zero_init_residual(model: Any) -> None:
    """Each residual block starts as the identity, so that the loss leaves chance level much sooner."""
    for block in model.modules():
        if getattr(block, "has_skip", False):
            nn.init.zeros_(getattr(block.bn3, "norm", block.bn3).weight)
