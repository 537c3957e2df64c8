"""The pages under Learn. Each is a package with `page.render_page()`, imported on the first request."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple


class Lab(NamedTuple):
    url_path: str  # public: saved links contain it
    title: str
    module_name: str


LABS = (
    Lab("atlas", "Activation atlas", "atlas"),
    Lab("build-dyrelu", "Build a DY-ReLU", "build_dyrelu"),
    Lab("dead-relus", "Dead ReLUs", "dead_relus"),
    Lab("overconfidence", "Overconfidence", "overconfidence"),
    Lab("normalisation", "Normalisation", "normalization"),
    Lab("separable", "Separable convolution", "separable"),
    Lab("selective-kernel", "Selective Kernel", "selective_kernel"),
    Lab("search", "Search for an activation", "search"),
)


def create_page_renderer(lab: Lab) -> Callable[[], None]:
    return lambda: import_module(f"{__name__}.{lab.module_name}.page").render_page()
