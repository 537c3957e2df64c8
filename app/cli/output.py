"""Terminal output, and the check of output paths. Rich is imported on first use, for a fast startup."""

import os
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dynalens.backend.errors import DynalensError
from dynalens.backend.files import make_file_exists_error

if TYPE_CHECKING:
    from rich.console import Console


def _create_console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_table(header: list[str], rows: list[list[object]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.table import Column, Table

    columns = (
        Column(title, justify="left" if index == 0 else "right", overflow="fold")
        for index, title in enumerate(header)
    )
    table = Table(*columns, box=SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(_escape_control_characters(str(cell)) for cell in row))
    _create_console().print(table)


def print_text(text: str) -> None:
    _create_console().print(_escape_control_characters(text), soft_wrap=True)


def print_stderr(text: str) -> None:
    _create_console(stderr=True).print(_escape_control_characters(text), soft_wrap=True)


def _escape_control_characters(text: str) -> str:
    """File names can contain terminal escape sequences (category Cc) and unencodable surrogates (Cs)."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character
        for character in text
    )


def print_skipped(reasons: Iterable[str]) -> None:
    for reason in reasons:
        print_stderr(f"Skipped: {reason}")


def track_progress[T](items: Sequence[T], label: str = "Reading photos") -> Iterable[T]:
    from rich.progress import track

    console = _create_console(stderr=True)
    return track(items, label, console=console, transient=True, disable=not console.is_terminal)


def check_writable(paths: Iterable[Path | None], *, force: bool) -> None:
    """Validate a command's output `paths`, so that it fails before its computation and not after."""
    output_paths = [path for path in paths if path]
    if len({path.resolve() for path in output_paths}) < len(output_paths):
        raise DynalensError(f"{output_paths[0]} is the path of two different outputs.")
    for path in output_paths:
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise DynalensError(
                f"{path} cannot be written: it is a directory, or its parent is missing or read-only."
            )
        if path.exists() and not force:
            raise make_file_exists_error(path)
