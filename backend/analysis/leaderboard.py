"""Ranks models by the accuracy in their model cards, and pairs the results with the papers' claims."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from dynalens.backend.intervals import compute_accuracy_interval
from dynalens.backend.models.model_card import EvaluationResult, ModelCard
from dynalens.backend.models.profiling import Timing


class LeaderboardEntry(NamedTuple):
    name: str
    card: ModelCard
    score: EvaluationResult
    latency: Timing

    @property
    def top1(self) -> float:
        """The mean over seeds, which estimates a variant's accuracy better than the saved weights' score."""
        return fmean(self.score.top1_by_seed)

    @property
    def confidence_interval(self) -> tuple[float, float]:
        return compute_accuracy_interval(self.top1, self.score.images)


def build_leaderboards(
    cards: Mapping[str, ModelCard], latencies: Mapping[str, Timing]
) -> list[list[LeaderboardEntry]]:
    """Return one leaderboard per evaluation set, best first: scores on different sets are not comparable."""
    entries_by_dataset: dict[tuple[str, int], list[LeaderboardEntry]] = {}
    for name, card in cards.items():
        if score := card.score:
            entry = LeaderboardEntry(name, card, score, latencies[name])
            entries_by_dataset.setdefault((score.dataset, score.images), []).append(entry)
    return [sorted(entries, key=lambda entry: -entry.top1) for entries in entries_by_dataset.values()]


class PaperClaim(NamedTuple):
    variant: str
    setting: str
    result: str  # as the paper reports it
    arxiv_id: str


PAPER_CLAIMS = (
    PaperClaim("dyrelu_b", "MobileNetV2, ImageNet", "+4.2 over ReLU (72.0 → 76.2%)", "2003.10027"),
    PaperClaim("sk", "SKNet-50, ImageNet", "+1.4 over ResNeXt-50 (77.8 → 79.2%)", "1903.06586"),
    PaperClaim("frn_tlu", "ImageNet, large batches", "+0.7 to +1.0 over BatchNorm", "1911.09737"),
    PaperClaim("swish", "Mobile NASNet-A, ImageNet", "+0.9 over ReLU", "1710.05941"),
    PaperClaim("mish", "SE-Net-18, CIFAR-100", "+1.7 over ReLU", "1908.08681"),
)


class PaperComparison(NamedTuple):
    claim: PaperClaim
    entry: LeaderboardEntry
    baseline: LeaderboardEntry

    @property
    def accuracy_difference(self) -> float:
        return self.entry.top1 - self.baseline.top1


def compare_with_papers(leaderboard: Sequence[LeaderboardEntry]) -> list[PaperComparison]:
    """Pair each claim with its variant's entry. The result is empty without a ReLU or ReLU6 baseline."""
    entries_by_variant = {entry.card.variant: entry for entry in leaderboard}
    baseline = entries_by_variant.get("relu") or entries_by_variant.get("relu6")
    if baseline is None:
        return []
    return [
        PaperComparison(claim, entries_by_variant[claim.variant], baseline)
        for claim in PAPER_CLAIMS
        if claim.variant in entries_by_variant
    ]
