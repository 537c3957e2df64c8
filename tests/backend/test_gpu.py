"""Tracing, analysis, compilation and training on a real GPU."""

import numpy as np
import pytest
import torch

from dynalens.assets import SAMPLES_DIRECTORY
from dynalens.backend import (
    TLU,
    DyReLU,
    FilterResponseNorm,
    SelectiveKernel,
    UseCoefficients,
    analyse,
    load_model,
    mean_coefficients,
    sweep,
    trace,
)
from dynalens.backend.data import loading
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.device import resolve_device
from dynalens.backend.samples import samples
from dynalens.backend.training import train_step
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.options import TrainingOptions
from tests.support.synthetic_data import make_color_directory

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(resolve_device().type == "cpu", reason="no GPU")]
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")
MODEL_NAMES = ["relu", "prelu", "dyrelu_b", "dyrelu_c", "sk", "frn_tlu"]


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_gpu_trace_matches_cpu(model_name, get_model, cat_image):
    cpu_trace = trace(get_model(model_name), cat_image)
    gpu_trace = trace(load_model(model_name, device="auto"), cat_image)
    # CUDA convolutions round to TensorFloat-32, which has a 10-bit mantissa.
    np.testing.assert_allclose(gpu_trace.logits, cpu_trace.logits, atol=0.05)
    x = np.linspace(-3, 3, 7)
    for gpu_layer, cpu_layer in zip(gpu_trace.layers, cpu_trace.layers, strict=True):
        assert gpu_layer.name == cpu_layer.name
        error_norm = np.linalg.norm(gpu_layer.output_maps - cpu_layer.output_maps)
        assert error_norm < 0.02 * np.linalg.norm(cpu_layer.output_maps)
        np.testing.assert_allclose(gpu_layer.curve(x), cpu_layer.curve(x), atol=0.2)


@pytest.mark.parametrize("model_name", ["dyrelu_b", "sk"])
def test_gpu_analyses_match_cpu(model_name, get_model, cat_image):
    cpu_model = get_model(model_name)
    gpu_model = load_model(model_name, device="auto")

    gpu_sweep = sweep(gpu_model, cat_image, "blur")
    cpu_sweep = sweep(cpu_model, cat_image, "blur")
    np.testing.assert_allclose(gpu_sweep.logits, cpu_sweep.logits, atol=0.05)

    interventions = [UseCoefficients(mean_coefficients([trace(cpu_model, samples()[0].path)]))]
    gpu_trace = trace(gpu_model, cat_image, interventions)
    cpu_trace = trace(cpu_model, cat_image, interventions)
    np.testing.assert_allclose(gpu_trace.logits, cpu_trace.logits, atol=0.05)

    gpu_statistics = analyse(gpu_model, SAMPLES_DIRECTORY)
    cpu_statistics = analyse(cpu_model, SAMPLES_DIRECTORY)
    for gpu_layer, cpu_layer in zip(gpu_statistics.layers, cpu_statistics.layers, strict=True):
        np.testing.assert_allclose(gpu_layer.mean, cpu_layer.mean, atol=0.02)
        np.testing.assert_allclose(gpu_layer.variance, cpu_layer.variance, atol=0.002)


@requires_cuda
@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_trace_synchronizes_once(model_name, cat_image):
    model = load_model(model_name, device="cuda")
    trace(model, cat_image)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="called a synchronizing") as sync_warnings:
            trace(model, cat_image)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(sync_warnings) == 1


@requires_cuda
def test_fullgraph_compile_with_autocast_and_channels_last():
    model = torch.nn.Sequential(
        DyReLU(16, "a"),
        DyReLU(16),
        DyReLU(16, "c"),
        SelectiveKernel(16),
        FilterResponseNorm(16),
        TLU(16),
    ).cuda()
    x = torch.randn(8, 16, 12, 12, device="cuda")
    expected = model(x)
    model.to(memory_format=torch.channels_last)
    with torch.autocast("cuda", torch.bfloat16):
        y = torch.compile(model, fullgraph=True)(x.contiguous(memory_format=torch.channels_last))
    y.sum().backward()
    assert (y - expected).norm() < 0.03 * expected.norm()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(("variant", "is_compiled_and_streamed"), [("sk", False), ("dyrelu_b", True)])
def test_training_converges(tmp_path, monkeypatch, variant, is_compiled_and_streamed):
    if is_compiled_and_streamed:
        monkeypatch.setattr(train_step, "COMPILE_FROM_STEPS", 0)
        monkeypatch.setattr(loading, "GPU_MEMORY_FRACTION", 0)
        monkeypatch.setattr(loading, "MAX_IN_MEMORY_BYTES", 0)
    image_files = list_image_files(make_color_directory(tmp_path, 40))
    options = TrainingOptions(base="tests.support.synthetic_data:create_model", epochs=4, learning_rate=0.02)
    experiment = create_experiment(
        image_files,
        "images",
        options,
        [variant],
        TrainingCallback(),
        device=resolve_device(),
        spill_directory=tmp_path,
    )
    assert experiment.data.training.images.is_cpu == is_compiled_and_streamed
    assert experiment.run(variant, 0, TrainingCallback()).card.score.top1 > 90
