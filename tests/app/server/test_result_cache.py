import numpy as np
import pytest

from dynalens.app.server.result_cache import CacheKey, ResultCache, estimate_size_bytes


def allocate_megabyte():
    return [np.zeros(10**6, np.uint8)[:5]]  # a view retains its whole base


def test_results_are_private_unless_shared():
    cache = ResultCache(10**6)
    cache.get_or_compute(CacheKey("private", 1, "first"), lambda: "private result")
    cache.get_or_compute(CacheKey("shared", 1, None), lambda: "shared result")
    assert cache.get_or_compute(CacheKey("private", 1, "first"), lambda: "recomputed") == "private result"
    assert cache.get(CacheKey("private", 2, "first")) is None
    assert cache.get(CacheKey("private", 1, "second")) is None
    cache.evict_sessions(["first"])
    assert cache.get(CacheKey("shared", 1, None)) == "shared result"


def test_eviction_by_size_and_by_session():
    cache = ResultCache(2_500_000)
    keys = [CacheKey("result", 1, session_id) for session_id in ("first", "second", "third")]
    for key in keys:
        cache.get_or_compute(key, allocate_megabyte)
    cache.evict_sessions(["third"])
    assert [cache.get(key) is not None for key in keys] == [False, True, False]


def test_size_estimate_counts_shared_arrays_once(get_trace):
    trace = get_trace("dyrelu_b")
    assert estimate_size_bytes([trace, trace.layers]) == pytest.approx(trace.nbytes, rel=0.03)
