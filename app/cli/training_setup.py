"""The experiment and the progress output of `dynalens train` and `dynalens compare`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dynalens.app.cli.output import print_skipped, print_stderr, track_progress
from dynalens.app.cli.training_flags import TrainingFlags
from dynalens.backend.data.directory_layout import describe_empty_directories
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.device import describe_device
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.training import distributed
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.experiment import Experiment
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.initialization import InitializedModel
from dynalens.backend.training.metrics import EpochMetrics


class _ConsoleCallback(TrainingCallback):
    def track_progress[T](self, items: Sequence[T], label: str) -> Iterable[T]:
        return track_progress(items, label)

    def on_run_start(self, variant: str, seed: int, initialized: InitializedModel) -> None:
        description = initialized.report or f"{VARIANTS[initialized.variant].label}: the base, with no graft."
        print_stderr(f"Seed {seed}. {description}")

    def on_resume(self, epoch: int) -> None:
        print_stderr(f"Resuming after epoch {epoch}, where an earlier run stopped.")

    def on_epoch_end(self, metrics: EpochMetrics) -> None:
        print_stderr(f"Epoch {metrics.epoch}: loss {metrics.loss:.3f}, top-1 {metrics.top1:.1f}%")


def create_callback() -> TrainingCallback:
    return _ConsoleCallback() if distributed.is_primary() else TrainingCallback()


@contextmanager
def open_experiment(
    data_directory: Path,
    flags: TrainingFlags,
    variants: Sequence[str],
    callback: TrainingCallback,
    spill_directory: Path,
) -> Iterator[Experiment]:
    """Create the experiment. Under `torchrun`, the process group exists until the context exits."""
    options = flags.create_options()
    image_files = list_image_files(data_directory)
    with distributed.init_process_group(flags.device_name) as device:
        experiment = create_experiment(
            image_files,
            data_directory.resolve().name,
            options,
            variants,
            callback,
            device=device,
            spill_directory=spill_directory,
            skipped=describe_empty_directories(data_directory),
        )
        if distributed.is_primary():
            print_skipped(experiment.data.skipped)
            print_stderr(
                f"{experiment.data.describe()} Training for {experiment.config.epochs} epochs on the "
                f"{describe_device(device)}; each is scored on {experiment.validation_subset_size:,} photos."
            )
        yield experiment
