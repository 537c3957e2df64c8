"""Images for the benchmarks."""

import io

import numpy as np
from PIL import Image

from dynalens.backend import open_photo
from dynalens.backend.samples import samples


def make_phone_jpeg(seed=0, sample=6, degrees=0):
    """A 12-megapixel JPEG. Noise gives it a realistic file size, and a new `seed` misses every cache."""
    scene = np.asarray(open_photo(samples()[sample].path).rotate(degrees).resize((4000, 3000)), np.int16)
    noise = np.random.default_rng(seed).integers(-6, 7, (3000, 4000, 1), np.int16)
    buffer = io.BytesIO()
    Image.fromarray((scene + noise).clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


def make_rotated_images(count):
    """At a typical ImageNet size, each rotated by a different angle."""
    scenes = [open_photo(sample.path).resize((500, 375)) for sample in samples()]
    return [scenes[index % len(scenes)].rotate(index / 8) for index in range(count)]
