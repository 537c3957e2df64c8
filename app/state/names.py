"""Unique names for images and models."""

from collections.abc import Container


def make_unique_name(name: str, existing_names: Container[str]) -> str:
    """Return `name`, or else the first of "name (2)", "name (3)", … that is not in `existing_names`."""
    unique_name, number = name, 1
    while unique_name in existing_names:
        number += 1
        unique_name = f"{name} ({number})"
    return unique_name
