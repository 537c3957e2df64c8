"""The table that compares the FRN paper's claims with the precomputed runs."""

from html import escape

from dynalens.backend.labs.normalization.paper_claims import PAPER_CLAIMS, Conclusion
from dynalens.backend.labs.normalization.precomputed import LEARNING_RATE_MULTIPLIERS, NormalizationResults
from dynalens.components.html.tables import render_html_table

_CLAIM_TEXTS = {
    "frn_vs_batchnorm": "FRN+TLU beats BatchNorm at large batches, by 0.7 to 1.0",
    "frn_vs_groupnorm": "FRN+TLU beats GroupNorm at small batches, by over 1",
    "batchnorm_batch_size": "BatchNorm does better at large batches than at small ones",
    "frn_tlu_vs_relu": "FRN does better with TLU than with ReLU",
    "frn_tlu_vs_prelu": "FRN does better with TLU than with PReLU",
    "batchnorm_relu_vs_tlu": "BatchNorm does better with ReLU than with TLU, by 0.2",
    "warmup": "FRN+TLU does better with warm-up",
    "warmup_high_lr": f"The same, tried at {LEARNING_RATE_MULTIPLIERS[-1]} times the learning rate",
}
_CONCLUSION_LABELS: dict[Conclusion, str] = {
    "agrees": "Agrees",
    "contradicts": "Contradicts",
    "unclear": "Unclear",
}


def render_claim_table(results: NormalizationResults) -> str:
    rows = (
        (
            f'<span style="white-space: normal">{escape(_CLAIM_TEXTS[name])}</span>',
            f"{claim.compute_accuracy_difference(results):+.1f}",
            _CONCLUSION_LABELS[claim.determine_conclusion(results)],
        )
        for name, claim in PAPER_CLAIMS.items()
    )
    return render_html_table(["The paper, on ImageNet", "Our gap, in points", "Our runs"], rows)
