"""The arXiv identifiers that the Normalisation lab cites, by link text."""

BATCH_NORM_PAPER = {"BatchNorm": "1502.03167"}
FRN_PAPER = {"FRN and TLU": "1911.09737"}
ALL_PAPERS = {
    **BATCH_NORM_PAPER,
    "LayerNorm": "1607.06450",
    "InstanceNorm": "1607.08022",
    "GroupNorm": "1803.08494",
    **FRN_PAPER,
}
