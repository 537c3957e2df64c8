"""The type of a progress reporter."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Yields the items of a sequence while it reports progress, as `tqdm` does. `iter` reports nothing.
type ProgressWrapper = Callable[[Sequence[Any]], Iterable[Any]]
