"""Exports a model to a single ONNX file, and verifies its output in ONNX Runtime."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dynalens.backend.errors import DynalensError, summarize_error
from dynalens.backend.models.metadata import create_example_input, get_model_metadata

# These names are part of the exported file's format.
INPUT_NAME = "pixels"
OUTPUT_NAME = "logits"
BATCH_DIMENSION_NAME = "photos"

OUTPUT_TOLERANCE = 1e-3  # relative to the largest absolute output, or absolute if that is below 1
ONNX_MISSING_MESSAGE = (
    "ONNX needs the onnx extra, which has no Python 3.15 build yet: pip install '.[onnx]' in a clone."
)


def has_onnx() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime", "onnxscript")))


def import_onnxruntime() -> ModuleType:
    """Always import it through this function: official builds send telemetry unless the variable is set."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_module("onnxruntime")


@contextmanager
def _silence_exporter() -> Iterator[None]:
    logger = logging.getLogger("torch.onnx")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(previous_level)


def export_onnx(model: nn.Module) -> bytes:
    """Return the serialized ONNX model, with the class names and preprocessing in its metadata.

    Its input is a normalized (N, 3, H, W) batch, with a dynamic batch size.
    """
    if not has_onnx():
        raise DynalensError(ONNX_MISSING_MESSAGE)
    import_onnxruntime()  # before torch.onnx or onnxscript imports it
    model = copy.deepcopy(model).cpu().float().to(memory_format=torch.contiguous_format).eval()
    metadata = get_model_metadata(model)
    x = create_example_input(model)
    try:
        with _silence_exporter(), torch.no_grad():
            program: Any = torch.onnx.export(
                model,
                (torch.cat([x, -x]),),  # the exporter treats a batch size of 1 as static
                input_names=[INPUT_NAME],
                output_names=[OUTPUT_NAME],
                dynamic_shapes=({0: BATCH_DIMENSION_NAME},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = summarize_error(error.__cause__ or error)
        raise DynalensError(f"The model cannot be exported to ONNX: {cause}") from error
    program.model.metadata_props["classes"] = json.dumps(metadata.classes)
    program.model.metadata_props["preprocessing"] = metadata.preprocessing.model_dump_json()
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local file paths
    onnx_bytes: bytes = program.model_proto.SerializeToString()
    _verify_onnx_output(model, onnx_bytes, torch.cat([x.flip(2), x / 2, x.flip(3)]))
    return onnx_bytes


def create_onnx_runner(onnx_bytes: bytes, batch: Tensor) -> Callable[[], Any]:
    """Return a function that runs `batch` on one CPU thread, as in a mobile deployment."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"])
    inputs = {INPUT_NAME: batch.cpu().numpy()}
    return lambda: session.run([OUTPUT_NAME], inputs)[0]


@torch.no_grad()
def _verify_onnx_output(model: nn.Module, onnx_bytes: bytes, batch: Tensor) -> None:
    expected = model(batch)
    if not isinstance(expected, Tensor):
        raise DynalensError(
            f"ONNX export requires a model that returns one tensor, got {type(expected).__name__}."
        )
    max_abs_error = np.abs(create_onnx_runner(onnx_bytes, batch)() - expected.numpy()).max()
    if not max_abs_error <= OUTPUT_TOLERANCE * max(float(expected.abs().max()), 1):  # also true for NaN
        raise DynalensError(
            f"The ONNX file's outputs would differ from the model's by up to {max_abs_error:.2g}."
        )
