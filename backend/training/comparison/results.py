"""The schema of a comparison. Field names, or their aliases, are the keys of `details` in results.json."""

from statistics import fmean
from typing import Annotated, Any

from pydantic import Field

from dynalens.backend.intervals import AccuracyDifference
from dynalens.backend.models.profiling import Timing
from dynalens.backend.schema import FrozenSchema
from dynalens.backend.training.metrics import EpochMetrics


class VariantResult(FrozenSchema):
    name: str  # the requested variant, such as "base"
    variant: str  # the variant that the model has, such as "relu6"
    label: str
    graft: str = ""  # the graft report
    histories: tuple[tuple[EpochMetrics, ...], ...] = ()  # one for each seed
    failure: str = ""  # the error message, if training failed
    top1_by_seed: tuple[float, ...] = ()
    accuracy_difference: Annotated[AccuracyDifference | None, Field(alias="gain")] = None  # from the baseline
    params: int = 0
    macs: int = 0
    variation: float | None = None
    latency: Timing | None = None  # in PyTorch, at batch size 1
    onnx_bytes: int | None = None
    onnx_latency: Timing | None = None
    notes: tuple[str, ...] = ()

    @property
    def top1(self) -> float:
        return fmean(self.top1_by_seed)

    @property
    def has_curves(self) -> bool:
        return bool(self.histories and self.histories[0] and self.histories[0][-1].curves)

    def get_table_row(self) -> dict[str, Any]:
        """A row of table.csv, and of `table` in results.json. The keys and their order are public."""
        difference = self.accuracy_difference
        row = {
            "variant": self.name,
            "top1": self.top1,
            "gain": difference.mean if difference else None,
            "gain_low": difference.low if difference else None,
            "gain_high": difference.high if difference else None,
            "params": self.params,
            "macs": self.macs,
            "latency_ms": self.latency.median if self.latency else None,
            "onnx_latency_ms": self.onnx_latency.median if self.onnx_latency else None,
            "onnx_bytes": self.onnx_bytes,
            "variation": self.variation,
        }
        return {key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()}


class Comparison(FrozenSchema):
    source: str  # the dataset's name
    base: str  # the base model's title
    data: str  # a description of the splits
    method: str
    epochs: int
    scored_on: str
    validation_count: Annotated[int, Field(alias="held_out")]
    # The number of validation images behind the learning curves.
    validation_subset_size: Annotated[int, Field(alias="watched")]
    pretrained: bool
    device: str
    skipped: tuple[str, ...]
    results: Annotated[tuple[VariantResult, ...], Field(alias="outcomes")]

    @property
    def scored_results(self) -> list[VariantResult]:
        """The results of the variants that did not fail. The first is the baseline."""
        return [result for result in self.results if not result.failure]
