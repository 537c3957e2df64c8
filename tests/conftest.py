import os
import sys
from functools import cache
from pathlib import Path

# Both libraries read these once, on import. Subprocesses inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import pytest
import torch
from hypothesis import settings

from dynalens.backend import load_model, open_photo, trace
from dynalens.backend.models.downloads import HostUnreachableError
from dynalens.backend.models.onnx_export import has_onnx, import_onnxruntime
from dynalens.backend.samples import samples

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def onnxruntime():
    """The module. It is required, except on Python 3.15, for which it has no build."""
    if sys.version_info >= (3, 15) and not has_onnx():
        pytest.skip("ONNX Runtime has no Python 3.15 build.")
    return import_onnxruntime()


@pytest.fixture(scope="session")
def cat_image():
    return open_photo(Path(__file__).parent / "data" / "cat.png")


@pytest.fixture(scope="session")
def get_model():
    """A function from a bundled model's name to the cached model. Tests must not modify it."""

    @cache
    def load_or_skip(name):
        try:
            return load_model(name)
        except HostUnreachableError as error:
            pytest.skip(str(error))

    return load_or_skip


@pytest.fixture(scope="session")
def get_trace(get_model):
    """`get_trace("sk", 1)` returns that model's cached trace of the second sample image."""
    return cache(lambda name, sample=0: trace(get_model(name), samples()[sample].path))
