"""Saves and loads checkpoints: safetensors files with a `ModelCard` in their metadata."""

import copy
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor, nn

from dynalens.backend.errors import DynalensError
from dynalens.backend.files import write_atomically
from dynalens.backend.layers.frn import FilterResponseNorm
from dynalens.backend.models.architectures import build_architecture
from dynalens.backend.models.classifier import resize_classifier
from dynalens.backend.models.graft.replace import graft_in_place
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata, create_example_input
from dynalens.backend.models.model_card import (
    CUSTOM_ARCHITECTURE,
    FORMAT_VERSION,
    METADATA_KEY,
    ModelCard,
    read_card,
)
from dynalens.backend.models.size_limit import MAX_PARAMETERS, check_parameter_count


def build_model(card: ModelCard, base: nn.Module | None = None) -> nn.Module:
    """Build `card.architecture` and apply `card.grafts`, without loading the checkpoint's weights.

    A custom architecture is copied from `base`, so that a checkpoint can never specify code to execute.
    """
    metadata = ModelMetadata(card.preprocessing, card.classes)
    if card.architecture != CUSTOM_ARCHITECTURE:
        model = build_architecture(card.architecture, len(card.classes), pretrained=card.pretrained_base)
        attach_model_metadata(model, metadata)
    elif base is None:
        raise DynalensError(
            f"This checkpoint has architecture={CUSTOM_ARCHITECTURE!r}, so it requires the code that builds "
            "its model: pass package.module:factory@FILE on the command line."
        )
    else:
        model = copy.deepcopy(base).cpu().eval()
        attach_model_metadata(model, metadata)
        resize_classifier(model, len(card.classes))
    for step in card.grafts:
        graft_in_place(model, step, create_example_input(model))
    return model.eval()


def _make_mismatch_error(card: ModelCard) -> DynalensError:
    return DynalensError(
        "The checkpoint's weights do not fit the model that its metadata describes "
        f"(architecture={card.architecture!r})."
    )


def _check_model_size(card: ModelCard, state_dict: Mapping[str, Tensor]) -> None:
    """Reject a small file that describes a huge model. There is no limit if the file has the weights."""
    # Doubled, because grafts and a new classifier replace some of the architecture's weights.
    supported_count = 2 * sum(tensor.numel() for tensor in state_dict.values())
    max_parameters = max(MAX_PARAMETERS, supported_count)
    parameter_count = check_parameter_count(
        f"The checkpoint's {card.architecture}", card.architecture, len(card.classes), max_parameters
    )
    if parameter_count > supported_count and not card.pretrained_base:
        raise _make_mismatch_error(card)


@contextmanager
def _translate_build_errors(card: ModelCard) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise DynalensError(
            "The model that the checkpoint's metadata describes cannot be built "
            f"(architecture={card.architecture!r})."
        ) from error


def match_learned_eps(model: nn.Module, state_dict_keys: Container[str]) -> None:
    """Give each FRN layer a `learned_eps` parameter if and only if `state_dict_keys` has its key.

    The state dict may come from another input size, or have no learned ε at all.
    """
    for path, module in model.named_modules():
        if isinstance(module, FilterResponseNorm):
            module.set_learn_eps(f"{path}.learned_eps" in state_dict_keys)


def restore_model(
    card: ModelCard, state_dict: Mapping[str, Tensor], base: nn.Module | None = None
) -> nn.Module:
    with _translate_build_errors(card):
        model = build_model(card, base)
    match_learned_eps(model, state_dict)
    try:
        incompatible_keys = model.load_state_dict(state_dict, strict=not card.pretrained_base)
    except RuntimeError as error:
        raise _make_mismatch_error(card) from error
    if incompatible_keys.unexpected_keys:
        raise _make_mismatch_error(card)
    return model


def load_checkpoint(path: Path, base: nn.Module | None = None) -> nn.Module:
    card = read_card(path)
    state_dict = load_file(path)
    if card.architecture != CUSTOM_ARCHITECTURE:
        with _translate_build_errors(card):
            _check_model_size(card, state_dict)
    return restore_model(card, state_dict, base)


def clone_state_dict(state_dict: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return contiguous CPU copies that share no storage, as safetensors requires."""
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state_dict.items()}


def serialize_checkpoint(card: ModelCard, state_dict: Mapping[str, Tensor]) -> bytes:
    updated_card = card.model_copy(update={"format_version": FORMAT_VERSION})
    return save(clone_state_dict(state_dict), {METADATA_KEY: updated_card.model_dump_json()})


def save_checkpoint(
    path: Path, card: ModelCard, state_dict: Mapping[str, Tensor], *, force: bool = False
) -> None:
    write_atomically(path, serialize_checkpoint(card, state_dict), force=force)
