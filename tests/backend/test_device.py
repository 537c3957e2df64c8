"""The GPU code paths, with a fake GPU."""

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

from dynalens.assets import SAMPLES_DIRECTORY
from dynalens.backend import (
    DynalensError,
    FreezeToReLU,
    analyse,
    attribute,
    load_model,
    rank_layers,
    sweep,
    trace,
)
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.device import resolve_device
from dynalens.backend.models import batching
from dynalens.backend.models.batching import estimate_batch_size, run_batched
from dynalens.backend.models.evaluation import compute_correctness, evaluate_directory
from dynalens.backend.training import distributed, train_step
from dynalens.backend.training.callbacks import TrainingCallback
from dynalens.backend.training.distillation import TeacherEnsemble
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.linear_probe import fit_linear_probe
from dynalens.backend.training.options import TrainingOptions
from tests.support.synthetic_data import make_color_dataset, make_color_directory

GIGABYTE = 2**30
NO_KERNEL_MESSAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def install_gpus(monkeypatch):
    def install_fake_gpus(*is_usable):
        create_ones = torch.ones

        def create_ones_on_gpu(*size, device):
            if not is_usable[device.index or 0]:
                raise torch.AcceleratorError(f"{NO_KERNEL_MESSAGE}\nCompile with TORCH_USE_CUDA_DSA.")
            return create_ones(*size)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(is_usable))
        monkeypatch.setattr(torch, "ones", create_ones_on_gpu)

    return install_fake_gpus


def test_auto_falls_back_to_cpu_with_warning(install_gpus, caplog):
    install_gpus(False)
    assert resolve_device() == torch.device("cpu")
    assert caplog.messages == [
        f"Using the CPU. torch {torch.__version__} cannot use cuda:0: {NO_KERNEL_MESSAGE}"
    ]
    with pytest.raises(DynalensError, match="cannot use cuda: CUDA error: no kernel image"):
        resolve_device("cuda")


def test_auto_skips_unusable_gpu(install_gpus):
    install_gpus(False, True)
    assert resolve_device() == torch.device("cuda:1")


@pytest.mark.parametrize(
    ("device_name", "process_count", "expected"),
    [
        ("auto", 3, "cuda:1"),
        ("cuda:1", 2, "cuda:2"),
        ("cpu", 8, "cpu"),
        ("cuda:2", 2, None),
        ("auto", 4, None),
    ],
)
def test_torchrun_uses_consecutive_gpus(install_gpus, monkeypatch, device_name, process_count, expected):
    install_gpus(True, True, True)
    for name, value in {"TORCHELASTIC_RUN_ID": 0, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": process_count}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    monkeypatch.setattr(distributed.dist, "init_process_group", lambda _: None)
    monkeypatch.setattr(distributed.dist, "destroy_process_group", lambda: None)
    if expected is None:
        with pytest.raises(DynalensError, match="up to cuda:3, but the last is cuda:2"):
            distributed.init_process_group(device_name).__enter__()
    else:
        with distributed.init_process_group(device_name) as device:
            assert device == torch.device(expected)


@pytest.mark.parametrize("model_name", ["vit_b_32", "resnet18"])
def test_gradient_batch_fits_free_memory(monkeypatch, model_name):
    model = torchvision.models.get_model(model_name).eval()
    parameter_pointers = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}
    saved_bytes = {}

    def record_storage(tensor):
        if (storage := tensor.untyped_storage()).data_ptr() not in parameter_pointers:
            saved_bytes[storage.data_ptr()] = storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda tensor: tensor):
        model(torch.zeros(1, 3, 224, 224, requires_grad=True))
    monkeypatch.setattr(batching, "get_free_memory", lambda _: 2 * GIGABYTE)
    batch_size = estimate_batch_size(model, with_gradients=True)
    assert 0.1 < batch_size * sum(saved_bytes.values()) / (2 * GIGABYTE) < 0.6
    assert estimate_batch_size(model) > batch_size
    monkeypatch.setattr(batching, "get_free_memory", lambda _: 100 * GIGABYTE)
    assert (estimate_batch_size(model, with_gradients=True), estimate_batch_size(model)) == (64, 256)


