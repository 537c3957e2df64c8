"""In a new interpreter, the library changes no process-wide setting and enables no telemetry."""

import json
import os
import subprocess
import sys

import pytest
from pillow_heif import from_pillow

# The dependencies are imported first, so that their side effects are excluded.
HOST_PROGRAM = """
import json, logging, os, sys, warnings
import huggingface_hub.constants, numpy, pillow_heif, scipy.stats, timm, torch, torchvision, captum.attr
from PIL import Image, ImageFile

def get_constants(module):
    return {name: repr(value) for name, value in vars(module).items() if name.isupper()}

def get_settings():
    loggers = {"root": logging.root, **logging.root.manager.loggerDict}
    return {
        **{module.__name__: get_constants(module) for module in (
            Image, ImageFile, pillow_heif.options, huggingface_hub.constants)},
        "Pillow block size": Image.core.get_block_size(),
        "warning filters": list(map(repr, warnings.filters)),
        "log levels": {name: loggers[name].level for name in ("root", "torch", "torch.onnx")},
        "environment": dict(os.environ),
        "torch": [torch.get_num_threads(), torch.backends.mha.get_fastpath_enabled()],
    }

class ImportObserver:
    @staticmethod
    def find_spec(name, *_):
        if name == "onnxruntime" and sys._getframe(1).f_back.f_code.co_name != "find_spec":
            telemetry_settings.append(os.environ.get("ORT_DISABLE_TELEMETRY"))

telemetry_settings = []
sys.meta_path.insert(0, ImportObserver)
Image.init()
logging.getLogger("torch.onnx").setLevel(logging.WARNING)
initial_settings = get_settings()

import dynalens.backend as library
from dynalens.backend.models.onnx_export import has_onnx, export_onnx
for name in library.__all__:
    getattr(library, name)
model = library.graft(torch.nn.Sequential(torch.nn.Conv2d(3, 2, 1), torch.nn.ReLU()), "relu")
library.trace(library.load_model("relu"), sys.argv[1])
settings_after_trace = get_settings()
if has_onnx():
    export_onnx(model)
print(json.dumps([initial_settings, settings_after_trace, get_settings(), telemetry_settings]))
"""


@pytest.fixture(scope="module")
def host_report(cat_image, tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "cat.heic"
    from_pillow(cat_image).save(path, enc_params={"preset": "ultrafast"})
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    environment.pop("PILLOW_BLOCK_SIZE", None)
    environment["HF_HUB_ETAG_TIMEOUT"] = str(10**9)
    return json.loads(subprocess.check_output([sys.executable, "-c", HOST_PROGRAM, path], env=environment))


def test_import_and_trace_preserve_global_settings(host_report):
    initial_settings, settings_after_trace, *_ = host_report
    assert settings_after_trace == initial_settings


def test_onnx_export_disables_telemetry_and_restores_log_level(host_report, onnxruntime):
    initial_settings, _, settings_after_export, telemetry_settings = host_report
    assert telemetry_settings == ["1"]
    assert settings_after_export["log levels"] == initial_settings["log levels"]


def test_app_import_disables_hub_telemetry():
    source = "import dynalens.app, huggingface_hub.constants as c; print(c.HF_HUB_DISABLE_TELEMETRY)"
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert subprocess.check_output([sys.executable, "-c", source], env=environment, text=True) == "True\n"
