"""Running statistics of (rows, columns) batches, in memory that is constant in the number of rows.

A row is an image. The channels of all layers are concatenated as columns, so that a batch takes a few large
operations instead of many small ones.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from dynalens.backend.array_types import FloatArray

BIN_COUNT = 1000


class RunningTopK:
    """The `k` largest `values` of each column, and their `row_indices`. Both are (columns, k)."""

    def __init__(self, k: int) -> None:
        self.k = k
        self.row_count = 0
        self.values = torch.empty(0)
        self.row_indices = torch.empty(0)

    def add_batch(self, batch: Tensor) -> None:
        values = batch.T
        row_indices = torch.arange(self.row_count, self.row_count + len(batch), device=batch.device)
        row_indices = row_indices.expand(len(values), -1)
        if self.row_count:
            values = torch.cat([self.values, values], 1)
            row_indices = torch.cat([self.row_indices, row_indices], 1)
        self.row_count += len(batch)
        self.values, top_indices = values.topk(min(self.k, self.row_count))
        self.row_indices = row_indices.gather(1, top_indices)


class RunningMoments:
    """Each column's mean, and its variance between and within groups. A group's rows must be consecutive."""

    def __init__(self) -> None:
        zero = torch.zeros((), dtype=torch.float64)
        self.row_count = 0
        self.sum = zero
        self.sum_of_squares = zero
        self.between_sum_of_squares = zero
        self.group: str | None = None
        self.group_row_count = 0
        self.group_sum = zero

    def add_batch(self, batch: Tensor, groups: Sequence[str]) -> None:
        if not self.row_count:
            self.shift = batch[0].clone()  # avoids cancellation in the sums of squares
        batch = batch - self.shift
        self.row_count += len(batch)
        self.sum_of_squares = self.sum_of_squares + _to_float64(batch.square().sum(0))
        runs = [(group, len(list(rows))) for group, rows in groupby(groups)]
        for (group, size), chunk in zip(runs, batch.split([size for _, size in runs]), strict=True):
            if group != self.group:
                self._flush_group()
            self.group = group
            self.group_row_count += size
            self.group_sum = self.group_sum + _to_float64(chunk.sum(0))

    def _flush_group(self) -> None:
        self.sum = self.sum + self.group_sum
        group_term = self.group_sum.square() / max(self.group_row_count, 1)
        self.between_sum_of_squares = self.between_sum_of_squares + group_term
        self.group_sum = torch.zeros_like(self.group_sum)
        self.group_row_count = 0

    def compute_moments(self) -> Tensor:
        """(3, columns): the mean, the between-group variance and the within-group variance."""
        self._flush_group()
        mean = self.sum / self.row_count
        between_mean_square = self.between_sum_of_squares / self.row_count
        between_variance = (between_mean_square - mean.square()).relu()
        within_variance = (self.sum_of_squares / self.row_count - between_mean_square).relu()
        return torch.stack([mean + _to_float64(self.shift), between_variance, within_variance]).cpu()


def _to_float64(tensor: Tensor) -> Tensor:
    return (tensor.cpu() if tensor.is_mps else tensor).double()  # MPS has no float64


class RunningHistograms:
    """One histogram of `BIN_COUNT` equal bins per value range. `range_indices` maps columns to ranges."""

    def __init__(self, value_ranges: Sequence[tuple[float, float]], range_indices: Tensor) -> None:
        device = range_indices.device
        self.value_ranges = value_ranges
        self.low, high = torch.tensor(value_ranges, dtype=torch.float32).to(device)[range_indices].T
        self.scale = BIN_COUNT / (high - self.low)
        self.offset = (BIN_COUNT * range_indices).int()
        self.counts = torch.zeros(len(value_ranges) * BIN_COUNT, dtype=torch.int64, device=device)

    def add_batch(self, batch: Tensor) -> None:
        bin_indices = ((batch - self.low) * self.scale).int().clamp_(0, BIN_COUNT - 1).add_(self.offset)
        self.counts += torch.bincount(bin_indices.flatten(), minlength=len(self.counts))

    def compute_quantiles(self, fractions: Sequence[float]) -> FloatArray:
        """(value_ranges, fractions): the center of the bin that contains each quantile."""
        cumulative_counts = self.counts.view(-1, BIN_COUNT).cumsum(1).cpu().numpy()
        bin_indices = np.array(
            [np.searchsorted(row, row[-1] * np.array(fractions)) for row in cumulative_counts]
        )
        low, high = np.transpose(self.value_ranges)[..., None]
        return low + (high - low) * (bin_indices + 0.5) / BIN_COUNT
