"""Dynalens's public Python interface. Names load on first use, so importing this needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dynalens.backend.analysis.attribution import ClassScore as ClassScore
    from dynalens.backend.analysis.attribution import LayerCoefficient as LayerCoefficient
    from dynalens.backend.analysis.attribution import attribute as attribute
    from dynalens.backend.analysis.dataset_statistics.collector import analyse as analyse
    from dynalens.backend.analysis.interventions.effects import Effect as Effect
    from dynalens.backend.analysis.interventions.effects import mean_coefficients as mean_coefficients
    from dynalens.backend.analysis.interventions.effects import rank_layers as rank_layers
    from dynalens.backend.analysis.interventions.operations import ForceBranch as ForceBranch
    from dynalens.backend.analysis.interventions.operations import FreezeToReLU as FreezeToReLU
    from dynalens.backend.analysis.interventions.operations import SetGates as SetGates
    from dynalens.backend.analysis.interventions.operations import SetLines as SetLines
    from dynalens.backend.analysis.interventions.operations import SetThreshold as SetThreshold
    from dynalens.backend.analysis.interventions.operations import Silence as Silence
    from dynalens.backend.analysis.interventions.operations import UseCoefficients as UseCoefficients
    from dynalens.backend.analysis.sweeps.scale_experiment import enlarge as enlarge
    from dynalens.backend.analysis.sweeps.sweep import sweep as sweep
    from dynalens.backend.analysis.tracing.recorder import trace as trace
    from dynalens.backend.data.decoding import open_photo as open_photo
    from dynalens.backend.errors import DynalensError as DynalensError
    from dynalens.backend.instrumentation.layer_records import Trace as Trace
    from dynalens.backend.layers.dyrelu import DyReLU as DyReLU
    from dynalens.backend.layers.frn import TLU as TLU
    from dynalens.backend.layers.frn import FilterResponseNorm as FilterResponseNorm
    from dynalens.backend.layers.selective_kernel import SelectiveKernel as SelectiveKernel
    from dynalens.backend.layers.separable import SeparableConv2d as SeparableConv2d
    from dynalens.backend.models.graft.replace import graft as graft
    from dynalens.backend.models.loading import load_model as load_model

_MODULES = {
    "ClassScore": "analysis.attribution",
    "DyReLU": "layers.dyrelu",
    "DynalensError": "errors",
    "Effect": "analysis.interventions.effects",
    "FilterResponseNorm": "layers.frn",
    "ForceBranch": "analysis.interventions.operations",
    "FreezeToReLU": "analysis.interventions.operations",
    "LayerCoefficient": "analysis.attribution",
    "SelectiveKernel": "layers.selective_kernel",
    "SeparableConv2d": "layers.separable",
    "SetGates": "analysis.interventions.operations",
    "SetLines": "analysis.interventions.operations",
    "SetThreshold": "analysis.interventions.operations",
    "Silence": "analysis.interventions.operations",
    "TLU": "layers.frn",
    "Trace": "instrumentation.layer_records",
    "UseCoefficients": "analysis.interventions.operations",
    "analyse": "analysis.dataset_statistics.collector",
    "attribute": "analysis.attribution",
    "enlarge": "analysis.sweeps.scale_experiment",
    "graft": "models.graft.replace",
    "load_model": "models.loading",
    "mean_coefficients": "analysis.interventions.effects",
    "open_photo": "data.decoding",
    "rank_layers": "analysis.interventions.effects",
    "sweep": "analysis.sweeps.sweep",
    "trace": "analysis.tracing.recorder",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
