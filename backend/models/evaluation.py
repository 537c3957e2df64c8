"""Top-1 accuracy on a labeled directory or dataset."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from dynalens.backend.data.directory_layout import (
    describe_unlabeled_files,
    map_labels_to_indices,
    select_scored_files,
)
from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.data.loading import decode_batches, make_image_loader
from dynalens.backend.data.sources import list_image_files
from dynalens.backend.device import disable_tf32
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.batching import preprocess_batch, run_batched
from dynalens.backend.models.metadata import get_model_metadata
from dynalens.backend.progress import ProgressWrapper


@dataclass(frozen=True)
class Evaluation:
    correct_count: int
    image_count: int
    skipped: tuple[str, ...]  # messages about skipped files
    split: str  # describes which split was evaluated
    classes: tuple[str, ...]  # the classes with an evaluated image, in the model's order

    @property
    def top1(self) -> float:
        return 100 * self.correct_count / self.image_count


def evaluate_directory(
    model: nn.Module,
    directory: Path,
    *,
    crop: bool = True,
    progress: ProgressWrapper = iter,
) -> Evaluation:
    """`model` must be in evaluation mode. `crop=False` only resizes the images, for pre-cropped data."""
    metadata = get_model_metadata(model)
    if not metadata.classes:
        raise DynalensError(f"The model has no class names to match against the sub-folders of {directory}.")
    preprocessing = metadata.preprocessing
    if not crop:
        preprocessing = preprocessing.model_copy(update={"crop_mode": "squash", "crop_pct": 1.0})
    files, split = select_scored_files(list_image_files(directory), metadata.classes)
    label_warnings = describe_unlabeled_files(files)
    index_by_label = map_labels_to_indices(
        (file.label for file in files if file.label), metadata.classes, label_warnings
    )
    matched_files = [file for file in files if file.label in index_by_label]
    if not matched_files:
        example_classes = ", ".join(map(repr, metadata.classes[:3]))
        raise DynalensError(
            f"{directory} has no photos in sub-folders named after the model's classes "
            f"({example_classes}, …). Split: {split}."
        )

    def evaluate_files(batch_size: int) -> Evaluation:
        skipped = label_warnings.copy()
        correct_count = 0
        labels: list[int] = []
        for images, decoded_files in decode_batches(
            matched_files, make_image_loader(preprocessing), batch_size, skipped, progress
        ):
            batch_labels = [index_by_label[file.label] for file in decoded_files]
            predictions = _predict_classes(model, images).cpu()
            correct_count += int((predictions == torch.tensor(batch_labels)).sum())
            labels += batch_labels
        classes = tuple(metadata.classes[index] for index in sorted(set(labels)))
        return Evaluation(correct_count, len(labels), tuple(skipped), split, classes)

    return run_batched(model, evaluate_files)


def compute_correctness(model: nn.Module, dataset: ImageDataset, progress: ProgressWrapper = iter) -> Tensor:
    """Return whether each top-1 prediction equals its label. `model` must be in evaluation mode."""

    def predict_batches(batch_size: int) -> Tensor:
        batches = progress(dataset.split_batches(batch_size))
        return torch.cat([_predict_classes(model, batch.gather_images()) for batch in batches])

    return run_batched(model, predict_batches).cpu() == dataset.labels


@torch.inference_mode()
@disable_tf32()
def _predict_classes(model: nn.Module, images: Tensor) -> Tensor:
    logits: Tensor = model(preprocess_batch(model, images))
    return logits.argmax(1)
