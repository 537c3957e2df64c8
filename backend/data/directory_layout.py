"""Assigns each image file a class and a split, from the paths alone.

Training calls `read_layout` and evaluation calls `select_scored_files`; both resolve the splits alike.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dynalens.backend.data.class_names import (
    decode_class_name,
    find_class_index,
    is_content_name,
    normalize_class_name,
)
from dynalens.backend.data.sources import ImageFile, ImageFiles
from dynalens.backend.data.split_detection import (
    EVALUATION_ROLES,
    ClassLookup,
    Directory,
    SplitRole,
    assign_roles,
    find_splits,
    format_paths,
    parse_split_name,
    select_split,
    unwrap_directory,
)
from dynalens.backend.errors import DynalensError


class LabeledFile(NamedTuple):
    file: ImageFile
    label: str  # "" if it is in no class directory


class DirectoryLayout(NamedTuple):
    training_files: list[LabeledFile]
    validation_files: list[LabeledFile]
    skipped: list[str]  # a message for each skipped file or directory
    training_path: str  # "" if `training_files` are not in a split directory
    validation_path: str  # "" if `validation_files` is empty


class ScoredFiles(NamedTuple):
    files: list[LabeledFile]
    split: str  # a description for display


class _Splits(NamedTuple):
    root: Directory  # inside any wrapper directories
    roles: dict[Directory, SplitRole]  # empty if `root` contains classes
    training: Directory | None
    validation: Directory | None  # a validation or test split; unlabeled only if all of those are
    validation_class_root: Directory | None  # the parent of its class directories; None if it has none


def read_layout(
    files: ImageFiles, classes: Sequence[str] = (), *, require_labels: bool = True
) -> DirectoryLayout:
    """Divide `files` into labeled training and validation files.

    Args:
        classes: The model's classes, if it has any yet.
        require_labels: If False, files outside class directories are included, and the tree may be arbitrary.
    """
    find_class = _create_class_lookup(classes)
    splits = _resolve_splits(Directory(files), find_class, require_labels=require_labels)
    if splits.roles and not splits.training and require_labels:
        raise DynalensError(f"There is no training split beside {format_paths(splits.roles)}; add train/.")
    training = splits.training or splits.root
    training_class_root = unwrap_directory(training, find_class)
    if require_labels:
        _reject_nested_splits(training_class_root, find_class)
        if not (splits.training or _is_explicit_class_root(training)):
            _reject_unnamed_splits(training.subdirectories)

    used_directories = [training]
    training_files = _label_files(training, training_class_root, find_class)
    validation_files: list[LabeledFile] = []
    validation_path = ""
    if splits.training and splits.validation and (splits.validation_class_root or not require_labels):
        used_directories.append(splits.validation)
        validation_files = _label_files(splits.validation, splits.validation_class_root, find_class)
        validation_path = splits.validation.path
    skipped = _describe_unused_files(files, splits, used_directories)
    if require_labels:
        skipped += describe_unlabeled_files(training_files + validation_files)
        training_files = [file for file in training_files if file.label]
        validation_files = [file for file in validation_files if file.label]
    training_path = training.path if splits.training else ""
    return DirectoryLayout(training_files, validation_files, skipped, training_path, validation_path)


def select_scored_files(files: ImageFiles, classes: Sequence[str]) -> ScoredFiles:
    """The validation or test split if `files` has splits, else every file. `classes` are the model's."""
    find_class = _create_class_lookup(classes)
    top_directory = Directory(files)
    splits = _resolve_splits(top_directory, find_class)
    if splits.roles and not splits.validation:
        raise DynalensError(
            f"There is no validation or test split among {format_paths(splits.root.subdirectories)}. "
            "Name one val/ or test/, or use a single one of them alone."
        )
    if splits.validation:
        scored_directory = splits.validation
        class_root = splits.validation_class_root
        unused_directories = [child for child in splits.root.subdirectories if child is not scored_directory]
        note = "" if class_root else ", which has no class directories"
        split = f"{scored_directory.path}{note} (not used: {format_paths(unused_directories)})"
    else:
        scored_directory = top_directory
        class_root = None if _has_only_wrapper(splits.root, find_class) else splits.root
        split = "all images"
        if any(map(_is_training_name, splits.root.path.split("/"))):
            split += f" ({splits.root.path} is a training split)"
    if class_root:
        _reject_nested_splits(class_root, find_class)
        _reject_repeated_classes(class_root, find_class)
    return ScoredFiles(_label_files(scored_directory, class_root, find_class), split)


