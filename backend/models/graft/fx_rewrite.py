"""Gives every activation call a separate module, so that a graft can replace each call independently.

torchvision's ResNet calls one ReLU module on inputs of different widths, and many models call `F.relu`.
"""

import copy
import inspect
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import torch.nn.functional as F
from torch import Tensor, fx, nn

from dynalens.backend.instrumentation.interceptor import InterceptedCall, intercept_calls
from dynalens.backend.layers.activations import ACTIVATION_FUNCTIONS, get_activation_kind
from dynalens.backend.models.graft.targets import GATE_KINDS, is_activation
from dynalens.backend.torch_compat import list_child_registrations, override_module_call


class FunctionalActivation(nn.Module):
    """Wraps a call such as `F.leaky_relu(x, 0.2)` in a module."""

    def __init__(
        self, function: Callable[..., Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        super().__init__()
        self.function = function
        self.args = args
        self.kwargs = kwargs

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.args, **self.kwargs)


def materialize_activation_modules(model: nn.Module, example: Tensor) -> None:
    """Rewrite `model` in place, preserving its output. A `forward` that torch.fx cannot trace is skipped."""
    calls = list_activation_calls(model, example)
    activation_paths = {call.path for call in calls if call.is_module_call and call.path}
    if _copy_aliased_modules(model, {model.get_submodule(path) for path in activation_paths}):
        calls = list_activation_calls(model, example)
    call_counts = Counter(call.path for call in calls if call.is_module_call and call.path)
    reused_modules = {model.get_submodule(path) for path, count in call_counts.items() if count > 1}
    functional_caller_paths = {call.path for call in calls if not call.is_module_call}
    for path, module in list(model.named_modules()):
        if path in functional_caller_paths or reused_modules.intersection(module.children()):
            _rewrite_forward(module, reused_modules)


def list_activation_calls(model: nn.Module, example: Tensor) -> list[InterceptedCall]:
    calls = []

    def record_call(call: InterceptedCall) -> Any:
        calls.append(call)
        return call.run()

    intercept_calls(model, example, record_call, ACTIVATION_FUNCTIONS)
    return list(filter(is_activation, calls))


def _copy_aliased_modules(model: nn.Module, activations: set[nn.Module]) -> bool:
    """Replace each repeated registration of one of `activations` with a copy. Return whether any was."""
    registration_counts: Counter[nn.Module] = Counter()
    for parent in list(model.modules()):
        for name, child in list_child_registrations(parent):
            if child in activations:
                registration_counts[child] += 1
                if registration_counts[child] > 1:
                    setattr(parent, name, copy.deepcopy(child))
    return any(count > 1 for count in registration_counts.values())


def _rewrite_forward(module: nn.Module, reused_modules: set[nn.Module]) -> None:
    parameters = list(inspect.signature(module.forward).parameters.values())
    if len(parameters) != 1 or parameters[0].kind != inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return
    # Tracing treats `self.training` as a constant, so each mode needs a separate graph.
    try:
        eval_graph = _trace_forward(module, parameters[0].name, training=False)
        train_graph = _trace_forward(module, parameters[0].name, training=True)
    except Exception:  # torch.fx raises many exception types on input-dependent control flow
        return
    eval_modules = _redirect_activation_calls(eval_graph, module, reused_modules)
    train_modules = _redirect_activation_calls(train_graph, module, reused_modules)
    if not eval_modules or eval_modules.keys() != train_modules.keys():
        return
    for name, child in eval_modules.items():
        module.add_module(name, child.train(module.training))
    eval_forward = type(fx.GraphModule(module, eval_graph)).forward
    train_forward = type(fx.GraphModule(module, train_graph)).forward

    def forward(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        traced_forward = train_forward if self.training else eval_forward
        return traced_forward(self, *args, **kwargs)

    # A subclass keeps the module's other methods and attributes, which a GraphModule would lose.
    module.__class__ = type(type(module).__name__, (type(module),), {"forward": forward})


def _trace_forward(module: nn.Module, input_name: str, *, training: bool) -> fx.Graph:
    """Trace `module.forward`, with every submodule as a leaf.

    `fx.Tracer` is not used, because it patches `nn.Module` for all threads while it runs.
    """
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    x = fx.Proxy(graph.placeholder(input_name), tracer)
    proxies_by_tensor_id = {
        id(tensor): tracer.create_proxy("get_attr", name, (), {})
        for name, tensor in chain(module.named_parameters(), module.named_buffers())
    }
    proxied_module = copy.deepcopy(module, proxies_by_tensor_id)  # the memo substitutes the proxies

    def record_module_call(path: str, *args: Any, **kwargs: Any) -> fx.Proxy:
        return tracer.create_proxy("call_module", path, args, kwargs)

    for path, submodule in proxied_module.train(training).named_modules():
        if path:
            override_module_call(submodule, partial(record_module_call, path))
    graph.output(tracer.create_arg(proxied_module.forward(x)))
    for node in graph.find_nodes(op="get_attr"):
        if not node.users:
            graph.erase_node(node)
    return graph


def _redirect_activation_calls(
    graph: fx.Graph, parent: nn.Module, reused_modules: set[nn.Module]
) -> dict[str, nn.Module]:
    """Point each functional activation call, and each repeat call of `reused_modules`, at a new module.

    Returns the new modules by name: `relu`, `relu_2` and so on.
    """
    new_modules: dict[str, nn.Module] = {}
    called_modules = set()
    for node in graph.nodes:
        function: Any = getattr(Tensor, node.target, None) if node.op == "call_method" else node.target
        if node.op == "call_module" and (callee := parent.get_submodule(node.target)) in reused_modules:
            if callee not in called_modules:
                called_modules.add(callee)
                continue
            base_name = node.target.replace(".", "_")
            module = copy.deepcopy(callee)
        elif function in ACTIVATION_FUNCTIONS and node.users and node.all_input_nodes == list(node.args[:1]):
            base_name = "hardtanh" if function is F.hardtanh else get_activation_kind(function, {})
            if base_name in GATE_KINDS:
                continue
            module = FunctionalActivation(function, node.args[1:], dict(node.kwargs))
        else:
            continue
        name = base_name
        suffix = 1
        while hasattr(parent, name) or name in new_modules:
            suffix += 1
            name = f"{base_name}_{suffix}"
        new_modules[name] = module
        node.op = "call_module"
        node.target = name
        node.args = node.args[:1]
        node.kwargs = {}
    return new_modules
