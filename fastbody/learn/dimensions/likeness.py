"""Tells images that are like a network's training data from those that are not.

It holds the ranges in which the body's outline lay, and the principal components of the bodies cut
out. What those cannot rebuild, anywhere in the cut, is strange.
"""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F

from fastbody.learn.dimensions.feeding import in_order
from fastbody.learn.dimensions.framing import CONTRAST, cut_out, locate
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.tensors import Tensors
from fastbody_kernels.windows import find_boxes

SIDE, PATCH, COMPONENTS = 48, 4, 96
MOST_IMAGES = 4096
SLACK = 1.5  # times the worst that a calibration image did
MARGIN = 0.02, 0.5  # beyond the outlines' ranges: a share of the image, and of the range

REASONS = (
    "ok",
    "refused: it is blank",
    "refused: it shows no whole body on a plain wall, placed as in training",
    "refused: it does not look like the bodies in training",
)


class Likeness:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    @classmethod
    def learn(cls, learning: ImageDataset, calibration: ImageDataset, device: torch.device) -> Self:
        """The components come from `learning`, and the limits also from `calibration`."""

        def look(images: ImageDataset) -> tuple[torch.Tensor, torch.Tensor]:
            rows = np.sort(np.random.default_rng(0).permutation(len(images))[:MOST_IMAGES])
            seen = [_look(batch.image) for batch in in_order(images.subset(rows), device)]
            boxes, cuts = map(torch.cat, zip(*seen, strict=True))
            return boxes, cuts

        (boxes, cuts), (other_boxes, other_cuts) = look(learning), look(calibration)
        mean = cuts.mean(0)
        axes = torch.svd_lowrank(cuts - mean, min(COMPONENTS, len(cuts) // 2 + 1))[2]
        low, high = torch.cat([boxes, other_boxes]).aminmax(dim=0)
        margin = MARGIN[0] + MARGIN[1] * (high - low) / len(np.unique(learning.subject)) ** 0.5
        tensors = {"mean": mean, "axes": axes, "low": low - margin, "high": high + margin}
        worst = cls(tensors)._strangeness(other_cuts).amax(0)
        return cls(tensors | {"limits": SLACK * worst})

    def judge(self, images: torch.Tensor) -> torch.Tensor:
        """An index into REASONS for each of `images` [N, channels, size, size]."""
        boxes, cuts = _look(images)
        darkest, lightest = images.flatten(2).aminmax(dim=2)
        faults = (
            (lightest - darkest < CONTRAST).any(1),
            ((boxes < self.tensors["low"]) | (boxes > self.tensors["high"])).any(1),
            (self._strangeness(cuts) > self.tensors["limits"]).any(1),
        )
        return torch.stack([torch.zeros_like(faults[0]), *faults], 1).byte().argmax(1)

    def _strangeness(self, cuts: torch.Tensor) -> torch.Tensor:
        """[N, 3]: grey levels not rebuilt, on average and in the worst patch; and the cut's own."""
        centred, axes = cuts - self.tensors["mean"], self.tensors["axes"]
        left = (centred - centred @ axes @ axes.T).abs().view(len(cuts), -1, SIDE, SIDE)
        worst = F.avg_pool2d(left, PATCH, PATCH // 2).flatten(1).amax(1)
        return torch.stack([left.flatten(1).mean(1), worst, centred.abs().mean(1)], 1)


def _look(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each input's boxes, as shares of the image, and its cuts; both flat."""
    flat = images.flatten(0, 1)
    cuts = F.avg_pool2d(cut_out(flat, locate(flat), 2 * SIDE), 2)
    boxes = find_boxes(flat, CONTRAST) / images.shape[-1]
    return boxes.view(len(images), -1), cuts.view(len(images), -1)
