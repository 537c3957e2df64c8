"""A dataset, a base model and a configuration, with which any variant is trained and evaluated."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dynalens.backend.data.datasets import DatasetSplits
from dynalens.backend.device import disable_tf32, is_out_of_memory
from dynalens.backend.errors import DynalensError
from dynalens.backend.intervals import compute_accuracy_interval
from dynalens.backend.models.batching import preprocess_batch
from dynalens.backend.models.checkpoint import clone_state_dict, match_learned_eps, restore_model
from dynalens.backend.models.evaluation import compute_correctness
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.models.metadata import ModelMetadata
from dynalens.backend.models.model_card import EpochSummary, EvaluationResult, ModelCard, TrainingRecipe
from dynalens.backend.models.profiling import count_macs, count_parameters
from dynalens.backend.training.base_model import BaseModelSpec
from dynalens.backend.training.batch_norm import update_batch_norm_statistics
from dynalens.backend.training.callbacks import FITTING_LABEL, SCORING_LABEL, TRAINING_LABEL, TrainingCallback
from dynalens.backend.training.config import TrainingConfig, describe_config
from dynalens.backend.training.distillation import TeacherEnsemble
from dynalens.backend.training.fingerprint import compute_fingerprint, describe_run
from dynalens.backend.training.initialization import InitializedModel, initialize_model
from dynalens.backend.training.linear_probe import ClassifierWeights, fit_linear_probe, set_classifier
from dynalens.backend.training.loop import TrainingError, train_model
from dynalens.backend.training.metrics import EpochMetrics
from dynalens.backend.training.options import TrainingOptions
from dynalens.backend.training.training_state import TrainingStateCheckpoint

# Each epoch is evaluated on a subset of the validation set. The final score uses the full set.
MIN_VALIDATION_SUBSET_SIZE = 64
VALIDATION_SUBSET_FRACTION = 0.25  # of the training set's size
STATIC_VARIATION_THRESHOLD = 0.005  # a lower `EpochMetrics.variation` adds a caveat to the card


class RunResult(NamedTuple):
    card: ModelCard
    weights: dict[str, Tensor]
    model: nn.Module  # restored from `card` and `weights`
    is_correct: Tensor  # for each validation image
    history: list[EpochMetrics]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    options: TrainingOptions
    base: BaseModelSpec
    data: DatasetSplits
    dataset_name: str
    metadata: ModelMetadata
    config: TrainingConfig
    device: torch.device
    teacher: TeacherEnsemble | None
    has_teacher_labels: bool  # the validation labels are the teacher's predictions
    head: ClassifierWeights | None  # every run's initial classifier; None for a random one
    is_input_resized: bool  # the input size differs from the one behind the base's BatchNorm statistics
    eval_interval: int = 1
    store_float16: bool = False  # applies to matrices and kernels only

    @property
    def validation_subset_size(self) -> int:
        proportional_size = int(VALIDATION_SUBSET_FRACTION * len(self.data.training))
        return min(len(self.data.validation), max(MIN_VALIDATION_SUBSET_SIZE, proportional_size))

    def initialize_model(self, variant: str, seed: int) -> InitializedModel:
        return initialize_model(self.base, self.options, variant, self.metadata, self.head, seed)

    def run(
        self,
        variant: str,
        seed: int,
        callback: TrainingCallback,
        state_checkpoint: TrainingStateCheckpoint | None = None,
    ) -> RunResult:
        """Train and evaluate `variant`. With `state_checkpoint`, an interrupted run is resumed."""
        initialized = self.initialize_model(variant, seed)
        callback.on_run_start(variant, seed, initialized)
        if state_checkpoint:
            self._bind_state_checkpoint(state_checkpoint, initialized, seed)
        try:
            with disable_tf32() if self.config.mixed_precision is False else nullcontext():
                history = self._train_model(initialized, seed, callback, state_checkpoint)
        except TrainingError:
            if state_checkpoint:
                state_checkpoint.discard()  # a resumed run would fail again
            raise
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            # Retrying with a smaller batch size would change the result.
            raise DynalensError(
                f"Device {self.device} ran out of memory training {variant} at batch size "
                f"{self.config.batch_size}; lower --batch or --size."
            ) from None

        weights = {
            name: tensor.half() if self.store_float16 and tensor.dim() > 1 else tensor
            for name, tensor in clone_state_dict(initialized.model.state_dict()).items()
        }
        card = self._create_card(initialized, history)
        # The score is measured on the model that loading the checkpoint gives.
        factory = self.base.base_model_factory
        restored_model = restore_model(card, weights, factory() if factory else None).to(self.device)
        progress = partial(callback.track_progress, label=SCORING_LABEL)
        is_correct = compute_correctness(restored_model, self.data.validation, progress)
        card = card.model_copy(update={"score": self._compute_score(is_correct)})
        return RunResult(card, weights, restored_model, is_correct, history)

    def _has_unchanged_features(self, initialized: InitializedModel) -> bool:
        """Whether the base's layers receive the input distribution on which they were pretrained."""
        if self.is_input_resized:
            return False
        return initialized.report is None or not initialized.report.needs_training

    def _recalibrate_model(self, model: nn.Module, callback: TrainingCallback) -> None:
        """Re-estimate the BatchNorm statistics and refit the head, which changed features invalidate."""
        training_set = self.data.training
        batch_size = self.config.batch_size
        indices = torch.randperm(len(training_set), generator=torch.Generator().manual_seed(0))
        batches = training_set.select(indices).split_batches(batch_size)[: self.config.batch_norm_batch_count]
        update_batch_norm_statistics(
            model,
            (preprocess_batch(model, batch.gather_images()) for batch in batches if len(batch) == batch_size),
        )
        class_count = len(self.data.classes)
        progress = partial(callback.track_progress, label=FITTING_LABEL)
        set_classifier(model, class_count, fit_linear_probe(model, training_set, class_count, progress))

    def _train_model(
        self,
        initialized: InitializedModel,
        seed: int,
        callback: TrainingCallback,
        state_checkpoint: TrainingStateCheckpoint | None,
    ) -> list[EpochMetrics]:
        model = initialized.model.to(self.device)
        has_unchanged_features = self._has_unchanged_features(initialized)
        if self.head and not has_unchanged_features and not self.teacher:
            self._recalibrate_model(model, callback)
        return train_model(
            model,
            self.data.training,
            self.data.validation.subsample(self.validation_subset_size),
            self.config,
            seed=seed,
            teacher=self.teacher,
            pretrained_parameters=initialized.pretrained_parameters,
            freeze_batch_norm=has_unchanged_features,
            eval_interval=self.eval_interval,
            state_checkpoint=state_checkpoint,
            progress=partial(callback.track_progress, label=TRAINING_LABEL),
            on_epoch_end=callback.on_epoch_end,
            on_resume=callback.on_resume,
        )

    def _bind_state_checkpoint(
        self, state_checkpoint: TrainingStateCheckpoint, initialized: InitializedModel, seed: int
    ) -> None:
        """The fingerprint hashes the base, since `initialized`'s fitted head depends on the thread count."""
        description = describe_run(
            self.config,
            initialized.grafts,
            freeze_base=self.options.freeze_base,
            data_digest=self.data.digest,
            seed=seed,
        )
        teacher_weights = [model.state_dict() for model in self.teacher.models] if self.teacher else []

        def is_legacy_fingerprint(saved_fingerprint: str) -> bool:
            """Earlier releases hashed `initialized.model`, and their FRN grafts had no learned ε."""
            weights = initialized.model.state_dict()
            fixed_eps_weights = {key: value for key, value in weights.items() if "learned_eps" not in key}
            return any(
                saved_fingerprint == compute_fingerprint(description, [candidate, *teacher_weights])
                for candidate in (fixed_eps_weights, weights)
            )

        torch.manual_seed(seed)
        fingerprint = compute_fingerprint(
            description, [self.base.create_model().state_dict(), *teacher_weights]
        )
        state_checkpoint.bind_run(fingerprint, is_legacy_fingerprint)
        if saved_keys := state_checkpoint.read_model_keys():
            match_learned_eps(initialized.model, saved_keys)

    def _create_card(self, initialized: InitializedModel, history: list[EpochMetrics]) -> ModelCard:
        """The card has no score yet."""
        variation = history[-1].variation
        caveats = list(initialized.caveats)
        if variation is not None and variation < STATIC_VARIATION_THRESHOLD:
            caveats.append("Its dynamic layers hardly vary between photos.")
        if history[-1].explosion:
            caveats.append(history[-1].explosion)
        return ModelCard(
            title=f"{VARIANTS[initialized.variant].label} on {self.dataset_name}",
            architecture=self.base.architecture,
            variant=initialized.variant,
            grafts=initialized.grafts,
            classes=self.metadata.classes,
            preprocessing=self.metadata.preprocessing,
            params=count_parameters(initialized.model),
            macs=max(count_macs(initialized.model), 1),
            recipe=TrainingRecipe(
                data=f"{len(self.data.training):,} photos of {self.dataset_name}",
                method=self._describe_method(),
                start="scratch" if self.options.from_scratch else "pretrained",
                epochs=self.config.epochs,
                caveats=tuple(caveats),
            ),
            history=tuple(
                EpochSummary(epoch=metrics.epoch, loss=metrics.loss, top1=metrics.top1) for metrics in history
            ),
            variation=variation,
        )

    def _describe_method(self) -> str:
        method = "From scratch" if self.options.from_scratch else f"From {self.base.title}"
        if self.options.freeze_base:
            method += ", the graft alone"
        if self.teacher:
            method += ", by distillation"
        return f"{method}. {describe_config(self.config)}"

    def _compute_score(self, is_correct: Tensor) -> EvaluationResult:
        image_count = len(is_correct)
        top1 = 100 * int(is_correct.sum()) / image_count
        top1_lower_bound, _ = compute_accuracy_interval(top1, image_count)
        majority_top1 = 100 * int(self.data.validation.labels.bincount().max()) / image_count
        notes = []
        if top1_lower_bound <= majority_top1:
            notes.append(
                f"This is not clearly better than always naming the commonest class ({majority_top1:.1f}%)."
            )
        if self.data.duplicate_count:
            notes.append(
                f"{self.data.duplicate_count:,} validation photos are also in the training set, which "
                "inflates the score."
            )
        # The leaderboard groups checkpoints by this text, so it must match that of earlier releases.
        dataset_description = f"held-out photos of {self.dataset_name}"
        if self.has_teacher_labels:
            dataset_description += ", as the teacher labels them"
        return EvaluationResult(
            dataset=dataset_description,
            images=image_count,
            top1_by_seed=(round(top1, 2),),
            note=" ".join(notes),
        )
