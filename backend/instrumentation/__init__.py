"""Intercepts the torch calls of a forward pass, and matches them to layers.

The built-in adapters are registered here, so that they exist whichever submodule is imported first.
"""

from dynalens.backend.instrumentation.adapters.activation import ActivationAdapter
from dynalens.backend.instrumentation.adapters.dyrelu import DyReLUAdapter
from dynalens.backend.instrumentation.adapters.registry import register_adapter
from dynalens.backend.instrumentation.adapters.se_gate import SEGateAdapter
from dynalens.backend.instrumentation.adapters.selective_kernel import SelectiveKernelAdapter
from dynalens.backend.instrumentation.adapters.tlu import TLUAdapter

register_adapter(ActivationAdapter())
register_adapter(DyReLUAdapter())
register_adapter(SelectiveKernelAdapter())
register_adapter(SEGateAdapter())
register_adapter(TLUAdapter())
