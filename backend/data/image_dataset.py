"""A dataset of labeled images, decoded to a common size and held in one tensor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dynalens.backend.device import copy_to_device


@dataclass(frozen=True)
class ImageDataset:
    images: Tensor  # uint8 (N, H, W, 3), on any device; subsets reference it without a copy
    labels: Tensor  # on the CPU
    indices: Tensor  # into `images`, one per label

    @classmethod
    def from_tensors(cls, images: Tensor, labels: Tensor) -> "ImageDataset":
        return cls(images, labels, torch.arange(len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, indices: Tensor | slice | list[int]) -> "ImageDataset":
        return ImageDataset(self.images, self.labels[indices], self.indices[indices])

    def subsample(self, count: int) -> "ImageDataset":
        """At most `count` samples, evenly spaced so that they cover the classes."""
        return self.select(torch.linspace(0, len(self) - 1, min(count, len(self))).round().long())

    def gather_images(self) -> Tensor:
        return self.images[copy_to_device(self.indices, self.images.device)]

    def split_batches(self, batch_size: int) -> list["ImageDataset"]:
        return [self.select(slice(offset, offset + batch_size)) for offset in range(0, len(self), batch_size)]
