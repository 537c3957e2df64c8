"""Creates an `Experiment` from image files and `TrainingOptions`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from dynalens.backend.data.class_names import decode_class_name
from dynalens.backend.data.datasets import UNLABELED, read_dataset
from dynalens.backend.data.sources import ImageFiles
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.architectures import require_image_input
from dynalens.backend.models.graft.variants import get_variant
from dynalens.backend.models.metadata import ModelMetadata, attach_model_metadata, get_model_metadata
from dynalens.backend.models.model_card import CUSTOM_ARCHITECTURE
from dynalens.backend.models.user_factory import load_any_model
from dynalens.backend.progress import ProgressWrapper
from dynalens.backend.training.base_model import resolve_base_model
from dynalens.backend.training.batch_norm import has_default_batch_norm_statistics
from dynalens.backend.training.callbacks import FITTING_LABEL, READING_LABEL, TrainingCallback
from dynalens.backend.training.config import resolve_config
from dynalens.backend.training.distillation import TeacherEnsemble
from dynalens.backend.training.experiment import Experiment
from dynalens.backend.training.initialization import BASE_VARIANT
from dynalens.backend.training.linear_probe import fit_linear_probe, slice_pretrained_head
from dynalens.backend.training.options import TrainingOptions

# Random crops magnify objects, so training from scratch uses crops smaller than the input size.
REDUCED_CROP_FRACTION = 0.8
MIN_INPUT_SIZE_FOR_REDUCED_CROP = 128  # pixels


def create_experiment(
    image_files: ImageFiles,
    dataset_name: str,
    options: TrainingOptions,
    variants: Sequence[str],
    callback: TrainingCallback,
    *,
    device: torch.device,
    spill_directory: Path | None = None,
    skipped: Sequence[str] = (),
) -> Experiment:
    """Load the base model, decode the images and prepare the head.

    Args:
        variants: Only validated here, so that an unknown name fails before the images are decoded.
        spill_directory: Holds the decoded images if they do not fit in memory.
        skipped: Messages about inputs that the caller skipped; prepended to `data.skipped`.
    """
    for variant in set(variants) - {BASE_VARIANT}:
        get_variant(variant)
    base = resolve_base_model(options)
    base_model = base.create_model()
    if base.architecture == CUSTOM_ARCHITECTURE and has_default_batch_norm_statistics(base_model):
        options = options.model_copy(update={"scratch": True})
    if options.freeze_base and options.from_scratch:
        raise DynalensError(
            f"--graft-alone needs a trained base, but {base.title} would be trained from scratch."
        )

    base_metadata = get_model_metadata(base_model)
    preprocessing = base_metadata.preprocessing
    requested_size = (options.image_size, options.image_size)
    is_input_resized = bool(options.image_size) and preprocessing.size != requested_size
    if is_input_resized:
        preprocessing = preprocessing.model_copy(update={"size": requested_size})
    attach_model_metadata(base_model, ModelMetadata(preprocessing))
    require_image_input(base_model)
    crop_size = _select_crop_size(base_model, options)

    teacher = None
    if options.teachers:
        teacher = TeacherEnsemble([load_any_model(name).to(device) for name in options.teachers])
    read_progress: ProgressWrapper = partial(callback.track_progress, label=READING_LABEL)
    data = read_dataset(
        image_files,
        preprocessing,
        seed=options.seed,
        device=device,
        teacher_classes=teacher.classes if teacher else None,
        spill_directory=spill_directory,
        progress=read_progress,
    )
    data = replace(data, skipped=(*skipped, *data.skipped))
    has_unlabeled_images = bool((data.validation.labels == UNLABELED).any())
    if teacher and has_unlabeled_images:
        data = replace(data, validation=teacher.label_dataset(data.validation, read_progress))

    head = None
    if not options.from_scratch:
        head = slice_pretrained_head(base_model, base_metadata.classes, data.classes)
        if head is None and teacher is None:
            fit_progress = partial(callback.track_progress, label=FITTING_LABEL)
            head = fit_linear_probe(base_model.to(device), data.training, len(data.classes), fit_progress)
    return Experiment(
        options=options,
        base=base,
        data=data,
        dataset_name=decode_class_name(dataset_name),
        metadata=ModelMetadata(preprocessing, data.classes),
        config=resolve_config(options, len(data.training), crop_size),
        device=device,
        teacher=teacher,
        has_teacher_labels=has_unlabeled_images,
        head=head,
        is_input_resized=is_input_resized,
    )


def _select_crop_size(model: nn.Module, options: TrainingOptions) -> int:
    input_size = min(get_model_metadata(model).preprocessing.size)
    # A pretrained base's BatchNorm statistics depend on the input size, as do the features of small maps.
    if options.from_scratch and input_size >= MIN_INPUT_SIZE_FOR_REDUCED_CROP and not options.min_crop_area:
        reduced_size = round(input_size * REDUCED_CROP_FRACTION)
        # Transformers, and models that flatten their feature maps, accept only one input size.
        with suppress(DynalensError):
            require_image_input(model, reduced_size)
            return reduced_size
    require_image_input(model, input_size)
    return input_size
