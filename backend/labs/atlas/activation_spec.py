"""A hashable description of an activation: an `ACTIVATIONS` entry or a formula, with hyperparameters."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dynalens.backend.labs.formulas.expression import Formula, FormulaLayer
from dynalens.backend.layers.activations import ACTIVATIONS

FORMULA_NAME = "formula"  # `ActivationSpec.name` of every formula; public: part of URL parameters


class Hyperparameter(NamedTuple):
    name: str  # public: part of URL parameters
    values: Sequence[float]


_SLOPE = Hyperparameter("slope", (-1, -0.5, -0.25, 0, 0.01, 0.05, 0.1, 0.2, 0.25, 0.5, 0.75, 1))
# Keyed by module attribute. Any activation module that has the attribute gets the hyperparameter.
_HYPERPARAMETERS = {
    "negative_slope": _SLOPE,
    "weight": _SLOPE,
    "alpha": Hyperparameter("alpha", (0, 0.25, 0.5, 1, 1.5, 2, 3)),
    "beta": Hyperparameter("beta", (-2, -1, -0.5, 0, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10)),
    "lower": Hyperparameter("lower", (0, 0.05, 0.125, 0.2, 0.3)),
    "upper": Hyperparameter("upper", (1 / 3, 0.5, 0.75, 1)),
    "max_val": Hyperparameter("ceiling", (1, 2, 3, 4, 6, 8)),
}


class ActivationSpec(NamedTuple):
    source: str | Formula  # a key of `ACTIVATIONS`, or a parsed formula
    overrides: tuple[tuple[str, float], ...] = ()  # (module attribute, value) pairs

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else FORMULA_NAME

    def build_module(self, dtype: torch.dtype = torch.float64) -> nn.Module:
        """Build a frozen module for (N, C) inputs. It is in eval mode, where RReLU uses its mean slope."""
        module = (
            ACTIVATIONS[self.source].create_module(1)
            if isinstance(self.source, str)
            else FormulaLayer(self.source)
        )
        module.to(dtype).eval().requires_grad_(False)
        for attribute, value in self.overrides:
            if isinstance(current_value := getattr(module, attribute), Tensor):
                current_value.fill_(value)
            else:
                setattr(module, attribute, value)
        return module

    def find_hyperparameters(self) -> dict[str, tuple[Hyperparameter, float]]:
        """Map each module attribute to its hyperparameter and current value, which is among its `values`."""
        module = self.build_module()
        hyperparameters = {}
        for attribute, hyperparameter in _HYPERPARAMETERS.items():
            if (value := getattr(module, attribute, None)) is not None:
                values = sorted(set(map(float, [*hyperparameter.values, value])))
                hyperparameters[attribute] = hyperparameter._replace(values=values), float(value)
        return hyperparameters


def list_all_specs(selected_specs: Sequence[ActivationSpec]) -> list[ActivationSpec]:
    """Return any selected formula, then every entry of `ACTIVATIONS`, with overrides where it is selected."""
    specs_by_name = {spec.name: spec for spec in selected_specs}
    names = [FORMULA_NAME, *ACTIVATIONS] if FORMULA_NAME in specs_by_name else list(ACTIVATIONS)
    return [specs_by_name.get(name, ActivationSpec(name)) for name in names]
