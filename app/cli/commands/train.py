"""`dynalens train`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dynalens.app.cli.output import check_writable
from dynalens.app.cli.training_flags import DataDirectoryArgument, TrainingFlags, add_training_flags

if TYPE_CHECKING:
    from dynalens.backend.data.datasets import DatasetSplits
    from dynalens.backend.models.model_card import ModelCard


@add_training_flags
def run_training(
    flags: TrainingFlags,
    data_directory: DataDirectoryArgument,
    variant: Annotated[
        str, typer.Option("--variant", help="Such as dyrelu_b, sk, frn_tlu or mish; base grafts nothing.")
    ],
    output_path: Annotated[
        Path | None, typer.Option("--out", help="The checkpoint; by default VARIANT.safetensors.")
    ] = None,
) -> None:
    """Train one variant on a directory of images. To resume an interrupted run, repeat the command."""
    output_path = output_path or Path(f"{variant}.safetensors")
    check_writable([output_path], force=flags.force)
    from dynalens.app.cli.training_setup import create_callback, open_experiment
    from dynalens.backend.models.checkpoint import save_checkpoint
    from dynalens.backend.training import distributed
    from dynalens.backend.training.training_state import TrainingStateCheckpoint

    callback = create_callback()
    state_path = output_path.with_name(f"{output_path.name}.resume")
    state_checkpoint = TrainingStateCheckpoint(state_path, flags.force)
    with open_experiment(data_directory, flags, [variant], callback, output_path.parent) as experiment:
        run = experiment.run(variant, flags.seed, callback, state_checkpoint)
    if not distributed.is_primary():
        return
    save_checkpoint(output_path, run.card, run.weights, force=flags.force)
    state_checkpoint.discard()
    _print_result(run.card, experiment.data, output_path, as_json=flags.as_json)


def _print_result(card: ModelCard, data: DatasetSplits, output_path: Path, *, as_json: bool) -> None:
    from dynalens.backend.intervals import compute_accuracy_interval

    score = card.score
    assert score is not None
    low, high = compute_accuracy_interval(score.top1, score.images)
    notes = [score.note] if score.note else []
    notes += card.recipe.caveats
    if as_json:
        output = {
            "top1": score.top1,
            "interval": [low, high],
            "images": score.images,
            "notes": notes,
            "classes": card.classes,
            "params": card.params,
            "macs": card.macs,
            "history": [
                {"epoch": summary.epoch, "loss": summary.loss, "top1": summary.top1}
                for summary in card.history
            ],
            "variation": card.variation,
            "split": data.split,
            "skipped": data.skipped,
        }
        print(json.dumps(output))
        return
    print(f"Top-1 {score.top1:.1f}% (95% interval {low:.1f}–{high:.1f}) on {score.images:,} {score.dataset}.")
    if card.variation is not None:
        print(f"Two photos' coefficients differ by a median of {card.variation:.3f}; 0 would be static.")
    print(*notes, f"Wrote {output_path}.", sep="\n")
