"""Finds the training, validation and test splits in a dataset's directory tree, from the paths alone."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import product
from typing import NamedTuple

from dynalens.backend.data.class_names import format_names, normalize_class_name
from dynalens.backend.data.sources import ImageFile, has_image_suffix
from dynalens.backend.errors import DynalensError

type ClassLookup = Callable[[str], str | None]  # from a directory name to the model's class, if any


class SplitRole(Enum):  # in order of precedence
    TRAIN = auto()
    VALIDATION = auto()
    TEST = auto()
    UNUSED = auto()


EVALUATION_ROLES = (SplitRole.VALIDATION, SplitRole.TEST)

_ROLE_PATTERNS = {
    SplitRole.TRAIN: "train|training|trainval",
    SplitRole.VALIDATION: "val|valid|validate|validation|dev|eval|evaluate|evaluation",
    SplitRole.TEST: "test|testing|holdout|heldout",
    SplitRole.UNUSED: "pred|predict|prediction|inference|unlabell?ed|extra|sample",
}
_GENERIC_WORD_PATTERN = "set|data|dataset|split|image|img|photo|pic|file|dir|folder"
_CANONICAL_NAMES = ("train", "training", "val", "valid", "validation", "test")  # in order of precedence


@dataclass(frozen=True, eq=False)
class Directory:
    files: Sequence[ImageFile]  # every file below it, in the order of the listing
    prefix_length: int = 0  # of its path, with the trailing slash

    @property
    def path(self) -> str:
        return self.files[0].name[: self.prefix_length]

    @property
    def name(self) -> str:
        return self.path[:-1].rpartition("/")[2]

    @cached_property
    def subdirectories(self) -> list["Directory"]:
        """Only those with images: annotations and documentation do not affect the layout."""
        files_by_subdirectory: dict[str, list[ImageFile]] = defaultdict(list)
        for file in self.files:
            if (slash_index := file.name.find("/", self.prefix_length)) >= 0:
                files_by_subdirectory[file.name[self.prefix_length : slash_index + 1]].append(file)
        return [
            Directory(files, self.prefix_length + len(name))
            for name, files in files_by_subdirectory.items()
            if any(has_image_suffix(file.name) for file in files)
        ]

    @cached_property
    def subdirectory_names(self) -> frozenset[str]:
        return frozenset(normalize_class_name(child.name) for child in self.subdirectories)

    @cached_property
    def is_nested(self) -> bool:
        """Whether more than half of its images are in subdirectories."""
        paths = [file.name for file in self.files if has_image_suffix(file.name)]
        nested_count = sum(path.find("/", self.prefix_length) >= 0 for path in paths)
        return 2 * nested_count > len(paths)

    def iterate_tree(self) -> Iterator["Directory"]:
        """Yield this directory and its descendants, in pre-order."""
        pending = [self]
        while pending:
            directory = pending.pop()
            yield directory
            pending += reversed(directory.subdirectories)


class SplitName(NamedTuple):
    role: SplitRole
    qualifier: str  # "seg" in `seg_train`, "bullet" in `bullet train`, "" in `training_set`


def parse_split_name(name: str) -> SplitName | None:
    """None unless the words of `name` state exactly one role."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()  # separates camelCase words
    roles: set[SplitRole] = set()
    qualifier_words = []
    for word in re.findall(r"h[oe]ld[\W_]out|[^\W\d_]+", spaced_name):
        if role := _match_role(word):
            roles.add(role)
        elif not re.fullmatch(f"({_GENERIC_WORD_PATTERN})s?", word):
            qualifier_words.append(word)
    if len(roles) > 1:
        roles.discard(SplitRole.UNUSED)
    return SplitName(roles.pop(), " ".join(qualifier_words)) if len(roles) == 1 else None


def _match_role(word: str) -> SplitRole | None:
    letters = re.sub(r"[\W_]", "", word)
    for role, pattern in _ROLE_PATTERNS.items():
        if re.fullmatch(f"({pattern})({_GENERIC_WORD_PATTERN})?s?", letters):
            return role
    return None


def is_class_directory(directory: Directory, find_class: ClassLookup) -> bool:
    """A split or a wrapper may have a class's name, but then it contains other classes."""
    if (label := find_class(directory.name)) is None:
        return False
    return all(find_class(child.name) in (None, label) for child in directory.subdirectories)


