"""DY-ReLU with fixed coefficients: the maximum of K linear pieces, over one input or two."""

from typing import NamedTuple

import numpy as np
import torch

from dynalens.backend.analysis.curves import find_breakpoints, make_input_grid
from dynalens.backend.array_types import FloatArray, IndexArray
from dynalens.backend.labs.common.synthetic_data import make_plane_grid
from dynalens.backend.layers.dyrelu import dynamic_relu

AXIS_LIMIT = 2.0
MAX_PIECE_COUNT = 4
GRID_SIZE = 161


class LinearPieces(NamedTuple):
    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]
    is_maxout: bool = False  # each piece has a separate projection of the inputs


PRESETS = {
    "Three lines": LinearPieces((1.4, -0.6, 0.3), (-0.4, -0.4, 0.1)),
    "ReLU": LinearPieces((1.0, 0.0), (0.0, 0.0)),
    "LeakyReLU": LinearPieces((1.0, 0.01), (0.0, 0.0)),
    "PReLU": LinearPieces((1.0, 0.25), (0.0, 0.0)),
    "SE": LinearPieces((0.6,), (0.0,)),
    "Maxout": LinearPieces((1.4, -0.6, 0.3), (-0.4, -0.4, 0.1), is_maxout=True),
}


class UpperEnvelope(NamedTuple):
    x: FloatArray
    piece_outputs: FloatArray  # (K, points)
    y: FloatArray
    breakpoints: FloatArray  # (breakpoints, 2): x and y
    unused_indices: tuple[int, ...]  # pieces that are never the maximum within ±AXIS_LIMIT


class LinearRegions(NamedTuple):
    ticks: FloatArray
    piece_indices: IndexArray  # the maximal piece at each point of `make_plane_grid`


def compute_upper_envelope(pieces: LinearPieces) -> UpperEnvelope:
    slopes, intercepts = np.array(pieces.slopes), np.array(pieces.intercepts)

    def apply_dyrelu(x: FloatArray) -> FloatArray:
        coefficients = torch.tensor(slopes)[None, None], torch.tensor(intercepts)[None, None]
        return dynamic_relu(torch.tensor(x, dtype=torch.float64)[None, None], *coefficients)[0, 0].numpy()

    # Rounding merges the duplicates where three pieces intersect in one point.
    breakpoints = np.unique(find_breakpoints(slopes, intercepts).round(9))
    breakpoints = breakpoints[np.abs(breakpoints) < AXIS_LIMIT]
    edges = np.array([-AXIS_LIMIT, *breakpoints, AXIS_LIMIT])
    midpoints = (edges[1:] + edges[:-1]) / 2
    used_indices = (np.outer(midpoints, slopes) + intercepts).argmax(axis=1)
    x = make_input_grid((-AXIS_LIMIT, AXIS_LIMIT), [breakpoints])
    return UpperEnvelope(
        x=x,
        piece_outputs=np.outer(slopes, x) + intercepts[:, None],
        y=apply_dyrelu(x),
        breakpoints=np.column_stack([breakpoints, apply_dyrelu(breakpoints)]),
        unused_indices=tuple(index for index in range(len(slopes)) if index not in used_indices),
    )


def compute_linear_regions(pieces: LinearPieces) -> LinearRegions:
    """Evaluate a unit with two inputs. The pieces share one projection of them, except for Maxout."""
    ticks, points = make_plane_grid(AXIS_LIMIT, GRID_SIZE)
    angle_step = 50 if pieces.is_maxout else 0
    angles = np.radians(30 + angle_step * np.arange(len(pieces.slopes)))
    projections = points.numpy() @ np.stack([np.cos(angles), np.sin(angles)])
    return LinearRegions(ticks.numpy(), (projections * pieces.slopes + pieces.intercepts).argmax(axis=1))
