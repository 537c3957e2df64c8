"""The registered adapters, indexed by function, output type and kind so that dispatch is a dict lookup."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dynalens.backend.instrumentation.adapters.base import LayerAdapter

_ADAPTERS: list[LayerAdapter] = []
_ADAPTERS_BY_FUNCTION: dict[Callable[..., Any], LayerAdapter] = {}
_ADAPTERS_BY_OUTPUT_TYPE: dict[type, LayerAdapter] = {}
_ADAPTERS_BY_KIND: dict[str, LayerAdapter] = {}


def register_adapter(adapter: LayerAdapter) -> None:
    """Intercept the layers of `adapter` in every later forward pass.

    Raises:
        ValueError: One of its `functions` or `kinds`, or its `output_type`, is already registered.
    """
    entries = _list_index_entries(adapter)
    for index, key in entries:
        if key in index:
            raise ValueError(
                f"Cannot register {type(adapter).__name__}: "
                f"{key!r} is already registered by {type(index[key]).__name__}."
            )
    for index, key in entries:
        index[key] = adapter
    _ADAPTERS.append(adapter)


def unregister_adapter(adapter: LayerAdapter) -> None:
    _ADAPTERS.remove(adapter)
    for index, key in _list_index_entries(adapter):
        del index[key]


def list_adapters() -> list[LayerAdapter]:
    """In registration order."""
    return list(_ADAPTERS)


def get_layer_functions() -> frozenset[Callable[..., Any]]:
    """The `functions` of all registered adapters."""
    return frozenset(_ADAPTERS_BY_FUNCTION)


def find_adapter_by_function(function: Callable[..., Any]) -> LayerAdapter | None:
    return _ADAPTERS_BY_FUNCTION.get(function)


def find_adapter_by_output_type(output_type: type) -> LayerAdapter | None:
    return _ADAPTERS_BY_OUTPUT_TYPE.get(output_type)


def get_adapter_by_kind(kind: str) -> LayerAdapter:
    """Raises `KeyError` for a static activation, whose adapter lists no `kinds`."""
    return _ADAPTERS_BY_KIND[kind]


def has_coefficients(kind: str) -> bool:
    return kind in _ADAPTERS_BY_KIND and _ADAPTERS_BY_KIND[kind].coefficient_type is not None


def _list_index_entries(adapter: LayerAdapter) -> list[tuple[dict[Any, LayerAdapter], Any]]:
    entries: list[tuple[dict[Any, LayerAdapter], Any]] = [(_ADAPTERS_BY_OUTPUT_TYPE, adapter.output_type)]
    entries += [(_ADAPTERS_BY_FUNCTION, function) for function in adapter.functions]
    entries += [(_ADAPTERS_BY_KIND, kind) for kind in adapter.kinds]
    return entries
