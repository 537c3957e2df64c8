"""Imports the pages on a background thread, in parallel with the browser's own startup."""

import atexit
import gc
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module


def _import_pages() -> None:
    # A collection during the imports would free nothing, and later ones need not traverse their objects.
    gc.disable()
    try:
        import_module("dynalens.app.router")
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # otherwise Triton reports its frozen objects as leaks


@cache
def start_page_imports() -> Future[None]:
    """Start the imports on the first call. Every call returns the same future."""
    return ThreadPoolExecutor(1).submit(_import_pages)