def unwrap_directory(directory: Directory, find_class: ClassLookup) -> Directory:
    """Descend through directories that only wrap another, as in `seg_train/seg_train/`."""
    while len(children := directory.subdirectories) == 1 and directory.is_nested and children[0].is_nested:
        if is_class_directory(children[0], find_class):
            break
        directory = children[0]
    return directory


def find_splits(parent: Directory, find_class: ClassLookup) -> dict[Directory, SplitRole]:
    """The subdirectories of `parent` that are splits; empty if they are classes."""
    children = parent.subdirectories
    roles = assign_roles(child for child in children if not is_class_directory(child, find_class))
    if any(role is not SplitRole.UNUSED and directory.is_nested for directory, role in roles.items()):
        roles = assign_roles(children)  # beside val/CLASS/, train/ may be a split even if it names a class
    training_splits = [directory for directory, role in roles.items() if role is SplitRole.TRAIN]
    evaluation_splits = [directory for directory, role in roles.items() if role in EVALUATION_ROLES]
    splits = training_splits + evaluation_splits
    other_directories = [child for child in children if child not in roles]

    def contains_classes(directory: Directory) -> bool:
        names = [child.name for child in unwrap_directory(directory, find_class).subdirectories]
        return directory.is_nested and (len(names) > 1 or any(map(find_class, names)))

    if training_splits and evaluation_splits:
        # "train" and "test" may be classes beside "car"; `train_set` and `val` are not.
        has_ambiguous_names = all(
            re.fullmatch("(train|test)(ing|s)?", directory.name.casefold()) for directory in splits
        )
        if other_directories and has_ambiguous_names and not any(map(contains_classes, training_splits)):
            return {}
        return roles
    if not other_directories:
        return roles if any(map(contains_classes, splits)) else {}
    for directory in filter(contains_classes, splits):
        class_root = unwrap_directory(directory, find_class)
        if any(find_class(child.name) for child in class_root.subdirectories):
            return roles
        if directory in training_splits:
            if all(class_root.subdirectory_names & other.subdirectory_names for other in other_directories):
                return roles
            raise DynalensError(
                f"The layout is ambiguous: {directory.path} may be a training split, or a class beside "
                f"{format_paths(other_directories)}. If it is a split, use it alone or add val/; if it is a "
                "class, move all class directories into a new train/."
            )
    return {}


def assign_roles(directories: Iterable[Directory]) -> dict[Directory, SplitRole]:
    """A qualified name needs a counterpart: `seg_train` has `seg_test`, and `bullet train` has none."""
    names = {directory: name for directory in directories if (name := parse_split_name(directory.name))}
    paired_directories = {
        first
        for first, second in product(names, names)
        if names[first].role is not names[second].role
        and (
            names[first].qualifier == names[second].qualifier
            or first.subdirectory_names & second.subdirectory_names
        )
    }
    return {
        directory: name.role
        for directory, name in names.items()
        if not name.qualifier or directory in paired_directories
    }


def select_split(candidates: Sequence[Directory], roles: dict[Directory, SplitRole]) -> Directory | None:
    """Canonical names take precedence, then validation over test. A tie raises `DynalensError`."""

    def get_rank(directory: Directory) -> int:
        name = directory.name.casefold()
        if name in _CANONICAL_NAMES:
            return _CANONICAL_NAMES.index(name)
        return len(_CANONICAL_NAMES) + roles[directory].value

    if not candidates:
        return None
    best_rank = min(map(get_rank, candidates))
    best_candidates = [directory for directory in candidates if get_rank(directory) == best_rank]
    if len(best_candidates) > 1:
        is_training = roles[best_candidates[0]] is SplitRole.TRAIN
        description, canonical_name = ("training", "train") if is_training else ("validation", "val")
        raise DynalensError(
            f"The layout is ambiguous: each of {format_paths(best_candidates)} could be the {description} "
            f"split. Keep exactly one under the name {canonical_name}/."
        )
    return best_candidates[0]


def format_paths(directories: Iterable[Directory]) -> str:
    return format_names([directory.path for directory in directories], max_count=4)
