"""Decodes image files into a training set and a validation set."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from dynalens.backend.data.class_names import describe_split_and_classes, format_names
from dynalens.backend.data.directory_layout import (
    DirectoryLayout,
    LabeledFile,
    map_labels_to_indices,
    read_layout,
)
from dynalens.backend.data.image_dataset import ImageDataset
from dynalens.backend.data.loading import decode_batches, make_image_loader, materialize_images
from dynalens.backend.data.preprocessing import Preprocessing
from dynalens.backend.data.sources import ImageFiles
from dynalens.backend.errors import DynalensError
from dynalens.backend.progress import ProgressWrapper

VALIDATION_FRACTION = 0.2
MIN_IMAGES_PER_CLASS = 2  # one for training and one for validation
DECODE_BATCH_SIZE = 64
UNLABELED = -1  # the label of an image that has no class


@dataclass(frozen=True)
class DatasetSplits:
    training: ImageDataset
    validation: ImageDataset
    classes: tuple[str, ...]
    skipped: tuple[str, ...]  # a message for each skipped file, directory or class
    duplicate_count: int  # of validation images that are also in the training set
    digest: str  # SHA-256 of the classes, the images, their labels and the split
    split: str = ""  # describes where `training` and `validation` come from

    def describe(self) -> str:
        return (
            f"{len(self.training):,} photos for training and {len(self.validation):,} for validation, "
            f"in {len(self.classes):,} classes; {len(self.skipped):,} skipped. "
            + describe_split_and_classes(self.split, self.classes)
        )


class TrainingFiles(NamedTuple):
    file_count: int  # in class directories of the splits in use
    classes: tuple[str, ...]
    split: str


def validate_training_files(files: ImageFiles) -> TrainingFiles:
    """Raise the `DynalensError` that `read_dataset` would raise without a teacher.

    Decodes only until each class has `MIN_IMAGES_PER_CLASS` readable images.
    """
    layout = _read_training_layout(files, None)
    readable_files = _sample_readable_files(layout.training_files, MIN_IMAGES_PER_CLASS)
    classes = _select_classes(layout.training_files, readable_files, [])
    validation_labels = (file.label for file in _sample_readable_files(layout.validation_files, 1))
    _require_validation_images(layout, len(map_labels_to_indices(validation_labels, classes, [])))
    file_count = len(layout.training_files) + len(layout.validation_files)
    return TrainingFiles(file_count, classes, _describe_split(layout))


def read_dataset(
    files: ImageFiles,
    preprocessing: Preprocessing,
    *,
    seed: int,
    device: torch.device,
    teacher_classes: tuple[str, ...] | None = None,
    spill_directory: Path | None = None,
    progress: ProgressWrapper = iter,
) -> DatasetSplits:
    """Decode `files`, label them by directory, and split them.

    Args:
        seed: Determines the split if `files` has no validation directory.
        teacher_classes: The classes of a teacher model. With these, images need no labels.
        spill_directory: Where images are memory-mapped if they do not fit on `device`.
    """
    layout = _read_training_layout(files, teacher_classes)
    skipped = layout.skipped
    labeled_files = layout.training_files + layout.validation_files
    decoded_files: list[LabeledFile] = []
    digests: list[bytes] = []

    def decode_and_hash_batches() -> Iterator[Tensor]:
        load_image = make_image_loader(preprocessing)
        for batch, batch_files in decode_batches(
            labeled_files, load_image, DECODE_BATCH_SIZE, skipped, progress
        ):
            decoded_files.extend(batch_files)
            digests.extend(hashlib.sha256(image.tobytes()).digest() for image in batch.numpy())
            yield batch

    max_shape = (len(labeled_files), *preprocessing.size, 3)
    images = materialize_images(decode_and_hash_batches(), max_shape, device, spill_directory)
    validation_ids = {id(file) for file in layout.validation_files}
    training_indices = [index for index, file in enumerate(decoded_files) if id(file) not in validation_ids]
    validation_indices = [index for index, file in enumerate(decoded_files) if id(file) in validation_ids]
    label_names = [file.label for file in decoded_files]
    labels = [UNLABELED] * len(decoded_files)

    def assign_labels(indices: list[int], class_indices: dict[str, int]) -> list[int]:
        """Set `labels` for the `indices` whose name is in `class_indices`, and return those."""
        labeled_indices = [index for index in indices if label_names[index] in class_indices]
        for index in labeled_indices:
            labels[index] = class_indices[label_names[index]]
        return labeled_indices

    if teacher_classes:
        classes = teacher_classes
    else:
        readable_files = [decoded_files[index] for index in training_indices]
        classes = _select_classes(layout.training_files, readable_files, skipped)
        class_indices = {name: index for index, name in enumerate(classes)}
        training_indices = assign_labels(training_indices, class_indices)
    unmatched_messages: list[str] = []
    validation_class_indices = map_labels_to_indices(
        (label_names[index] for index in validation_indices), classes, unmatched_messages
    )
    if validation_class_indices or not teacher_classes:  # otherwise the teacher labels the validation set
        skipped += unmatched_messages
        validation_indices = assign_labels(validation_indices, validation_class_indices)

    _require_validation_images(layout, len(validation_indices))
    if not validation_indices:
        training_indices, validation_indices = split_stratified(training_indices, labels, digests, seed)
    if len(training_indices) < 2 or not validation_indices:
        raise DynalensError(
            "Training needs at least 2 readable photos for training and 1 for validation, "
            f"and found {len(training_indices):,} and {len(validation_indices):,}."
        )

    dataset = ImageDataset.from_tensors(images, torch.tensor(labels))
    training_digests = {digests[index] for index in training_indices}
    return DatasetSplits(
        dataset.select(training_indices),
        dataset.select(validation_indices),
        classes,
        tuple(skipped),
        duplicate_count=sum(digests[index] in training_digests for index in validation_indices),
        digest=_compute_dataset_digest(classes, (training_indices, validation_indices), labels, digests),
        split=_describe_split(layout),
    )


def split_stratified(
    indices: Sequence[int], labels: Sequence[int], digests: Sequence[bytes], seed: int
) -> tuple[list[int], list[int]]:
    """Split `indices` into training and validation indices, with `VALIDATION_FRACTION` of each class.

    The split depends on `seed` and the image `digests`, not on file names. Duplicates stay in one split.
    """
    indices_by_class: dict[int, list[int]] = defaultdict(list)
    for index in sorted(indices, key=lambda index: hashlib.sha256(b"%d" % seed + digests[index]).digest()):
        indices_by_class[labels[index]].append(index)
    training_indices, validation_indices = [], []
    for _, class_members in sorted(indices_by_class.items()):
        target_count = max(1, round(VALIDATION_FRACTION * len(class_members)))
        boundaries = [
            position
            for position in range(1, len(class_members))
            if digests[class_members[position - 1]] != digests[class_members[position]]
        ]
        validation_count = min(boundaries, key=lambda count: abs(count - target_count), default=target_count)
        validation_indices += class_members[:validation_count]
        training_indices += class_members[validation_count:]
    return training_indices, validation_indices


def _compute_dataset_digest(
    classes: tuple[str, ...], splits: Iterable[list[int]], labels: Sequence[int], digests: Sequence[bytes]
) -> str:
    """The hashed text is part of the `.resume` fingerprint: a change makes interrupted runs unresumable."""
    contents = [[(digests[index], labels[index]) for index in indices] for indices in splits]
    return hashlib.sha256(repr((classes, contents)).encode()).hexdigest()


def _read_training_layout(files: ImageFiles, teacher_classes: tuple[str, ...] | None) -> DirectoryLayout:
    layout = read_layout(files, teacher_classes or (), require_labels=teacher_classes is None)
    if not layout.training_files:
        location = f" below {layout.training_path}" if layout.training_path else ""
        raise DynalensError(
            f"There are no photos in class folders{location}: give each class a sub-folder of its own."
        )
    return layout


def _describe_split(layout: DirectoryLayout) -> str:
    if layout.validation_files:
        return f"{layout.training_path} for training, {layout.validation_path} for validation"
    location = f" in {layout.training_path}" if layout.training_path else ""
    return f"{VALIDATION_FRACTION:.0%} of each class{location} held out for validation"


def _require_validation_images(layout: DirectoryLayout, usable_count: int) -> None:
    if layout.validation_files and not usable_count:
        raise DynalensError(
            f"The validation folder {layout.validation_path} has no readable photo of any training class."
        )


def _sample_readable_files(files: Iterable[LabeledFile], count_per_class: int) -> list[LabeledFile]:
    class_counts: Counter[str] = Counter()
    readable_files = []
    for file in files:
        if class_counts[file.label] < count_per_class:
            with suppress(DynalensError):
                file.file.open()
                readable_files.append(file)
                class_counts[file.label] += 1
    return readable_files


def _select_classes(
    files: list[LabeledFile], readable_files: list[LabeledFile], skipped: list[str]
) -> tuple[str, ...]:
    """The sorted labels of `files` with enough `readable_files`. Each other adds a message to `skipped`."""
    class_counts = Counter(file.label for file in readable_files)
    names = sorted({file.label for file in files})
    skipped.extend(
        f"The class {name} has {class_counts[name] or 'no'} readable photo, and needs {MIN_IMAGES_PER_CLASS}."
        for name in names
        if class_counts[name] < MIN_IMAGES_PER_CLASS
    )
    classes = tuple(name for name in names if class_counts[name] >= MIN_IMAGES_PER_CLASS)
    if len(classes) < 2:
        count_summary = format_names([f"{name} has {class_counts[name]}" for name in names])
        raise DynalensError(
            f"Training needs two classes of at least {MIN_IMAGES_PER_CLASS} readable photos, each in a "
            f"sub-folder of its own, and found {len(classes)}: {count_summary}."
        )
    return classes
