"""The hash that identifies a training run in its `.resume` file."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from safetensors.torch import save
from torch import Tensor

from dynalens.backend.models.checkpoint import clone_state_dict
from dynalens.backend.models.model_card import GraftStep
from dynalens.backend.training import distributed
from dynalens.backend.training.config import TrainingConfig


def describe_run(
    config: TrainingConfig, grafts: Sequence[GraftStep], *, freeze_base: bool, data_digest: str, seed: int
) -> str:
    """This text is a stored format: any change to its spelling makes interrupted runs unresumable."""
    augmentation = config.augmentation
    graft_texts = [
        f"GraftStep(variant={step.variant!r}, only={step.only}, skip={step.skip}, reduction={step.reduction})"
        for step in grafts
    ]
    graft_tuple = f"({graft_texts[0]},)" if len(grafts) == 1 else f"({', '.join(graft_texts)})"
    return (
        f"(Settings(epochs={config.epochs}, batch={config.batch_size}, rate={config.learning_rate}, "
        f"decay={config.weight_decay}, augmentation=Augmentation(side={augmentation.crop_size}, "
        f"least_area={augmentation.min_crop_area}, jitter={augmentation.jitter}, flip={augmentation.flip}), "
        f"warm_up={config.warmup_fraction}, beta2={config.beta2}, "
        f"max_gradient_norm={config.max_gradient_norm}, label_smoothing={config.label_smoothing}, "
        f"expand_rate={config.expand_lr_factor}, trained_rate={config.pretrained_lr_factor}, "
        f"statistics_batches={config.batch_norm_batch_count}, mixed_precision={config.mixed_precision}), "
        f"{freeze_base}, {graft_tuple}, {data_digest!r}, {seed}, {distributed.get_world_size()})"
    )


def compute_fingerprint(description: str, state_dicts: Iterable[Mapping[str, Tensor]]) -> str:
    digest = hashlib.sha256(description.encode())
    for state_dict in state_dicts:
        digest.update(save(clone_state_dict(state_dict)))
    return digest.hexdigest()
