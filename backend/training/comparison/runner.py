"""Trains several variants with one configuration, and measures the accuracy and cost of each."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dynalens.backend.device import describe_device
from dynalens.backend.errors import DynalensError
from dynalens.backend.intervals import compute_paired_difference
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.models.metadata import create_example_input
from dynalens.backend.models.onnx_export import (
    ONNX_MISSING_MESSAGE,
    create_onnx_runner,
    export_onnx,
    has_onnx,
)
from dynalens.backend.models.profiling import benchmark_interleaved, measure_latency
from dynalens.backend.training import distributed
from dynalens.backend.training.callbacks import EXPORTING_LABEL, TrainingCallback
from dynalens.backend.training.comparison.results import Comparison, VariantResult
from dynalens.backend.training.experiment import Experiment, RunResult
from dynalens.backend.training.loop import TrainingError
from dynalens.backend.training.training_state import TrainingStateCheckpoint

LATENCY_ROUND_COUNT = 15

type ResultFields = dict[str, dict[str, Any]]  # by variant name, the arguments of its `VariantResult`
type StateCheckpointFactory = Callable[[str, int], TrainingStateCheckpoint | None]  # takes variant and seed


def compare_variants(
    experiment: Experiment,
    variants: Sequence[str],
    seed_count: int,
    callback: TrainingCallback,
    create_state_checkpoint: StateCheckpointFactory = lambda variant, seed: None,
) -> tuple[Comparison, dict[str, RunResult]]:
    """Return the comparison, and each variant's first run, whose card lists the scores of all seeds.

    A variant that raises `TrainingError` gets no score. The error propagates only if all variants fail.
    """
    result_fields = _check_grafts(experiment, variants)
    first_runs: dict[str, RunResult] = {}
    is_correct: dict[str, torch.Tensor] = {}  # (seeds, validation images)
    first_seed = experiment.options.seed
    for name in variants:
        runs: list[RunResult] = []
        try:
            for seed in range(first_seed, first_seed + seed_count):
                run = experiment.run(name, seed, callback, create_state_checkpoint(name, seed))
                # Only the first seed's weights are retained.
                runs.append(run._replace(weights={}, model=runs[0].model) if runs else run)
        except TrainingError as error:
            result_fields[name]["failure"] = str(error)
            continue
        is_correct[name] = torch.stack([run.is_correct for run in runs])
        card = runs[0].card
        assert card.score is not None
        top1_by_seed = tuple(run.card.score.top1 for run in runs if run.card.score)
        score = card.score.model_copy(update={"top1_by_seed": top1_by_seed})
        first_runs[name] = runs[0]._replace(card=card.model_copy(update={"score": score}))
        notes = list(card.recipe.caveats)
        if score.note:
            notes.append(score.note)
        result_fields[name] |= {
            "params": card.params,
            "macs": card.macs,
            "variation": card.variation,
            "histories": [run.history for run in runs],
            "top1_by_seed": top1_by_seed,
            "notes": notes,
        }
    if not first_runs:
        raise TrainingError(result_fields[variants[0]]["failure"])

    baseline_name, *other_names = first_runs
    for name in other_names:
        result_fields[name]["accuracy_difference"] = compute_paired_difference(
            is_correct[name].numpy(), is_correct[baseline_name].numpy(), len(other_names)
        )
    if distributed.is_primary():
        _measure_costs(first_runs, result_fields, callback)
    card = first_runs[baseline_name].card
    assert card.score is not None
    comparison = Comparison(
        source=experiment.dataset_name,
        base=experiment.base.title,
        data=experiment.data.describe(),
        method=card.recipe.method,
        epochs=experiment.config.epochs,
        scored_on=card.score.dataset,
        validation_count=card.score.images,
        validation_subset_size=experiment.validation_subset_size,
        pretrained=not experiment.options.from_scratch,
        device=describe_device(experiment.device),
        skipped=experiment.data.skipped,
        results=tuple(VariantResult(**fields) for fields in result_fields.values()),
    )
    return comparison, first_runs


def _check_grafts(experiment: Experiment, variants: Sequence[str]) -> ResultFields:
    """Apply every graft before any training, so that an invalid one fails early."""
    result_fields: ResultFields = {}
    for name in variants:
        initialized = experiment.initialize_model(name, experiment.options.seed)
        label = VARIANTS[initialized.variant].label
        if any(fields["label"] == label for fields in result_fields.values()):
            raise DynalensError(f"variants={list(variants)} selects {label} twice; list each variant once.")
        result_fields[name] = {
            "name": name,
            "variant": initialized.variant,
            "label": label,
            "graft": str(initialized.report or ""),
        }
    return result_fields


def _measure_costs(
    runs: dict[str, RunResult], result_fields: ResultFields, callback: TrainingCallback
) -> None:
    """Add the ONNX size and both latencies to `result_fields`."""
    onnx_runners = {}
    if has_onnx():
        for name, run in callback.track_progress(list(runs.items()), EXPORTING_LABEL):
            try:
                onnx_data = export_onnx(run.model)
            except DynalensError as error:
                result_fields[name]["notes"].append(str(error))
            else:
                result_fields[name]["onnx_bytes"] = len(onnx_data)
                onnx_runners[name] = create_onnx_runner(onnx_data, create_example_input(run.model))
    else:
        result_fields[next(iter(runs))]["notes"].append(ONNX_MISSING_MESSAGE)
    for name, timing in benchmark_interleaved(onnx_runners, LATENCY_ROUND_COUNT).items():
        result_fields[name]["onnx_latency"] = timing
    models = {name: run.model for name, run in runs.items()}
    for name, timing in measure_latency(models, LATENCY_ROUND_COUNT).items():
        result_fields[name]["latency"] = timing
