"""A cache of recomputable results, bounded in bytes."""

import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import is_dataclass
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from cachetools import TTLCache
from PIL import Image

CACHE_TTL_SECONDS = 3600


def estimate_size_bytes(value: Any, visited_ids: set[int] | None = None) -> int:
    """Estimate the memory that `value` keeps allocated, counting each object once."""
    visited_ids = set() if visited_ids is None else visited_ids
    if id(value) in visited_ids:
        return 0
    visited_ids.add(id(value))
    if isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        return estimate_size_bytes(value.base, visited_ids)
    if is_dataclass(value):
        children = list(vars(value).values())
    elif isinstance(value, Mapping):
        children = [*value, *value.values()]
    elif isinstance(value, (list, tuple, set, frozenset)):
        children = list(value)
    elif isinstance(value, Image.Image):
        return 4 * value.width * value.height
    else:
        return getattr(value, "nbytes", None) or sys.getsizeof(value)
    return sys.getsizeof(value) + sum(estimate_size_bytes(child, visited_ids) for child in children)


class CacheKey(NamedTuple):
    name: str
    inputs: Hashable  # everything that the result depends on
    session_id: str | None  # None shares the result with all sessions, so `inputs` must hold no private data

    @property
    def slot(self) -> tuple[Hashable, str]:
        """A session retains one result for each name; shared results are retained for each `inputs`."""
        return (self.inputs,) if self.session_id is None else self.session_id, self.name


class _CacheEntry(NamedTuple):
    inputs: Hashable
    result: Any
    size_bytes: int


class ResultCache:
    def __init__(self, max_bytes: int) -> None:
        self._entries: TTLCache[tuple[Hashable, str], _CacheEntry] = TTLCache(
            max_bytes, CACHE_TTL_SECONDS, getsizeof=lambda entry: min(entry.size_bytes, max_bytes)
        )
        self._lock = Lock()

    def get(self, key: CacheKey) -> Any:
        """Return the cached result, or None."""
        with self._lock:
            entry = self._entries.get(key.slot)
        return entry.result if entry and entry.inputs == key.inputs else None

    def get_or_compute[T](self, key: CacheKey, compute: Callable[[], T]) -> T:
        result: T | None = self.get(key)
        if result is None:
            result = compute()
            entry = _CacheEntry(key.inputs, result, estimate_size_bytes((key.inputs, result)))
            with self._lock:
                self._entries[key.slot] = entry
        return result

    def evict_sessions(self, session_ids: Collection[str]) -> None:
        with self._lock:
            self._entries.expire()
            for slot in [slot for slot in self._entries if slot[0] in session_ids]:
                self._entries.pop(slot, None)
