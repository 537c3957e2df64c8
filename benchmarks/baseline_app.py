"""The baseline: DY-ReLU's curves as a competent Streamlit user would first write them.

The model and its captures are cached; a step reruns the script, and draws one trace a channel.
With `?floor`, the page is one three-point chart: the minimum cost of a redraw through Streamlit.
"""

import numpy as np
import plotly.graph_objects as go
import streamlit as st
import torch
from PIL import Image, ImageOps
from torchvision.transforms import functional as transforms

from dynalens.backend import DyReLU, load_model
from dynalens.backend.samples import samples

PLOTTED_CHANNEL_COUNT = 48


@st.cache_resource
def load_cached_model():
    return load_model("dyrelu_b")


@st.cache_data
def capture_layers(file):
    image = ImageOps.exif_transpose(Image.open(file)).convert("RGB").resize((128, 128))
    batch = transforms.normalize(transforms.to_tensor(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    layers = []

    def record_layer(module, inputs, output):
        _, slopes, intercepts, _ = module.explain(inputs[0])
        layers.append([tensor[0].numpy() for tensor in (inputs[0], output, slopes, intercepts)])

    hooks = [
        module.register_forward_hook(record_layer)
        for module in load_cached_model().modules()
        if isinstance(module, DyReLU)
    ]
    with torch.no_grad():
        load_cached_model()(batch[None])
    for handle in hooks:
        handle.remove()
    return layers


st.title("Plain Streamlit")
layer_number = st.slider("Layer", 1, 34, 20)
if "floor" in st.query_params:
    st.plotly_chart(go.Figure(go.Scatter(y=[0, layer_number, 1])))
    st.stop()

upload = st.file_uploader("Photo")
inputs, outputs, slopes, intercepts = capture_layers(upload or str(samples()[0].path))[layer_number - 1]
x = np.linspace(inputs.min(), inputs.max(), 50)
curves = (slopes[..., None] * x + intercepts[..., None]).max(axis=1)
st.plotly_chart(go.Figure([go.Scatter(x=x, y=y) for y in curves[:PLOTTED_CHANNEL_COUNT]]))
counts, edges = np.histogram(inputs, 48)
st.plotly_chart(go.Figure(go.Bar(x=edges, y=counts)))
st.plotly_chart(go.Figure(go.Heatmap(z=outputs[0])))
