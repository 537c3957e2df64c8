import numpy as np
import pytest
import torch
from torch import nn

from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.training.experiment import STATIC_VARIATION_THRESHOLD
from dynalens.backend.training.metrics import compute_dynamic_metrics
from tests.support.training import create_tiny_model, make_tiny_dataset


def test_variation_is_median_pairwise_difference(get_trace, get_model):
    first_trace, second_trace = get_trace("dyrelu_b", 0), get_trace("dyrelu_b", 1)
    images = np.stack([first_trace.picture, second_trace.picture, first_trace.picture])
    dataset = ImageDataset.from_tensors(torch.tensor(images), torch.zeros(3))
    differences = [
        abs(first_layer.slopes - second_layer.slopes).mean()
        for first_layer, second_layer in zip(first_trace.layers[:-1], second_trace.layers[:-1], strict=True)
    ]
    metrics = compute_dynamic_metrics(get_model("dyrelu_b"), dataset)
    # One pair of images is identical, and the other two pairs have the same difference.
    assert metrics["variation"] == pytest.approx(np.mean(differences), rel=1e-3)

    x = np.linspace(-3, 3, 7)
    curves = metrics["curves"][1]
    expected = second_trace[curves.layer].curve(x)[:8]
    np.testing.assert_allclose(curves.compute_outputs(x)[1], expected, atol=0.003)
    assert compute_dynamic_metrics(get_model("relu"), dataset) == {}


def test_outlier_image_is_reported_and_does_not_inflate_variation():
    class Amplifier(nn.Module):
        def forward(self, x):
            return x * torch.where(x.amin((1, 2, 3), keepdim=True) > 1, 1000, 1)  # only for a white image

    model = create_tiny_model("dyrelu_b").eval().insert(0, Amplifier())
    dataset = make_tiny_dataset(20, 0)
    for layer in model[3], model[6]:
        nn.init.normal_(layer.expand.weight, std=0.01)
    baseline = compute_dynamic_metrics(model, dataset)
    dataset.images[7] = 255
    with_outlier = compute_dynamic_metrics(model, dataset)
    assert "explosion" not in baseline
    assert 0 < with_outlier["variation"] < 3 * baseline["variation"] < STATIC_VARIATION_THRESHOLD
    assert "explode on 1 of 20 sampled validation images: from layer 3 on" in with_outlier["explosion"]
