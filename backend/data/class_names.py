"""Maps directory names to class names, and identifies hidden and system files."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

from timm.data import ImageNetInfo

_NAME_CACHE_SIZE = 2**15  # above ImageNet-21k's class count
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "$recycle.bin", "@eadir"}


def decode_class_name(directory_name: str) -> str:
    """Escape undecodable bytes, normalize to NFC, and replace a WordNet ID with its ImageNet class name."""
    name = unicodedata.normalize("NFC", directory_name.encode(errors="backslashreplace").decode())
    return get_imagenet_classes().get(name, name)


def is_content_name(name: str) -> bool:
    """False for a hidden or system file or directory."""
    return not (name.startswith(".") or name.casefold() in _SYSTEM_NAMES)


def is_content_path(path: str) -> bool:
    return all(map(is_content_name, path.split("/")))


def find_class_index(directory_name: str, classes: Sequence[str]) -> int | None:
    """Match by name or WordNet ID, or else the unique class that differs only in case or separators."""
    name = directory_name if directory_name in classes else decode_class_name(directory_name)
    if name in classes:
        return classes.index(name)
    for normalize in normalize_class_name, _normalize_to_alphanumeric:
        key = normalize(name)
        matches = [index for index, label in enumerate(classes) if key and normalize(label) == key]
        if len(matches) == 1:
            return matches[0]
    return None


@lru_cache(_NAME_CACHE_SIZE)
def normalize_class_name(name: str) -> str:
    """Equal for `Cat`, `cat` and `cat `. A single letter keeps its case: `A` and `a` are two classes."""
    name = " ".join(name.split())
    return name if len(name) == 1 else name.casefold()


@lru_cache(_NAME_CACHE_SIZE)
def _normalize_to_alphanumeric(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold()))


def format_names(names: Sequence[str], max_count: int = 10) -> str:
    """The first `max_count` of `names`, and the number omitted."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix


def describe_split_and_classes(split: str, classes: Sequence[str], max_count: int = 10) -> str:
    return f"Split: {split}. Classes: {format_names(classes, max_count) or 'none'}."


@cache
def get_imagenet_classes(subset: str = "imagenet-1k") -> dict[str, str]:
    """Short, unique names of ImageNet's classes by WordNet ID, in logit order."""
    descriptions = ImageNetInfo(subset).label_descriptions(as_dict=True)
    names = {wnid: text.split(",")[0] for wnid, text in descriptions.items()}  # type: ignore[union-attr]
    name_counts = Counter(names.values())
    return {wnid: name if name_counts[name] == 1 else f"{name} ({wnid})" for wnid, name in names.items()}
