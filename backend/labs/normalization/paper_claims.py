"""Checks the claims of the FRN paper (Singh and Krishnan, arXiv 1911.09737) against the precomputed runs."""

from typing import Literal, NamedTuple

from dynalens.backend.labs.normalization.precomputed import (
    LEARNING_RATE_MULTIPLIERS,
    NormalizationResults,
    TrialConfig,
)

type Conclusion = Literal["agrees", "contradicts", "unclear"]


class PaperClaim(NamedTuple):
    """The claim that `better` reaches a higher accuracy than `worse`."""

    better: TrialConfig
    worse: TrialConfig

    def compute_accuracy_difference(self, results: NormalizationResults) -> float:
        return results[self.better].mean_top1 - results[self.worse].mean_top1

    def determine_conclusion(self, results: NormalizationResults) -> Conclusion:
        """Return "unclear" unless every seed of one configuration exceeds every seed of the other."""
        better_top1, worse_top1 = results[self.better].top1, results[self.worse].top1
        if min(better_top1) > max(worse_top1):
            return "agrees"
        if max(better_top1) < min(worse_top1):
            return "contradicts"
        return "unclear"


_BN_RELU = TrialConfig("BN", "ReLU")
_FRN_TLU = TrialConfig("FRN", "TLU")
_FRN_TLU_HIGH_LR = _FRN_TLU._replace(learning_rate_multiplier=LEARNING_RATE_MULTIPLIERS[-1])

PAPER_CLAIMS = {
    "frn_vs_batchnorm": PaperClaim(_FRN_TLU, _BN_RELU),
    "frn_vs_groupnorm": PaperClaim(_FRN_TLU._replace(batch_size=1), TrialConfig("GN", "ReLU", batch_size=1)),
    "batchnorm_batch_size": PaperClaim(_BN_RELU, _BN_RELU._replace(batch_size=1)),
    "frn_tlu_vs_relu": PaperClaim(_FRN_TLU, TrialConfig("FRN", "ReLU")),
    "frn_tlu_vs_prelu": PaperClaim(_FRN_TLU, TrialConfig("FRN", "PReLU")),
    "batchnorm_relu_vs_tlu": PaperClaim(_BN_RELU, TrialConfig("BN", "TLU")),
    "warmup": PaperClaim(_FRN_TLU, _FRN_TLU._replace(warmup=False)),
    "warmup_high_lr": PaperClaim(_FRN_TLU_HIGH_LR, _FRN_TLU_HIGH_LR._replace(warmup=False)),
}
