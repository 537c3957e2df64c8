"""Loaded models and their costs, cached for all sessions."""

from functools import cache
from threading import Condition

import streamlit as st
import torch
from cachetools import LRUCache, cached
from torch import nn

from dynalens.app.server.config import read_server_config
from dynalens.app.state.model_registry import ModelSpec, list_models
from dynalens.backend import DynalensError, graft
from dynalens.backend.device import resolve_device
from dynalens.backend.models.profiling import Timing, count_macs, count_parameters, measure_latency
from dynalens.components.text.markdown import escape_markdown

MODEL_CACHE_BYTES = 2**30
MAX_SMALL_CACHE_ENTRIES = 256


@cache
def get_device() -> torch.device:
    return resolve_device(read_server_config().device)


def load_model_by_name(model_name: str) -> nn.Module:
    return load_model_with_spinner(list_models()[model_name])


def load_model_with_spinner(spec: ModelSpec) -> nn.Module:
    message = f"Loading {spec.title}."
    if not spec.base and (not spec.card or spec.card.pretrained_base):
        message += " Its weights are downloaded, the first time only."
    with st.spinner(escape_markdown(message)):
        return _load_cached_model(spec)


@cached(LRUCache(MAX_SMALL_CACHE_ENTRIES), key=lambda spec: spec.name, condition=Condition())
def can_load_model(spec: ModelSpec) -> bool:
    """Only an attempt shows whether a graft has any target in its base."""
    try:
        _load_cached_model(spec)
    except DynalensError:
        return False
    return True


@st.cache_resource(show_spinner="Timing the networks on this machine…", max_entries=MAX_SMALL_CACHE_ENTRIES)
def measure_model_latencies(model_names: tuple[str, ...]) -> dict[str, Timing]:
    return measure_latency({name: _load_cached_model(list_models()[name]) for name in model_names})


@st.cache_resource(show_spinner=False, max_entries=MAX_SMALL_CACHE_ENTRIES)
def count_parameters_and_macs(model_name: str) -> tuple[int, int]:
    model = _load_cached_model(list_models()[model_name])
    return count_parameters(model), count_macs(model)


def _count_weight_bytes(model: nn.Module) -> int:
    """Capped, so that a host's model that exceeds the cache fills it instead of being reloaded."""
    return min(sum(tensor.nbytes for tensor in model.state_dict().values()), MODEL_CACHE_BYTES)


@cached(LRUCache(MODEL_CACHE_BYTES, _count_weight_bytes), key=lambda spec: spec.name, condition=Condition())
def _load_cached_model(spec: ModelSpec) -> nn.Module:
    if spec.base:
        return graft(_load_cached_model(spec.base), spec.variant)
    return spec.load().to(get_device())
