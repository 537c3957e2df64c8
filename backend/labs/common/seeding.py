"""Seeded random generators that are independent of torch's global RNG."""

import zlib

import numpy as np
import torch


def create_generator(seed: int, purpose: str = "") -> torch.Generator:
    """Each pair of `seed` and `purpose` gives an independent stream, so a new `purpose` changes results."""
    [state] = np.random.SeedSequence([seed, zlib.crc32(purpose.encode())]).generate_state(1)
    return torch.Generator().manual_seed(int(state))
