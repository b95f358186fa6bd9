"""Points and polygons, out of rows of numbers that may differ in length."""

from typing import NamedTuple, Self

import numpy as np

from fastbody.scans.soup import ScanError
from fastbody_kernels.text import Lines

CUT_OFF = "the file is cut off or damaged: a vertex or a face is incomplete"
NO_VERTEX = "it has a face that names no vertex"


class Rows(NamedTuple):
    numbers: np.ndarray  # [N]
    starts: np.ndarray  # [rows], into `numbers`
    sizes: np.ndarray  # [rows]

    @classmethod
    def read(cls, lines: Lines) -> Self:
        numbers, sizes = lines.numbers()
        return cls(numbers, sizes.cumsum() - sizes, sizes)

    @classmethod
    def of(cls, table: np.ndarray) -> Self:
        count, size = table.shape
        return cls(table.ravel(), np.arange(count) * size, np.full(count, size))

    def split(self, sizes: int | np.ndarray) -> tuple["Rows", "Rows"]:
        """The first so many numbers of each row, and the rest."""
        if not np.all((sizes >= 0) & (sizes <= self.sizes)):
            raise ScanError(CUT_OFF)
        sizes = np.broadcast_to(sizes, self.sizes.shape).astype(int)
        return self._replace(sizes=sizes), Rows(
            self.numbers, self.starts + sizes, self.sizes - sizes
        )

    def columns(self, count: int) -> np.ndarray:
        """The first numbers [rows, count] of each row."""
        if (self.sizes < count).any():
            raise ScanError(CUT_OFF)
        if len(self.numbers) == count * len(self.starts):
            return self.numbers.reshape(-1, count)
        return np.stack([self.numbers[self.starts + column] for column in range(count)], axis=1)

    def triangles(self) -> np.ndarray:
        """Each row as a polygon, cut into a fan: int64 [F, 3]."""
        if (self.sizes == 3).all():
            corners = self.columns(3)
        else:
            fans = (self.sizes - 2).clip(min=0)
            hubs = self.starts.repeat(fans)
            seconds = hubs + np.arange(len(hubs)) - (fans.cumsum() - fans).repeat(fans) + 1
            corners = self.numbers[np.stack([hubs, seconds, seconds + 1], axis=1)]
        if not 0 <= corners.min(initial=0) <= corners.max(initial=0) < 2**31:
            raise ScanError(NO_VERTEX)
        return corners.astype(int)
