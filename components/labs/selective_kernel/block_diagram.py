"""Diagrams of five convolutional blocks.

`st.html` strips inline SVG, so each diagram is an <img>, which cannot inherit the page's colors.
Dark text on light boxes and gray edges are legible in both themes.
"""

from typing import NamedTuple

from dynalens.components.html.elements import encode_svg_uri
from dynalens.components.theme import GRAY

DIAGRAM_WIDTH = 200
ROW_COUNT = 8
ROW_HEIGHT = 44
COLUMN_WIDTH = 66
NODE_HEIGHT = 26
CONVOLUTION_FILL = "#BBDCF5"
STATIC_FILL = "#DDE0E5"
GATE_FILL = "#FAD0A8"
LEGEND_LABELS = {
    CONVOLUTION_FILL: "Convolution",
    STATIC_FILL: "Fixed step",
    GATE_FILL: "Weights that the photo sets",
}


class Node(NamedTuple):
    label: str
    column: int  # -1, 0 or 1
    row: int
    input_indices: tuple[int, ...] = ()  # into `Block.nodes`
    fill: str = CONVOLUTION_FILL

    @property
    def center(self) -> tuple[int, int]:
        return DIAGRAM_WIDTH // 2 + COLUMN_WIDTH * self.column, ROW_HEIGHT * self.row + NODE_HEIGHT // 2 + 1

    @property
    def half_width(self) -> int:
        return 36 if len(self.label) > 7 else 30


class Block(NamedTuple):
    name: str
    summary: str
    nodes: tuple[Node, ...]


def _create_block(name: str, summary: str, *nodes: Node) -> Block:
    """Add an input node at index 0, and an output node after the last of `nodes`."""
    input_node = Node("in", 0, 0, (), STATIC_FILL)
    output_node = Node("out", 0, ROW_COUNT - 1, (len(nodes),), STATIC_FILL)
    return Block(name, summary, (input_node, *nodes, output_node))


BLOCKS = (
    _create_block(
        "Plain",
        "One path and one kernel size.",
        Node("1×1", 0, 1, (0,)),
        Node("3×3", 0, 2, (1,)),
        Node("1×1", 0, 6, (2,)),
    ),
    _create_block(
        "Inception-style",
        "Several kernel sizes, joined the same way for every photo.",
        Node("1×1", -1, 1, (0,)),
        Node("1×1", 0, 1, (0,)),
        Node("1×1", 1, 1, (0,)),
        Node("3×3", 0, 2, (2,)),
        Node("5×5", 1, 2, (3,)),
        Node("join", 0, 5, (1, 4, 5), STATIC_FILL),
    ),
    _create_block(
        "ResNeXt",
        "32 paths of one kernel size, each on its own group of channels.",
        Node("1×1", 0, 1, (0,)),
        Node("3×3", -1, 2, (1,)),
        Node("· · ·", 0, 2, (1,)),
        Node("3×3", 1, 2, (1,)),
        Node("join", 0, 5, (2, 3, 4), STATIC_FILL),
        Node("1×1", 0, 6, (5,)),
    ),
    _create_block(
        "Squeeze-and-excitation",
        "One kernel size. The photo sets how loud each channel is.",
        Node("1×1", 0, 1, (0,)),
        Node("3×3", 0, 2, (1,)),
        Node("1×1", 0, 3, (2,)),
        Node("pool", 1, 4, (3,), STATIC_FILL),
        Node("sigmoid", 1, 5, (4,), GATE_FILL),
        Node("scale", 0, 6, (3, 5), GATE_FILL),
    ),
    _create_block(
        "Selective Kernel",
        "Several kernel sizes. The photo sets each channel's mix of them.",
        Node("1×1", 0, 1, (0,)),
        Node("3×3", -1, 2, (1,)),
        Node("5×5", 1, 2, (1,)),
        Node("add, pool", 0, 3, (2, 3), STATIC_FILL),
        Node("softmax", 0, 4, (4,), GATE_FILL),
        Node("mix", 0, 5, (2, 3, 5), GATE_FILL),
        Node("1×1", 0, 6, (6,)),
    ),
)


def render_block_diagrams() -> str:
    figures = "".join(
        f'<figure><b>{block.name}</b><img src="{encode_svg_uri(_render_block_svg(block))}" '
        'style="margin: .5rem auto; max-width: 14rem" '
        f'alt="{block.name} block: {"; ".join(node.label for node in block.nodes)}">'
        f"<figcaption>{block.summary}</figcaption></figure>"
        for block in BLOCKS
    )
    legend = "".join(_render_legend_item(fill, label) for fill, label in LEGEND_LABELS.items())
    grid_style = (
        "grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: 1.5rem 1rem; margin-top: 1rem"
    )
    return f'<div class="dl-legend">{legend}</div><div class="dl-tiles" style="{grid_style}">{figures}</div>'


def _render_legend_item(fill: str, label: str) -> str:
    radius = 9 if fill == GATE_FILL else 0
    return f'<span><i style="height: .7rem; background: {fill}; border-radius: {radius}px"></i>{label}</span>'


def _render_block_svg(block: Block) -> str:
    edges = "".join(
        _render_edge(block.nodes[index], node) for node in block.nodes for index in node.input_indices
    )
    height = ROW_HEIGHT * (ROW_COUNT - 1) + NODE_HEIGHT + 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {DIAGRAM_WIDTH} {height}">'
        '<marker id="tip" viewBox="0 0 4 4" refX="4" refY="2" markerWidth="4" markerHeight="4" orient="auto">'
        f'<path d="M0 0L4 2L0 4z" fill="{GRAY}"/></marker>'
        f'<g fill="none" stroke="{GRAY}" stroke-width="1.5" marker-end="url(#tip)">{edges}</g>'
        '<g font-family="Arial, sans-serif" font-size="14" text-anchor="middle" fill="#1A1C22">'
        f"{''.join(map(_render_node, block.nodes))}</g></svg>"
    )


def _render_edge(source: Node, target: Node) -> str:
    """An edge from an outer column to the center ends at the target's side. Others end at its top."""
    source_x, source_y = source.center
    target_x, target_y = target.center
    if source.column != 0 and target.column == 0:
        path = f"V{target_y}H{target_x + source.column * target.half_width}"
    else:
        path = f"V{target_y - ROW_HEIGHT // 2 - 3}H{target_x}V{target_y - NODE_HEIGHT // 2}"
    return f'<path d="M{source_x} {source_y}{path}"/>'


def _render_node(node: Node) -> str:
    x, y = node.center
    return (
        f'<rect x="{x - node.half_width}" y="{y - NODE_HEIGHT // 2}" width="{2 * node.half_width}" '
        f'height="{NODE_HEIGHT}" rx="{13 if node.fill == GATE_FILL else 3}" fill="{node.fill}"/>'
        f'<text x="{x}" y="{y + 5}">{node.label}</text>'
    )
