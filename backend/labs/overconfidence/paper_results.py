"""The results of Hein et al. (arXiv 1812.05720) for models trained on all of SVHN."""

from typing import NamedTuple

from dynalens.backend.labs.overconfidence.precomputed import OverconfidenceResults

# MMC, AUROC and FPR@95, by evaluation set and method. The paper's "photos" are CIFAR-10.
PAPER_METRICS: dict[str, dict[str, tuple[float, ...]]] = {
    "digits": {"plain": (0.980,), "ceda": (0.977,), "acet": (0.978,)},
    "photos": {"plain": (0.732, 0.938, 0.348), "ceda": (0.551, 0.960, 0.209), "acet": (0.435, 0.973, 0.140)},
    "noise": {"plain": (0.720, 0.943, 0.325), "ceda": (0.100, 1, 0), "acet": (0.100, 1, 0)},
    "adversarial": {"plain": (1, 0.004, 1), "ceda": (0.946, 0.062, 0.940), "acet": (0.101, 1, 0)},
}
PAPER_TEST_ERRORS = {"plain": 3.53, "ceda": 3.50, "acet": 3.52}  # in percent
# The evaluation set on which each method is claimed to reduce the mean confidence to about 1/10.
_CLAIMED_SETS = {"ceda": "noise", "acet": "adversarial"}


class ClaimComparison(NamedTuple):
    method: str
    set_name: str
    measured_confidence: float
    paper_confidence: float

    @property
    def is_reproduced(self) -> bool:
        return self.measured_confidence < 2 * self.paper_confidence


def compare_with_paper_claims(results: OverconfidenceResults) -> list[ClaimComparison]:
    return [
        ClaimComparison(
            method,
            set_name,
            measured_confidence=results.methods[method].confidences[set_name].mean,
            paper_confidence=PAPER_METRICS[set_name][method][0],
        )
        for method, set_name in _CLAIMED_SETS.items()
    ]
