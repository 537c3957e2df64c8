import pytest
import timm
from PIL import Image
from torch import nn

from dynalens.backend import DyReLU, trace
from dynalens.components.theme import photo_series


@pytest.fixture(params=["one sample", "six samples", "black", "one pixel"])
def image_case(request):
    return request.param


@pytest.fixture
def image_styles(image_case):
    """One style per image of `image_case`."""
    image_count = 6 if image_case == "six samples" else 1
    return [photo_series(f"Photo {index}", index) for index in range(image_count)]


@pytest.fixture
def trace_images(image_case, image_styles, get_trace, get_model):
    """A function that returns a named model's traces for the images of `image_case`."""
    edge_case_images = {"black": Image.new("RGB", (50, 50)), "one pixel": Image.new("RGB", (1, 1), "red")}

    def get_traces(model_name):
        if image_case in edge_case_images:
            return [trace(get_model(model_name), edge_case_images[image_case])]
        return [get_trace(model_name, index) for index in range(len(image_styles))]

    return get_traces


@pytest.fixture
def mixed_model():
    """A model with an SE gate, a DY-ReLU and a Selective Kernel unit."""
    return nn.Sequential(
        nn.Conv2d(3, 16, 8, 8),
        timm.layers.SEModule(16),
        DyReLU(16),
        timm.layers.SelectiveKernel(16),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )
