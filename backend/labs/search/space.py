"""The search space of the Swish paper (arXiv 1710.05941).

Unlike in the paper, every β in a formula is the same parameter.
"""

from random import Random
from typing import NamedTuple

from dynalens.backend.labs.formulas.expression import Formula
from dynalens.backend.labs.formulas.parser import parse_formula

# The keys of both tables are public: they are URL values.
UNARY_TEMPLATES = {
    "same": "{a}",
    "negative": "-{a}",
    "abs": "abs({a})",
    "square": "{a}^2",
    "cube": "{a}^3",
    "sqrt": "sqrt({a})",
    "scaled": "beta*{a}",
    "shifted": "{a} + beta",
    "log": "log(abs({a}) + eps)",
    **{
        name: name + "({a})"
        for name in ("exp", "sin", "cos", "sinh", "cosh", "tanh", "asinh", "atan", "sinc")
    },
    "max": "max({a}, 0)",
    "min": "min({a}, 0)",
    "sigmoid": "sigmoid({a})",
    "softplus": "softplus({a})",
    "bell": "exp(-{a}^2)",
    "erf": "erf({a})",
    "beta": "beta",
}
BINARY_TEMPLATES = {
    "sum": "{a} + {b}",
    "product": "{a}*{b}",
    "difference": "{a} - {b}",
    "quotient": "{a}/({b} + eps)",
    "max": "max({a}, {b})",
    "min": "min({a}, {b})",
    "gate": "sigmoid({a})*{b}",
    "bell": "exp(-beta*({a} - {b})^2)",
    "peak": "exp(-beta*abs({a} - {b}))",
    "blend": "beta*{a} + (1 - beta)*{b}",
}
UNIT_COMBINATION_COUNT = len(UNARY_TEMPLATES) ** 2 * len(BINARY_TEMPLATES)
_UNIT_GENE_CHOICES = tuple(UNARY_TEMPLATES), tuple(UNARY_TEMPLATES), tuple(BINARY_TEMPLATES)
_CONNECTIONS = "left", "right", "both"  # the second unit's inputs that take the first unit's output, not x
_GENE_CHOICES = *_UNIT_GENE_CHOICES, *_UNIT_GENE_CHOICES, _CONNECTIONS
_GENE_COUNT_BY_UNIT_COUNT = {1: len(_UNIT_GENE_CHOICES), 2: len(_GENE_CHOICES)}


class Candidate(NamedTuple):
    genes: tuple[str, ...]  # two unary names and a binary name per unit; two units add a connection

    @classmethod
    def sample_random(cls, unit_count: int, generator: Random) -> "Candidate":
        gene_count = _GENE_COUNT_BY_UNIT_COUNT[unit_count]
        return cls(tuple(generator.choice(choices) for choices in _GENE_CHOICES[:gene_count]))

    def mutate_gene(self, generator: Random) -> "Candidate":
        """Return a copy in which one random gene has a different value."""
        genes = list(self.genes)
        index = generator.randrange(len(genes))
        genes[index] = generator.choice([choice for choice in _GENE_CHOICES[index] if choice != genes[index]])
        return Candidate(tuple(genes))

    @property
    def formula(self) -> Formula:
        left_unary, right_unary, binary, *remaining_genes = self.genes
        first_unit = _build_unit(left_unary, right_unary, binary, "x", "x")
        if not remaining_genes:
            return first_unit
        left_unary, right_unary, binary, connection = remaining_genes
        left_input = "x" if connection == "right" else str(first_unit)
        right_input = "x" if connection == "left" else str(first_unit)
        return _build_unit(left_unary, right_unary, binary, left_input, right_input)


def _build_unit(left_unary: str, right_unary: str, binary: str, left_input: str, right_input: str) -> Formula:
    a = UNARY_TEMPLATES[left_unary].format(a=f"({left_input})")
    b = UNARY_TEMPLATES[right_unary].format(a=f"({right_input})")
    return parse_formula(BINARY_TEMPLATES[binary].format(a=f"({a})", b=f"({b})"))
