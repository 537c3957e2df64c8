"""Labels and series styles of the training methods and the evaluation sets."""

from dynalens.components.theme import GRAY, SECONDARY_PALETTE, SeriesStyle

METHOD_STYLES = {
    "plain": SeriesStyle("Plain", GRAY, "hexagon"),
    "ceda": SeriesStyle("CEDA", SECONDARY_PALETTE[1], "diamond"),
    "acet": SeriesStyle("ACET", SECONDARY_PALETTE[0], "square"),
}
EVALUATION_SET_TITLES = {
    "digits": "Test digits",
    "photos": "Other photos",
    "noise": "Noise",
    "adversarial": "Adversarial noise",
}
