"""A batch of bodies as closed, evenly meshed skins, whatever triangles they came as."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F

from fastbody.devices import floats, upload
from fastbody_kernels.areas import vertex_normals
from fastbody_kernels.components import components
from fastbody_kernels.curvature import angle_defects
from fastbody_kernels.remesh import remesh
from fastbody_kernels.smoothing import smooth
from fastbody_kernels.surfaces import Surfaces

PITCH = 0.008  # metres between vertices
# Removes ripples shorter than 2.5 cm, and gives back what remeshing shaves off a curved surface.
DENOISING = (0.5, -0.66) * 5
CURVATURE_BLUR = 0.02  # metres: the standard deviation of the smoothing before curvature
_LATTICE = 0.8191725134, 0.6710436067, 0.5497004779  # steps that spread picks evenly over a grid


@dataclass(frozen=True, eq=False)
class Skins:
    """All indices count from the first vertex of the whole batch."""

    surfaces: Surfaces
    owners: torch.Tensor  # int32 [N], ascending
    neighbours: torch.Tensor  # int32 [N, 6]
    draws: torch.Tensor  # [N], from 0 to 1: the same for a vertex whatever the others do
    guessed: torch.Tensor  # [B]: the share of each skin that spans a gap in its soup
    most_vertices: int  # of any one skin

    @classmethod
    def wrap(cls, soups: Surfaces) -> Self:
        """Wrap soups that are in metres."""
        surfaces, owners, neighbours, guessed, most = remesh(soups, PITCH)
        steps = floats(_LATTICE, owners.device)
        draws = ((surfaces.vertices / PITCH).floor() @ steps) % 1
        vertices = smooth(surfaces.vertices, neighbours, DENOISING)
        return cls(surfaces.at(vertices), owners, neighbours, draws, guessed, most)

    def __len__(self) -> int:
        return len(self.surfaces)

    @property
    def vertices(self) -> torch.Tensor:
        return self.surfaces.vertices

    @cached_property
    def _layout(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Each skin's first vertex [B, 1], and each vertex's place [N] in padded rows."""
        marks = torch.arange(len(self), dtype=torch.int32, device=self.owners.device)
        firsts = torch.searchsorted(self.owners, marks)
        shifts = (marks * self.most_vertices - firsts).index_select(0, self.owners)
        return firsts[:, None], torch.arange(len(shifts), device=shifts.device) + shifts

    def rows(self, values: torch.Tensor, padding: float = 0.0) -> torch.Tensor:
        """Arrange values [N, ...] as [B, most, ...], a skin a row."""
        if len(self) == 1:
            return values[None]
        table = values.new_full((len(self) * self.most_vertices, *values.shape[1:]), padding)
        return table.index_copy_(0, self._layout[1], values).unflatten(0, (len(self), -1))

    @cached_property
    def normals(self) -> torch.Tensor:
        return vertex_normals(self.surfaces)

    def blurred(self) -> torch.Tensor:
        """The vertices [N, 3], smoothed to the scale at which curvature is taken."""
        steps = round(4 * (CURVATURE_BLUR / PITCH) ** 2)  # each adds a quarter of the pitch squared
        return smooth(self.vertices, self.neighbours, [0.5] * steps)

    @cached_property
    def defects(self) -> torch.Tensor:
        """Each vertex's angle defect [N], after smoothing."""
        defects = angle_defects(self.surfaces.at(self.blurred()))
        # Anything sharper is below that scale: a pinhole between two fingers, or a pinched cell.
        return defects / (1 + (defects * (CURVATURE_BLUR / PITCH) ** 2).square().square())

    def picks(self, count: int, among: torch.Tensor | None = None) -> torch.Tensor:
        """Return int64 [B, count]: vertices of each skin, any first few of them spread evenly.

        `among` [N] masks those to pick from. If they are too few, the first is repeated.
        """
        draws = self.rows(self.draws if among is None else self.draws.where(among, -1), -1)
        best, places = F.pad(draws, (0, max(0, count - draws.shape[1])), value=-1).topk(count)
        return self._layout[0] + places.where(best >= 0, (places * (best >= 0))[:, :1])

    def oriented_points(self, picks: torch.Tensor) -> torch.Tensor:
        """The positions and unit normals [..., 6] of some vertices."""
        return torch.cat([self.vertices[picks], F.normalize(self.normals[picks], dim=-1)], dim=-1)

    def islands(self) -> torch.Tensor:
        """The connected piece of each vertex, int64 [N]."""
        own = torch.arange(len(self.owners), dtype=torch.int32, device=self.owners.device)
        return components(len(own), torch.cat([own[:, None], self.neighbours[:, 1::2]], 1)).long()

    def moved(self, matrices: torch.Tensor, shifts: torch.Tensor) -> Self:
        """Each skin under its own `matrices` [B, 3, 3] and then `shifts` [B, 3]."""
        table = torch.baddbmm(shifts[:, None], self.rows(self.vertices), matrices.mT)
        vertices = table.flatten(0, 1).index_select(0, self._layout[1])
        return replace(self, surfaces=self.surfaces.at(vertices))

    def only(self, skins: Sequence[int], vertices: torch.Tensor | None = None) -> "Skins":
        """Some of the skins, in order; of those, only the whole islands that a mask [N] picks.

        Waits for the device, unless that is all of them.
        """
        if len(skins) == len(self) and vertices is None:
            return self
        numbers = np.full(len(self), -1, np.int32)
        numbers[skins] = range(len(skins))
        owners = upload(numbers, self.owners.device)[self.owners]
        mask = owners >= 0 if vertices is None else (owners >= 0) & vertices
        kept, renumbered = mask.nonzero()[:, 0], mask.cumsum(0, dtype=torch.int32) - 1
        faces = self.surfaces.faces[mask[self.surfaces.faces[:, 0]]]
        sizes = owners.new_zeros((2, len(skins)))
        for row, owned in zip(sizes, (owners[kept], owners[faces[:, 0]]), strict=True):
            row.index_add_(0, owned, torch.ones_like(owned))
        most_vertices, most_faces = sizes.amax(1).tolist()
        surfaces = Surfaces.grouped(self.vertices[kept], renumbered[faces], sizes[1], most_faces)
        neighbours = renumbered[self.neighbours[kept]]
        guessed = self.guessed[upload(np.array(skins), kept.device)]
        return Skins(surfaces, owners[kept], neighbours, self.draws[kept], guessed, most_vertices)
