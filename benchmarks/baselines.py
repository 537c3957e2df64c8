"""The baselines' models and hooks, as they are commonly written."""

import copy
from contextlib import contextmanager

from dynalens.backend import DyReLU


class ReferenceDyReLU(DyReLU):
    """The common formulation: permute to channels last, stack the lines, and take `max`."""

    def forward(self, x):
        slopes, intercepts = self.compute_coefficients(x)
        y = (x.permute(2, 3, 0, 1).unsqueeze(-1) * slopes + intercepts).max(-1)[0].permute(2, 3, 0, 1)
        return y if self.ceiling is None else y.clamp(max=self.ceiling)


def copy_with_reference_dyrelu(model, layer_class=ReferenceDyReLU):
    """A copy with the same weights, whose DY-ReLU layers are of the class `layer_class`."""
    model_copy = copy.deepcopy(model)
    for layer in model_copy.modules():
        if isinstance(layer, DyReLU):
            layer.__class__ = layer_class
    return model_copy


@contextmanager
def register_hooks(modules, hook):
    handles = [module.register_forward_hook(hook) for module in modules]
    yield
    for handle in handles:
        handle.remove()
