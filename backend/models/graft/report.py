"""The summary of a graft: the replaced modules, and the parameter and MAC counts before and after."""

from dataclasses import dataclass
from typing import NamedTuple

from dynalens.backend.models.graft.variants import VARIANTS


class ModuleReplacement(NamedTuple):
    path: str
    before: str  # class name of the original module
    after: str  # class name of the replacement


@dataclass(frozen=True)
class GraftReport:
    """The result of `graft`. `str(report)` is a one-paragraph summary.

    Attributes:
        variant: The name of the grafted variant.
        changes: The replaced modules.
        out_of_reach: Paths of the modules whose functional activation calls could not be replaced.
        params: The parameter count before and after.
        macs: The multiply-add count before and after.
        needs_training: Whether the graft changes the function that the model computes.
    """

    variant: str
    changes: tuple[ModuleReplacement, ...]
    out_of_reach: tuple[str, ...]
    params: tuple[int, int]
    macs: tuple[int, int]
    needs_training: bool

    def __str__(self) -> str:
        # SK leaves `Identity` in place of the modules that it merges; variant "none" inserts nothing else.
        layer_count = sum(change.after != "Identity" for change in self.changes) or len(self.changes)
        noun = "layer" if layer_count == 1 else "layers"
        sentences = [
            f"{VARIANTS[self.variant].label} replaces {layer_count} {noun}.",
            f"Parameters: {_format_count_change(*self.params)}.",
            f"Multiply-adds: {_format_count_change(*self.macs)}.",
        ]
        if self.out_of_reach:
            paths = ", ".join(path or "the outermost module" for path in self.out_of_reach)
            sentences.append(f"The activations called inside {paths} could not be reached.")
        if self.needs_training:
            sentences.append("It changes what the network computes, and needs training.")
        else:
            sentences.append("It starts as exactly the function it replaces.")
        return " ".join(sentences)


def _format_count_change(before: int, after: int) -> str:
    if before == after:
        return f"{before:,}, as before"
    relative_change = f" ({after / before - 1:+.1%})" if before else ""
    return f"{before:,} → {after:,}{relative_change}"