def describe_unlabeled_files(files: Iterable[LabeledFile]) -> list[str]:
    return [f"{file.file.name} is in no class folder." for file in files if not file.label]


def map_labels_to_indices(
    labels: Iterable[str], classes: Sequence[str], skipped: list[str]
) -> dict[str, int]:
    """Map each of `labels` to its index in `classes`. One with no match adds a message to `skipped`."""
    class_indices = {}
    for label in dict.fromkeys(labels):
        index = find_class_index(label, classes)
        if index is not None:
            class_indices[label] = index
        elif label:
            skipped.append(f"The folder {label} names no class of this model.")
        else:
            skipped.append("Some photos are in no class folder.")
    return class_indices


def describe_empty_directories(root: Path) -> list[str]:
    """A message for each empty directory up to two levels below `root`. `ImageFiles` cannot list those."""
    paths = (path.relative_to(root) for pattern in ("*/", "*/*/") for path in sorted(root.glob(pattern)))
    return [
        f"The folder {path.as_posix()} is empty."
        for path in paths
        if all(map(is_content_name, path.parts))
        and not any(is_content_name(child.name) for child in (root / path).iterdir())
    ]


def _create_class_lookup(classes: Sequence[str]) -> ClassLookup:
    @cache
    def find_class(name: str) -> str | None:
        index = find_class_index(name, classes) if classes else None
        return None if index is None else classes[index]

    return find_class


def _resolve_splits(
    top_directory: Directory, find_class: ClassLookup, *, require_labels: bool = True
) -> _Splits:
    root = unwrap_directory(top_directory, find_class)
    roles = _find_labeled_splits(root, find_class) if require_labels else _find_unlabeled_splits(root)
    training = select_split([directory for directory in roles if roles[directory] is SplitRole.TRAIN], roles)
    class_directories = unwrap_directory(training, find_class).subdirectories if training else []
    find_training_class = _create_class_lookup([decode_class_name(child.name) for child in class_directories])

    def find_any_class(name: str) -> str | None:
        return find_class(name) or find_training_class(name)

    candidates = [directory for directory, role in roles.items() if role in EVALUATION_ROLES]
    class_roots = {}
    for directory in candidates:
        class_root = unwrap_directory(directory, find_any_class)
        children = class_root.subdirectories
        if len(children) > 1 or any(find_any_class(child.name) for child in children):
            class_roots[directory] = class_root
    validation = select_split(list(class_roots) if class_roots and require_labels else candidates, roles)
    return _Splits(root, roles, training, validation, class_roots.get(validation) if validation else None)


def _find_labeled_splits(root: Directory, find_class: ClassLookup) -> dict[Directory, SplitRole]:
    if _is_explicit_class_root(root) and not _has_split_pair(root, find_class):
        return {}
    return find_splits(root, find_class)


def _find_unlabeled_splits(root: Directory) -> dict[Directory, SplitRole]:
    """Splits need a training directory that is nested or has a validation or test sibling."""
    roles = assign_roles(root.subdirectories)
    has_evaluation_split = any(role in EVALUATION_ROLES for role in roles.values())
    has_training_split = any(
        role is SplitRole.TRAIN and (has_evaluation_split or directory.is_nested)
        for directory, role in roles.items()
    )
    return roles if has_training_split else {}


def _is_explicit_class_root(directory: Directory) -> bool:
    """The subdirectories of train/ are classes, whatever they contain. Error messages recommend this."""
    return directory.name.casefold() == "train"


def _is_training_name(name: str) -> bool:
    split_name = parse_split_name(name)
    return split_name is not None and split_name.role is SplitRole.TRAIN


def _has_only_wrapper(root: Directory, find_class: ClassLookup) -> bool:
    """Whether `root` is the top directory, and all its files are in one subdirectory that is no class."""
    if root.prefix_length or len(root.subdirectories) != 1:
        return False
    [child] = root.subdirectories
    return not find_class(child.name) and len(child.files) == len(root.files)


def _has_split_pair(parent: Directory, find_class: ClassLookup) -> bool:
    """Whether `parent` contains both a training split and a validation or test split."""
    roles = assign_roles(parent.subdirectories).values()
    return (
        SplitRole.TRAIN in roles
        and any(role in EVALUATION_ROLES for role in roles)
        and bool(find_splits(parent, find_class))
    )


