"""The training loop for image classifiers."""

from collections.abc import Callable, Collection

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.data.augmentation import RANDOM_VALUE_COUNT
from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.models.evaluation import compute_correctness
from dynalens.backend.progress import ProgressWrapper
from dynalens.backend.training import distributed
from dynalens.backend.training.batch_norm import (
    set_training_mode,
    standardize_hyper_functions,
    update_batch_norm_statistics,
)
from dynalens.backend.training.config import TrainingConfig
from dynalens.backend.training.loss_monitor import LossMonitor, LossSummary
from dynalens.backend.training.metrics import EpochMetrics, compute_dynamic_metrics
from dynalens.backend.training.train_step import OODSampler, Teacher, TrainStep
from dynalens.backend.training.training_state import TrainingStateCheckpoint

LOSS_CHECK_INTERVAL = 100  # steps; reading the loss synchronizes the GPU
STALL_CHECK_FRACTION = 2 / 3  # fraction of total steps after which a chance-level loss aborts the run
STALL_CHECK_STEP_RANGE = 200, 5000  # that step count is clipped to this range


class TrainingError(DynalensError):
    """The loss diverged, or stayed at chance level."""


def train_model(
    model: nn.Module,
    training_set: ImageDataset,
    validation_set: ImageDataset,
    config: TrainingConfig,
    *,
    seed: int,
    teacher: Teacher | None = None,
    ood_sampler: OODSampler | None = None,
    pretrained_parameters: Collection[Tensor] = (),
    freeze_batch_norm: bool = False,
    eval_interval: int = 1,
    state_checkpoint: TrainingStateCheckpoint | None = None,
    progress: ProgressWrapper = iter,
    on_epoch_end: Callable[[EpochMetrics], object] = lambda metrics: None,
    on_resume: Callable[[int], object] = lambda epoch: None,
) -> list[EpochMetrics]:
    """Train `model` in place, leave it in eval mode, and return the metrics of the evaluated epochs.

    Args:
        validation_set: Evaluated every `eval_interval` epochs and after the last; never used for model
            selection.
        seed: Determines batch order and augmentation, independently of the model.
        teacher: Its class probabilities replace the labels.
        ood_sampler: Adds out-of-distribution images to each batch, on which confidence is penalized.
        pretrained_parameters: Their learning rate is multiplied by `config.pretrained_lr_factor`.
        freeze_batch_norm: Keep the running statistics of pretrained BatchNorm layers.
        state_checkpoint: Saved after each epoch. If its file exists, training resumes from it.

    Raises:
        TrainingError: The loss diverged, or stayed at chance level.
    """
    batch_size = _resolve_batch_size(config.batch_size, len(training_set))
    steps_per_epoch = len(training_set) // batch_size  # a smaller last batch would trigger a recompilation
    total_steps = config.epochs * steps_per_epoch
    stall_check_step = np.clip(STALL_CHECK_FRACTION * total_steps, *STALL_CHECK_STEP_RANGE)
    local_shard = slice(distributed.get_rank(), None, distributed.get_world_size())
    frozen_norm_parameters = set(pretrained_parameters if freeze_batch_norm else ())

    with standardize_hyper_functions(model):
        train_step = TrainStep(model, config, total_steps, teacher, pretrained_parameters, ood_sampler)
        history = state_checkpoint.load(train_step) if state_checkpoint else []
        if train_step.completed_steps:
            on_resume(train_step.completed_steps // steps_per_epoch)
        for step in progress(range(train_step.completed_steps, total_steps)):
            epoch = step // steps_per_epoch + 1
            step_in_epoch = step % steps_per_epoch
            if step_in_epoch == 0:
                batch_indices, random_values = _sample_epoch(len(training_set), batch_size, seed, epoch)
                set_training_mode(model, frozen_norm_parameters)
                loss_monitor = LossMonitor()

            batch = training_set.select(batch_indices[step_in_epoch, local_shard])
            loss_monitor.record_step(
                *train_step(batch.gather_images(), batch.labels, random_values[step_in_epoch, local_shard])
            )
            if (step_in_epoch + 1) % LOSS_CHECK_INTERVAL == 0:
                _check_divergence(loss_monitor.compute_summary(), epoch)
            if step_in_epoch + 1 < steps_per_epoch:
                continue

            summary = loss_monitor.compute_summary()
            _check_divergence(summary, epoch)
            if epoch > 1 and train_step.completed_steps >= stall_check_step:
                _check_stall(summary, epoch)
            is_eval_epoch = epoch % eval_interval == 0 or epoch == config.epochs
            if is_eval_epoch:
                unaugmented_batches = (
                    preprocess_batch(model, training_set.select(indices).gather_images())
                    for indices in batch_indices[: config.batch_norm_batch_count]
                )
                update_batch_norm_statistics(model, unaugmented_batches, frozen_norm_parameters)
                history.append(_evaluate_epoch(model, validation_set, epoch, summary.loss))
            if state_checkpoint:
                state_checkpoint.save(train_step, history)
            if is_eval_epoch:
                on_epoch_end(history[-1])
    model.eval()
    return history


def _resolve_batch_size(requested_size: int, image_count: int) -> int:
    """Limit `requested_size` to `image_count`, and round it down to a multiple of the world size."""
    world_size = distributed.get_world_size()
    batch_size = min(requested_size, image_count) // world_size * world_size
    if batch_size == 0 or batch_size < min(2 * world_size, requested_size):
        raise DynalensError(
            f"batch_size={requested_size} with {image_count} training images is too small for "
            f"world_size={world_size}: each process needs at least 2 images of a batch."
        )
    return batch_size


def _sample_epoch(image_count: int, batch_size: int, seed: int, epoch: int) -> tuple[Tensor, Tensor]:
    """Seed dropout, and return the image indices (steps, batch_size) and their augmentation's random values.

    The seeds derive from `seed` and `epoch`, so a resumed run equals an uninterrupted one.
    """
    batch_seed, dropout_seed = np.random.SeedSequence([seed, epoch]).generate_state(2).tolist()
    torch.manual_seed(dropout_seed + distributed.get_rank())
    generator = torch.Generator().manual_seed(batch_seed)
    step_count = image_count // batch_size
    indices = torch.randperm(image_count, generator=generator)[: step_count * batch_size]
    random_values = torch.rand(step_count, batch_size, RANDOM_VALUE_COUNT, generator=generator)
    return indices.view(step_count, batch_size), random_values


def _evaluate_epoch(model: nn.Module, validation_set: ImageDataset, epoch: int, loss: float) -> EpochMetrics:
    # `loss` was computed before the last optimizer step, which may have made the weights non-finite.
    with torch.no_grad():
        logits = model(preprocess_batch(model, validation_set.subsample(2).gather_images()))
    if not logits.isfinite().all():
        raise _make_divergence_error(epoch)
    top1 = 100 * int(compute_correctness(model, validation_set).sum()) / len(validation_set)
    return EpochMetrics(epoch=epoch, loss=loss, top1=top1, **compute_dynamic_metrics(model, validation_set))


def _check_divergence(summary: LossSummary, epoch: int) -> None:
    if summary.has_diverged:
        raise _make_divergence_error(epoch)


def _make_divergence_error(epoch: int) -> TrainingError:
    return TrainingError(f"Training diverged in epoch {epoch}; try a lower learning rate.")


def _check_stall(summary: LossSummary, epoch: int) -> None:
    if summary.is_at_chance:
        raise TrainingError(
            f"Training is still at chance after {epoch} epochs: the loss is {summary.loss:.2f}, and chance "
            f"level is {summary.chance_loss:.2f}. Check the labels, or try more epochs or another "
            "learning rate."
        )
