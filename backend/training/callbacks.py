"""Hooks that report an experiment's progress."""

from collections.abc import Iterable, Sequence

from dynalens.backend.training.initialization import InitializedModel
from dynalens.backend.training.metrics import EpochMetrics

# Values of `track_progress`'s `label`.
READING_LABEL = "Reading photos"
FITTING_LABEL = "Fitting the head"
TRAINING_LABEL = "Training"
SCORING_LABEL = "Scoring"
EXPORTING_LABEL = "Exporting"


class TrainingCallback:
    """The base class, whose hooks do nothing."""

    def track_progress[T](self, items: Sequence[T], label: str) -> Iterable[T]:
        return items

    def on_run_start(self, variant: str, seed: int, initialized: InitializedModel) -> None: ...

    def on_resume(self, epoch: int) -> None: ...

    def on_epoch_end(self, metrics: EpochMetrics) -> None: ...