def _reject_nested_splits(class_root: Directory, find_class: ClassLookup) -> None:
    """Pooling `cat/train/` with `cat/test/` would leak training images into the evaluation."""
    for directory in class_root.iterate_tree():
        if _has_split_pair(directory, find_class):
            raise DynalensError(
                f"The layout is ambiguous: the splits {format_paths(assign_roles(directory.subdirectories))} "
                f"are below the top level. Use {directory.path} alone, or arrange the files as train/CLASS/ "
                "and val/CLASS/."
            )


def _reject_unnamed_splits(directories: Sequence[Directory]) -> None:
    """`a/cat a/dog b/cat b/dog` may be splits a and b, or classes a and b."""
    if len(directories) < 2 or not all(directory.is_nested for directory in directories):
        return
    common_names = frozenset.intersection(*(directory.subdirectory_names for directory in directories))
    if len(common_names) > 1:
        raise DynalensError(
            f"The layout is ambiguous: {format_paths(directories)} contain the same subdirectories, so they "
            "may be splits or classes. If they are splits, name them train/ and val/; if they are classes, "
            "move them into a new train/."
        )


def _reject_repeated_classes(class_root: Directory, find_class: ClassLookup) -> None:
    """One class below two parents, or below a train/, suggests splits that `find_splits` did not detect."""
    parent_by_label: dict[str, Directory] = {}
    pending = [class_root]
    while pending:
        parent = pending.pop()
        for child in parent.subdirectories:
            if (label := find_class(child.name)) is None:
                pending.append(child)
            elif parent is not class_root and _is_training_name(parent.name):
                raise DynalensError(
                    f"The layout is ambiguous: {parent.path} is a training split among other images. Use "
                    "it alone, or arrange the files as train/CLASS/ and val/CLASS/."
                )
            elif (first_parent := parent_by_label.setdefault(label, parent)) is not parent:
                raise DynalensError(
                    f"The layout is ambiguous: the class {label} is in both {first_parent.path or './'} "
                    f"and {parent.path}, which may be splits. Use one of them alone, or name them train/ "
                    "and val/."
                )


def _label_files(
    directory: Directory, class_root: Directory | None, find_class: ClassLookup
) -> list[LabeledFile]:
    """A label is the outermost directory below `class_root` that names a model class, else the outermost."""

    @cache
    def get_label(parent_path: str) -> str:
        if class_root is None or not parent_path.startswith(class_root.path):
            return ""
        names = parent_path.removeprefix(class_root.path).split("/")
        for name in names:
            if name and (label := find_class(name)):
                return label
        return decode_class_name(names[0])

    labels = [get_label(file.name[: file.name.rfind("/") + 1]) for file in directory.files]
    canonical_labels = _merge_spellings(labels)
    return [
        LabeledFile(file, label if find_class(label) else canonical_labels[label])
        for file, label in zip(directory.files, labels, strict=True)
    ]


def _merge_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map `Cat`, `cat` and `cat ` to the most frequent of them, stripped. A sole spelling is unchanged."""
    spellings_by_key: dict[str, list[str]] = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        spellings_by_key[normalize_class_name(label)].append(label)
    return {
        label: spellings[0].strip() if len(spellings) > 1 else label
        for spellings in spellings_by_key.values()
        for label in spellings
    }


def _describe_unused_files(
    files: ImageFiles, splits: _Splits, used_directories: Sequence[Directory]
) -> list[str]:
    """One message for each directory or file that is outside `used_directories`."""
    used_paths = tuple(directory.path for directory in used_directories)
    root_path = splits.root.path
    unlabeled_path = None
    if splits.validation and not splits.validation_class_root:
        unlabeled_path = splits.validation.path
    messages = []
    for file in files:
        if file.name.startswith(used_paths):
            continue
        is_in_root = file.name.startswith(root_path)
        slash_index = file.name.find("/", len(root_path)) if is_in_root else file.name.rfind("/")
        path = file.name[: slash_index + 1]
        if slash_index < 0 or root_path.startswith(path):
            messages.append(f"{file.name} is in no class folder.")
        elif path == unlabeled_path:
            messages.append(f"The directory {path} has no class directories, so it cannot be scored.")
        else:
            messages.append(f"The directory {path} is outside {' and '.join(used_paths)}.")
    return list(dict.fromkeys(messages))
