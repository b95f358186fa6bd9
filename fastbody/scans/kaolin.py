"""Counts voxels with kaolin's inside test. Its voxelizer fills a shell, which swells a body."""

from collections.abc import Iterator

import torch

from fastbody.backends import import_backend, running
from fastbody_kernels.surfaces import Surfaces
from fastbody_kernels.walls import Walls, locate

LAYERS = 8  # of voxels in a slab
# On a CPU kaolin loses a ray that runs exactly through an edge, as a mesh from a grid invites.
NUDGE = 1.1e-7, 1.7e-7, 1.3e-7  # voxels


def require_kaolin() -> None:
    import_backend("kaolin.ops.mesh")


def count_voxels(surfaces: Surfaces, walls: Walls, pitch: float) -> torch.Tensor:
    """Return the voxels of each closed surface in each region of its walls, int64 [S, W + 1].

    Voxels are cubes of side `pitch` with a corner at the origin. Waits for the device, since kaolin
    takes one mesh at a time.
    """
    check_sign, device = import_backend("kaolin.ops.mesh").check_sign, surfaces.vertices.device
    counts = torch.zeros(
        (len(surfaces), walls.lines.shape[1] + 1), dtype=torch.int64, device=device
    )
    nudge = torch.tensor(NUDGE, dtype=torch.float64, device=device)
    for scene, (first_vertex, first_face, count) in enumerate(surfaces.ranges.tolist()):
        faces = surfaces.faces[first_face : first_face + count].long() + first_vertex
        for triangles, centres in _slabs(surfaces.vertices[faces].double() / pitch):
            corners = torch.arange(3 * len(triangles), device=device).view(-1, 3)
            with running("kaolin", device):
                inside = check_sign(triangles.view(1, -1, 3), corners, (centres + nudge)[None])
            points = (centres[inside[0]] * pitch).float()
            scenes = torch.full((len(points),), scene, dtype=torch.int32, device=device)
            counts[scene] += locate(points, scenes, walls)[1].bincount(minlength=counts.shape[1])
    return counts


def _slabs(triangles: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yield the triangles [F, 3, 3] of each horizontal slab, and the voxel centres in their box.

    kaolin's rays are horizontal, so it needs no other triangles, and the boxes hug the body.
    """
    if not len(triangles):
        return
    lows, highs = triangles[..., 1].aminmax(dim=1)
    for level in range(int(lows.min().floor()), int(highs.max().ceil()), LAYERS):
        met = triangles[(highs >= level) & (lows <= level + LAYERS)]
        if len(met):
            low, high = (end.round().long().tolist() for end in met.view(-1, 3).aminmax(dim=0))
            low[1], high[1] = max(low[1], level), min(high[1], level + LAYERS)
            if all(first < end for first, end in zip(low, high, strict=True)):
                axes = (
                    torch.arange(*ends, device=met.device) for ends in zip(low, high, strict=True)
                )
                yield met, torch.cartesian_prod(*axes).double() + 0.5
