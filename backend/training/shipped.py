"""Trains the bundled 20-class models from scratch. `make weights` runs this once for each variant."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dynalens.backend.data.sources import list_image_files
from dynalens.backend.device import resolve_device
from dynalens.backend.errors import DynalensError
from dynalens.backend.files import make_file_exists_error
from dynalens.backend.models.checkpoint import save_checkpoint
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.models.model_card import EvaluationResult, ModelCard
from dynalens.backend.training.base_model import DEFAULT_DROP_RATE
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.config import FROM_SCRATCH_CONFIG, scale_learning_rate
from dynalens.backend.training.experiment import RunResult
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.metrics import EpochMetrics
from dynalens.backend.training.options import TrainingOptions

DEFAULT_EPOCHS = 90
EVAL_INTERVAL = 5
DATASET_NAME = "Imagenette and Imagewoof"


class _PrintCallback(TrainingCallback):
    def on_epoch_end(self, metrics: EpochMetrics) -> None:
        print(f"epoch {metrics.epoch}, loss {metrics.loss:.3f}, top-1 {metrics.top1:.1f}%")


def main(
    data_directory: Annotated[
        Path, typer.Argument(metavar="PHOTOS", help="Has train/ and val/, each with one directory a class.")
    ],
    variant: Annotated[str, typer.Argument(metavar="VARIANT")],
    output_path: Annotated[
        Path, typer.Argument(metavar="OUT", help="The checkpoint. It is rewritten with each seed's score.")
    ],
    seed_count: Annotated[int, typer.Option("--seeds", min=1)] = 3,
    epochs: Annotated[int, typer.Option("--epochs", min=1)] = DEFAULT_EPOCHS,
    batch_size: Annotated[int, typer.Option("--batch", min=2)] = FROM_SCRATCH_CONFIG.batch_size,
    device_name: Annotated[str, typer.Option("--device")] = "auto",
    force: Annotated[bool, typer.Option("--force/--no-force")] = False,
) -> None:
    """Train one variant. The checkpoint has the first seed's weights, whichever seed scores best."""
    if output_path.exists() and not force:
        raise make_file_exists_error(output_path)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    learning_rate = scale_learning_rate(FROM_SCRATCH_CONFIG, batch_size)
    options = TrainingOptions(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate)
    callback = _PrintCallback()
    device = resolve_device(device_name)
    experiment = create_experiment(
        list_image_files(data_directory),
        DATASET_NAME,
        options,
        [variant],
        callback,
        device=device,
        spill_directory=output_path.parent,
    )
    for reason in experiment.data.skipped:
        print(f"Skipped: {reason}")

    top1_by_seed: list[float] = []
    for seed in range(seed_count):
        start_time = time.monotonic()
        eval_interval = EVAL_INTERVAL if seed == 0 else epochs  # only the saved run needs a learning curve
        run = replace(experiment, store_float16=True, eval_interval=eval_interval).run(
            variant, seed, callback
        )
        assert run.card.score is not None
        top1_by_seed.append(run.card.score.top1)
        if seed == 0:
            first_run = run
        card = _create_bundled_card(first_run, variant, top1_by_seed)
        save_checkpoint(output_path, card, first_run.weights, force=True)
        elapsed_seconds = time.monotonic() - start_time
        message = f"{variant}: seed {seed} scores {top1_by_seed[-1]}% after {elapsed_seconds:.0f} s"
        if run.card.variation is not None:
            message += f"; two photos' coefficients differ by {run.card.variation:.3f}"
        print(message)


def _create_bundled_card(run: RunResult, variant: str, top1_by_seed: list[float]) -> ModelCard:
    score = EvaluationResult(
        dataset=f"{DATASET_NAME} validation photos",
        images=len(run.is_correct),
        top1_by_seed=tuple(top1_by_seed),
    )
    method = f"{run.card.recipe.method} Dropout {DEFAULT_DROP_RATE}."
    recipe = run.card.recipe.model_copy(update={"method": method})
    return run.card.model_copy(update={"title": VARIANTS[variant].label, "recipe": recipe, "score": score})


if __name__ == "__main__":
    try:
        typer.run(main)
    except DynalensError as error:
        raise SystemExit(str(error)) from None
