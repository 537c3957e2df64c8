"""Records one forward pass of any model as a `Trace`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from dynalens.backend.analysis.interventions.operations import Intervention, InterventionRunner
from dynalens.backend.analysis.tracing.trace import Prediction, Trace
from dynalens.backend.data.decoding import ImageLike, to_srgb_image
from dynalens.backend.data.transforms import normalize_images, resize_and_crop
from dynalens.backend.device import get_reference_parameter
from dynalens.backend.errors import DynalensError
from dynalens.backend.instrumentation.interceptor import InterceptedCall, get_output
from dynalens.backend.instrumentation.layer_matching import LayerHandler, intercept_layers
from dynalens.backend.instrumentation.layer_records import LayerRecord
from dynalens.backend.instrumentation.transfer_buffer import HostTransferBuffer
from dynalens.backend.models.logits import extract_logits
from dynalens.backend.models.metadata import get_model_metadata

TOP_K = 5


def trace(model: nn.Module, image: ImageLike, interventions: Sequence[Intervention] = ()) -> Trace:
    """Run `image` through `model` once, in evaluation mode, and record every activation.

    Args:
        model: Any module that takes a batch of images. It is not modified, so threads may share it.
        image: A Pillow image or an image file. It gets the model's preprocessing.
        interventions: Applied in order, for this forward pass only.

    Returns:
        The input image, the logits, the top predictions and one record per layer.

    Raises:
        DynalensError: `image` cannot be decoded, an intervention matches no layer or has invalid values,
            or the logits are not finite.
    """
    metadata = get_model_metadata(model)
    input_image = resize_and_crop(to_srgb_image(image), metadata.preprocessing)
    input_image.flags.writeable = False
    batch = normalize_images(
        torch.tensor(input_image[None]), metadata.preprocessing, get_reference_parameter(model)
    ).contiguous()  # the model may call `.view`
    buffer = HostTransferBuffer()
    with InterventionRunner(interventions) as runner:
        recorder = _LayerRecorder(runner.run_layer, buffer)
        output = intercept_layers(model, batch, recorder.record_layer)

    batch_logits = extract_logits(model, output)
    get_logits = buffer.add_tensor(batch.new_empty(0) if batch_logits is None else batch_logits[0])
    buffer.copy_to_host()
    logits = get_logits()
    if not np.isfinite(logits).all():
        raise DynalensError("The network's output is not finite, so its weights are probably broken.")
    top_k = torch.tensor(logits).softmax(0).topk(min(TOP_K, len(logits)))
    predictions = tuple(
        Prediction(index, metadata.get_label(index, len(logits)), probability)
        for index, probability in zip(top_k.indices.tolist(), top_k.values.tolist(), strict=True)
    )
    return Trace(input_image, logits, predictions, recorder.build_records())


class _LayerRecorder:
    def __init__(self, run_layer: LayerHandler, buffer: HostTransferBuffer) -> None:
        self.run_layer = run_layer
        self.buffer = buffer
        self.record_builders: list[Callable[[], LayerRecord]] = []

    def record_layer(self, name: str, call: InterceptedCall) -> Any:
        adapter = call.adapter
        kind = adapter.get_kind(call)
        # Copy the input first: the call may be in-place.
        get_input_maps = self.buffer.add_tensor(call.to_feature_maps(call.input))
        result = self.run_layer(name, call)
        get_output_maps = self.buffer.add_tensor(call.to_feature_maps(get_output(result)))
        create_record = adapter.prepare_record(call, result, self.buffer)
        self.record_builders.append(
            lambda: create_record(
                name=name, kind=kind, input_maps=get_input_maps(), output_maps=get_output_maps()
            )
        )
        return result

    def build_records(self) -> tuple[LayerRecord, ...]:
        """Requires a prior `buffer.copy_to_host()`."""
        return tuple(build_record() for build_record in self.record_builders)
