"""A scan as its file holds it: triangles on the host, in any unit and frame, and in any state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch

from fastbody.errors import FastbodyError
from fastbody_kernels.components import components

Mesh = tuple[np.ndarray, np.ndarray]  # vertices [V, 3] and triangles [F, 3]

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_EVEN_STEPS = np.array([0.7548776662466927, 0.5698402909980532])  # fill a square evenly


class ScanError(FastbodyError):
    """Why one scan gives no numbers. The message is its row's status."""


@dataclass(frozen=True, eq=False)
class Soup:
    """Triangles. Vertices that no face uses mean nothing."""

    vertices: np.ndarray  # [V, 3]
    faces: np.ndarray  # int32 [F, 3]

    @classmethod
    def welded(cls, vertices: np.ndarray, faces: np.ndarray) -> Self:
        """Join coincident vertices, drop collapsed and repeated faces, and move near the origin."""
        some = vertices[faces[:: -(-len(faces) // 1000), 0]]
        centre = np.median(some, axis=0)
        size = np.median(np.abs(some - centre).max(1)) or 1.0
        vertices = (vertices - centre).clip(-1e6 * size, 1e6 * size)
        a, b, c = _firsts(_mix(np.rint(vertices * (1e6 / size)).T)).take(faces.T)
        # A face that faces the other way is no repeat: it may close a neighbouring piece.
        keys = np.minimum(np.minimum(_mix([a, b, c]), _mix([b, c, a])), _mix([c, a, b]))
        keep = (a != b) & (b != c) & (c != a) & (_firsts(keys) == np.arange(len(keys)))
        return cls(vertices.astype(np.float32), np.stack([a[keep], b[keep], c[keep]], axis=1))

    def only(self, faces: np.ndarray) -> "Soup":
        """The faces that a mask picks."""
        return self if faces.all() else Soup(self.vertices, self.faces.compress(faces, axis=0))

    @cached_property
    def _geometry(self) -> tuple[np.ndarray, np.ndarray]:
        a, b, c = np.ascontiguousarray(self.vertices.T).take(self.faces.T, axis=1).swapaxes(0, 1)
        return (a + b + c).T / 3, np.cross(b - a, c - a, axis=0).T / 2

    @property
    def centres(self) -> np.ndarray:
        return self._geometry[0]

    @property
    def normals(self) -> np.ndarray:
        """[F, 3], each as long as its face's area."""
        return self._geometry[1]

    @cached_property
    def areas(self) -> np.ndarray:
        x, y, z = np.square(self.normals.T, dtype=float)
        return np.sqrt(x + y + z)

    @cached_property
    def pieces(self) -> np.ndarray:
        """The connected piece of each face, numbered from zero."""
        return _renumbered(connect(len(self.vertices), self.faces)[self.faces[:, 0]])

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` points that each stand for the same area, and their faces."""
        ends, steps = np.cumsum(self.areas), np.arange(count) + 0.5
        faces = np.searchsorted(ends, steps * (ends[-1] / count))
        shares = steps[:, None] * _EVEN_STEPS % 1
        shares = np.where(shares.sum(1, keepdims=True) > 1, 1 - shares, shares)
        a, b, c = self.vertices[self.faces[faces].T]
        return a + (b - a) * shares[:, :1] + (c - a) * shares[:, 1:], faces


def connect(count: int, rows: np.ndarray) -> np.ndarray:
    """Number `count` nodes by the groups that `rows` [L, K] of them join them into."""
    return _renumbered(components(count, torch.from_numpy(rows.astype(np.int32))).numpy())


def _renumbered(labels: np.ndarray) -> np.ndarray:
    """The same order, without gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1).take(labels)


def principal_axes(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the mean of points, their spreads from least to most, and those axes as rows."""
    mean = weights @ points / weights.sum()
    offsets = points - mean
    variances, axes = np.linalg.eigh((offsets.T * weights) @ offsets / weights.sum())
    return mean, np.sqrt(variances.clip(min=0)), axes.T


def _firsts(keys: np.ndarray) -> np.ndarray:
    """Where each key first occurs, int32. `np.unique` would take a stable sort, which is slow."""
    ordered, firsts = np.sort(keys), np.arange(len(keys), dtype=np.int32)
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    if len(starts) < len(keys):
        order = np.argsort(keys)
        firsts[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(keys)))
    return firsts


def _mix(columns: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of three columns of whole numbers."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column, mixer in zip(columns, _MIXERS, strict=True):
        key ^= key >> 29
        key ^= column.astype(np.int64).view(np.uint64)
        key *= mixer
    return key
