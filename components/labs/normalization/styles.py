"""The chart height and series styles that the normalization lab's components share."""

from dynalens.components.theme import SECONDARY_PALETTE, SeriesStyle, get_variant_style

CHART_HEIGHT = 270
NORM_STYLES = {
    "batchnorm": get_variant_style("BatchNorm", "relu"),  # the bundled ReLU model uses BatchNorm
    "layernorm": SeriesStyle("LayerNorm", SECONDARY_PALETTE[0], "circle"),
    "instancenorm": SeriesStyle("InstanceNorm", SECONDARY_PALETTE[2], "x"),
    "groupnorm": get_variant_style("GroupNorm", "groupnorm")._replace(symbol="diamond"),
    "frn": get_variant_style("FRN", "frn_tlu"),
}
FRN_COLOR = NORM_STYLES["frn"].color
