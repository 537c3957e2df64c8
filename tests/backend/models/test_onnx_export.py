import json

import numpy as np
import torch
from torch import nn

from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata
from dynalens.backend.models.onnx_export import export_onnx
from tests.backend.layers.helpers import create_layer_stack


def test_export_has_dynamic_batch_size_and_metadata(onnxruntime):
    model = nn.Sequential(create_layer_stack(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))
    attach_model_metadata(model, ModelMetadata(Preprocessing(size=(12, 12)), ("猫", "dog")))
    onnx_bytes = export_onnx(model)
    assert model.training
    assert b"dyrelu.py" not in onnx_bytes
    session = onnxruntime.InferenceSession(onnx_bytes)
    for batch in torch.randn(1, 3, 12, 12), torch.randn(5, 3, 12, 12):
        [logits] = session.run(["logits"], {"pixels": batch.numpy()})
        np.testing.assert_allclose(logits, model.eval()(batch).detach(), atol=1e-5)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == ["猫", "dog"]
    assert json.loads(metadata["preprocessing"])["size"] == [12, 12]
