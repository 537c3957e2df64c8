"""The bundled sample images and their credits."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dynalens.assets import SAMPLES_DIRECTORY

LICENSE_URLS = {
    "CC BY 2.0": "https://creativecommons.org/licenses/by/2.0/",
    "CC0": "https://creativecommons.org/publicdomain/zero/1.0/",
}


class Sample(NamedTuple):
    path: Path
    title: str
    author: str
    license: str
    source: str


@cache
def samples() -> tuple[Sample, ...]:
    credits = tomllib.loads((SAMPLES_DIRECTORY / "credits.toml").read_text(encoding="utf-8"))
    return tuple(
        Sample(
            SAMPLES_DIRECTORY / name, credit["title"], credit["author"], credit["license"], credit["source"]
        )
        for name, credit in credits.items()
    )
