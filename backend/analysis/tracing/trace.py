"""The result of `trace`, and its JSON and NPZ formats."""

import io
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dynalens.backend.array_types import FloatArray, UInt8Array
from dynalens.backend.instrumentation.layer_records import LayerRecord

NPZ_VERSION = 1


class Prediction(NamedTuple):
    index: int  # type: ignore[assignment]  # shadows the unused method tuple.index
    label: str
    probability: float

    def as_json(self) -> dict[str, Any]:
        return {"index": self.index, "label": self.label, "probability": self.probability}


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One forward pass of one image. It is read-only, and `trace[name]` returns a layer.

    Attributes:
        picture: The uint8 input image after resizing and cropping, (height, width, 3).
        logits: (classes,), or empty if the model is not a classifier.
        predictions: The five most probable classes.
        layers: One record per layer call, in execution order.
    """

    picture: UInt8Array
    logits: FloatArray
    predictions: tuple[Prediction, ...]
    layers: tuple[LayerRecord, ...]

    def __getitem__(self, name: str) -> LayerRecord:
        return {layer.name: layer for layer in self.layers}[name]

    def filter_layers[L: LayerRecord](self, layer_type: type[L]) -> list[L]:
        return [layer for layer in self.layers if isinstance(layer, layer_type)]

    @property
    def nbytes(self) -> int:
        arrays = (array for layer in self.layers for array in layer.get_arrays().values())
        return self.picture.nbytes + sum(array.nbytes for array in arrays)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the trace as an NPZ file.

        Args:
            path: The output path. No suffix is added.

        Raises:
            OSError: `path` cannot be written.
        """
        Path(path).write_bytes(self.as_npz())

    def as_npz(self) -> bytes:
        """Return a file that `numpy.load` reads without pickle. docs/sharing.md lists the keys."""
        arrays: dict[str, Any] = {
            "format_version": NPZ_VERSION,
            "picture": self.picture,
            "logits": self.logits,
            "top_indices": np.array([prediction.index for prediction in self.predictions], int),
            "top_labels": np.array([prediction.label for prediction in self.predictions], str),
            "top_probabilities": np.array([prediction.probability for prediction in self.predictions], float),
            "names": np.array([layer.name for layer in self.layers], str),
            "kinds": np.array([layer.kind for layer in self.layers], str),
        }
        for layer in self.layers:
            for key, value in {**layer.get_arrays(), **layer.get_settings()}.items():
                if value is not None:
                    arrays[f"{layer.name}/{key}"] = value
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()

    def as_json(self) -> dict[str, Any]:
        """Return what `dynalens inspect` prints: the predictions, and each layer without its maps."""
        return {
            "predictions": [prediction.as_json() for prediction in self.predictions],
            "layers": [layer.as_json() for layer in self.layers],
        }

    def __repr__(self) -> str:
        return f"Trace({len(self.layers)} layers, predictions={self.predictions[:1]})"