def limit_batch_size(model, max_batch_size):
    def check_batch_size(_, inputs):
        if len(inputs[0]) > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation.")

    model.register_forward_pre_hook(check_batch_size)
    return model


ANALYSES = {
    "sweep": lambda model, image: sweep(model, image, "blur").layers[3].coefficients,
    "integrated_gradients": lambda model, image: (
        attribute(model, trace(model, image), "integrated_gradients", steps=8).values
    ),
    "occlusion": lambda model, image: attribute(model, trace(model, image), "occlusion").values,
    "rank_layers": lambda model, image: sorted(
        (importance.number, importance.moved)
        for importance in rank_layers(model, [trace(model, image)], FreezeToReLU())
    ),
    "analyse": lambda model, _: analyse(model, SAMPLES_DIRECTORY).layers[3].mean,
    "correctness": lambda model, _: compute_correctness(model, make_color_dataset(12, 0)),
    "linear_probe": lambda model, _: fit_linear_probe(
        model, make_color_dataset(12, 0), 3, iter
    ).bias.argsort(),
    "teacher": lambda model, _: (
        TeacherEnsemble([model]).label_dataset(make_color_dataset(12, 0), iter).labels
    ),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_out_of_memory_retry_preserves_result(get_model, cat_image, name):
    actual = ANALYSES[name](limit_batch_size(load_model("dyrelu_a"), 4), cat_image)
    np.testing.assert_allclose(actual, ANALYSES[name](get_model("dyrelu_a"), cat_image), atol=2e-3)


def test_out_of_memory_at_batch_size_one_raises_one_line_error():
    model = limit_batch_size(nn.Identity(), 0)
    with pytest.raises(DynalensError, match=r"^Device cpu ran out of memory at batch size 1;[^\n]*$"):
        run_batched(model, lambda batch_size: model(torch.zeros(batch_size)))
    with pytest.raises(ZeroDivisionError):
        run_batched(model, lambda batch_size: batch_size / 0)


def create_color_experiment(directory, **overrides):
    options = TrainingOptions(base="tests.support.synthetic_data:create_model", epochs=1, **overrides)
    files = list_image_files(make_color_directory(directory, 10))
    return create_experiment(files, "images", options, [], TrainingCallback(), device=torch.device("cpu"))


def test_out_of_memory_in_training_names_batch_option(tmp_path):
    def fail_in_training(module, _):
        if module.training:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    experiment = create_color_experiment(tmp_path)
    with (
        register_module_forward_pre_hook(fail_in_training),
        pytest.raises(DynalensError, match="at batch size 16; lower --batch"),
    ):
        experiment.run("relu", 0, TrainingCallback())


def get_precisions():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


@pytest.mark.parametrize(("mixed_precision", "expected"), [(False, "ieee"), (None, "tf32")])
def test_full_precision_disables_tf32_during_training(tmp_path, mixed_precision, expected):
    initial_precisions = get_precisions()
    precisions = set()

    def record_precision(module, _):
        if module.training:
            precisions.add(get_precisions()[0])

    experiment = create_color_experiment(tmp_path, mixed_precision=mixed_precision)
    with register_module_forward_pre_hook(record_precision):
        experiment.run("relu", 0, TrainingCallback())
    assert precisions == {expected}
    assert get_precisions() == initial_precisions


def test_evaluate_disables_tf32(tmp_path):
    model = load_model("relu")
    initial_precisions = get_precisions()
    precisions = set()
    model.register_forward_pre_hook(lambda *_: precisions.add(get_precisions()))
    evaluate_directory(model, make_color_directory(tmp_path, 2, names=["church", "tench"]))
    assert precisions == {("ieee", "ieee")}
    assert get_precisions() == initial_precisions


def test_missing_compiler_selects_eager_mode(monkeypatch, caplog):
    def fail_to_compile(_):
        raise RuntimeError("Failed to find C compiler.\nPlease specify via CC.")

    can_compile = train_step.can_compile.__wrapped__
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    assert can_compile(torch.device("cpu"))
    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail_to_compile)
    assert not can_compile(torch.device("cpu"))
    assert caplog.messages == [
        "Training without torch.compile, which fails on cpu: Failed to find C compiler."
    ]
