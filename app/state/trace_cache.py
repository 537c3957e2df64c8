"""Cached traces and derived results, so that selecting a layer or channel runs no forward pass."""

from collections.abc import Callable, Hashable, Sequence
from threading import Condition

from cachetools import TTLCache, cached
from torch import nn

from dynalens.app.server.context import SERVER
from dynalens.app.server.result_cache import CACHE_TTL_SECONDS, CacheKey
from dynalens.app.state.images import DecodedImage
from dynalens.app.state.model_cache import load_model_by_name
from dynalens.app.state.model_registry import list_models
from dynalens.app.state.session_state import get_session_state
from dynalens.backend import DynalensError, Trace, trace

TRACE_CACHE_BYTES = 2**29


def load_page_traces(model_name: str, images: Sequence[DecodedImage]) -> list[Trace]:
    """Return each image's trace, and register the traces for the page's Share menu."""
    model = load_model_by_name(model_name)
    traces = [_compute_cached_trace(model_name, model, image) for image in images]
    if not traces[0].layers:
        raise DynalensError(
            f"{list_models()[model_name].title} calls no activation that Dynalens recognises."
        )
    for image, image_trace in zip(images, traces, strict=True):
        register_page_trace(model_name, image.name, image_trace)
    return traces


def register_page_trace(model_name: str, title: str, image_trace: Trace) -> None:
    get_session_state().page_traces[model_name, title] = image_trace


def compute_cached[T](name: str, inputs: Hashable, compute: Callable[[], T]) -> T:
    """Return this session's latest result called `name`, and call `compute` only if `inputs` have changed."""
    return SERVER.result_cache.get_or_compute(CacheKey(name, inputs, get_session_state().session.id), compute)


@cached(
    TTLCache(
        TRACE_CACHE_BYTES, CACHE_TTL_SECONDS, getsizeof=lambda result: min(result.nbytes, TRACE_CACHE_BYTES)
    ),
    key=lambda model_name, model, image: (model_name, image.digest),
    condition=Condition(),
)
def _compute_cached_trace(model_name: str, model: nn.Module, image: DecodedImage) -> Trace:
    return trace(model, image.image)
