import torch

from tests.backend.layers.helpers import create_layer_stack


def test_fullgraph_compile_with_autocast_and_channels_last():
    model = create_layer_stack()
    x = torch.randn(8, 3, 12, 12)
    expected = model(x)
    model.to(memory_format=torch.channels_last)
    # "aot_eager" traces forward and backward like the default backend, but needs no C++ compiler.
    for runner in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            y = runner(x.contiguous(memory_format=torch.channels_last))
        y.sum().backward()
        assert (y - expected).norm() < 0.05 * expected.norm()
        assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
