"""Tells images that are like a network's training data from those that are not.

An outline's top and bottom must lie, and agree, as those of training did. And the principal
components of the bodies that were cut out must rebuild every patch of a cut about as well as they
did in training. Those components also tell a body's size, which the distance must not contradict.
"""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F

from fastbody.devices import upload
from fastbody.learn.dimensions.feeding import in_order
from fastbody.learn.dimensions.framing import CONTRAST, cut_out, locate
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.tensors import Tensors

SIDE, PATCH, COMPONENTS = 48, 4, 128
MOST_IMAGES = 6000
SLACK = 1.25  # times the worst of training, and more for few subjects
NOISE = 4.0  # grey levels that any patch may be off, as after JPEG compression

REASONS = (
    "ok",
    "refused: it is blank",
    "refused: it shows no whole body on a smooth wall, placed as in training",
    "refused: it does not look like the bodies in training",
    "refused: from that distance, its size does not suit its shape",
)


class Likeness:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    @classmethod
    def learn(cls, learning: ImageDataset, calibration: ImageDataset, device: torch.device) -> Self:
        """The components come from `learning`, and the limits also from `calibration`."""

        def look(images: ImageDataset) -> list[torch.Tensor]:
            """At the most unusual subjects, and at a sample of the others."""
            labels = images.dimensions
            oddness = np.abs((labels - labels.mean(0)) / (labels.std(0) + 1e-6)).max(1)
            some = np.random.default_rng(0).permutation(len(images))[: MOST_IMAGES * 3 // 4]
            rows = np.union1d(some, np.argsort(-oddness, kind="stable")[: MOST_IMAGES // 4])
            seen = [_look(batch.image) for batch in in_order(images.subset(rows), device)]
            return [*map(torch.cat, zip(*seen, strict=True)), upload(images.distance[rows], device)]

        own, others = look(learning), look(calibration)
        places, cuts, metres = (torch.cat(pair) for pair in zip(own, others, strict=True))
        rounding = torch.eye(places.shape[1], device=device) / learning.scene.size**2
        tensors = {
            "centre": places.mean(0),
            "precision": (places.T.cov() + rounding / 4).inverse(),
            "mean": (mean := own[1].mean(0)),
            "axes": torch.svd_lowrank(own[1] - mean, min(COMPONENTS, len(own[1]) // 4 + 1))[2],
        }
        tensors["zoom"] = mean.new_tensor(float(not learning.scene.camera(0).orthographic))
        codes, sizes = (part.double() for part in cls(tensors)._size_terms(*own))
        penalty = len(codes) * torch.eye(codes.shape[1], device=device)
        penalty[-1] = 0
        tensors["sizing"] = torch.linalg.solve(codes.T @ codes + penalty, codes.T @ sizes).float()
        misfits = cls(tensors)._misfit(places, cuts, metres)
        distance, left, plain = cls(tensors)._strangeness(places, cuts)
        slack = SLACK + 20 / len(np.unique(np.r_[learning.subject, calibration.subject]))
        nearby = F.max_pool2d(left.amax(0), 3, 1, 1)
        limits = {"distance": distance.max(), "left": nearby + NOISE, "plain": plain.max()}
        limits["misfit"] = misfits.max()
        return cls(tensors | {name: slack * limit for name, limit in limits.items()})

    def judge(self, images: torch.Tensor, metres: torch.Tensor) -> torch.Tensor:
        """An index into REASONS for `images` [N, channels, size, size] from `metres` or NaN."""
        places, cuts = _look(images)
        distance, left, plain = self._strangeness(places, cuts)
        darkest, lightest = images.flatten(2).aminmax(dim=2)
        faults = (
            (lightest - darkest < CONTRAST).any(1),
            distance > self.tensors["distance"],
            (left > self.tensors["left"]).flatten(1).any(1) | (plain > self.tensors["plain"]),
            self._misfit(places, cuts, metres) > self.tensors["misfit"],
        )
        return torch.stack([torch.zeros_like(faults[0]), *faults], 1).byte().argmax(1)

    def _size_terms(
        self, places: torch.Tensor, cuts: torch.Tensor, metres: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each cut's components and a one, and the logarithm of its size in the world."""
        codes = (cuts - self.tensors["mean"]) @ self.tensors["axes"]
        return F.pad(codes, (0, 1), value=1), (places[:, 2] * metres ** self.tensors["zoom"]).log()

    def _misfit(
        self, places: torch.Tensor, cuts: torch.Tensor, metres: torch.Tensor
    ) -> torch.Tensor:
        codes, sizes = self._size_terms(places, cuts, metres)
        return (codes @ self.tensors["sizing"] - sizes).abs()

    def _strangeness(self, places: torch.Tensor, cuts: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Each place's Mahalanobis distance; the grey levels that are not rebuilt in each patch of
        its cut; and those that the cut is off the mean."""
        moved = places - self.tensors["centre"]
        distance = (moved @ self.tensors["precision"] * moved).sum(1).sqrt()
        centred, axes = cuts - self.tensors["mean"], self.tensors["axes"]
        left = (centred - centred @ axes @ axes.T).abs().view(len(cuts), -1, SIDE, SIDE)
        return distance, F.avg_pool2d(left, PATCH, PATCH // 2), centred.abs().mean(1)


def _look(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each input's places, as shares of the image, and its cuts; both flat."""
    flat = images.flatten(0, 1)
    places = locate(flat)
    cuts = F.avg_pool2d(cut_out(flat, places, 2 * SIDE), 2)
    return places.view(len(images), -1) / images.shape[-1], cuts.view(len(images), -1)
