"""A formula's values on a fixed grid, for charts and for detecting duplicate candidates."""

import torch

from dynalens.backend.array_types import FloatArray
from dynalens.backend.labs.formulas.expression import INITIAL_BETA, Formula

CURVE_X = torch.linspace(-4, 4, 80)


def compute_curve(formula: Formula, beta: float = INITIAL_BETA) -> FloatArray:
    """Evaluate `formula` at `CURVE_X`."""
    return formula.evaluate(CURVE_X.double(), torch.tensor(beta, dtype=torch.float64)).numpy()
