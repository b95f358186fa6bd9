"""Rasterizes with pytorch3d.

pytorch3d's own bins have a fixed capacity, past which they drop faces, and on a CPU it has none: it
tries every face at every sample. So each block of samples is made a bin of exactly the size that it
needs, and every bin that holds a face goes to pytorch3d as one small image of a batch.
"""

import torch

from fastbody.backends import GUIDE, import_backend
from fastbody.errors import UsageError
from fastbody_kernels.projection import BLOCK, SAMPLES, Screen
from fastbody_kernels.raster import LANES, Fragments


class Pytorch3dRasterizer:
    """Turns a `Screen` into `Fragments`. To size the bins, each pass waits for the device."""

    def __init__(self) -> None:
        # The public function wants `Meshes`, whose bookkeeping visits every bin in Python.
        self._native = import_backend("pytorch3d._C")

    def check(self, device: torch.device) -> None:
        """Raise unless this build of pytorch3d runs on `device`."""
        counts = torch.ones(1, dtype=torch.int64, device=device)
        try:
            self._rasterize(torch.ones((1, 3, 3), device=device), counts)
        except RuntimeError as error:
            raise UsageError(f"pytorch3d cannot run on {device} ({error}); {GUIDE}") from error

    def __call__(self, screen: Screen) -> Fragments:
        points, blocks = screen.points.flatten(0, 1), screen.blocks**2
        bins, faces = _bin_faces(screen)
        occupied, counts = bins.unique_consecutive(return_counts=True)
        samples = points.new_zeros((len(points) * blocks, LANES), dtype=torch.int64)
        touched = points.new_zeros(len(points) * blocks, dtype=torch.uint8)
        if len(occupied):
            seen, weights = self._rasterize(_triangles(screen, bins, faces), counts)
            found = Fragments.adopt(torch.where(seen < 0, -1, faces[seen]), weights)
            samples.index_copy_(0, occupied.long(), found.samples[:, 0])
            touched.index_copy_(0, occupied.long(), found.touched[:, 0])
        return Fragments(samples.view(-1, blocks, LANES), touched.view(-1, blocks))

    def _rasterize(
        self, triangles: torch.Tensor, counts: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The nearest of `triangles` at each sample of each bin, or -1, and its weights."""
        seen, _, weights, _ = self._native.rasterize_meshes(
            triangles,
            counts.cumsum(0) - counts,
            counts,
            counts.new_full((len(triangles),), -1),  # no face is half of a clipped one
            (BLOCK, BLOCK),
            0.0,  # blur_radius
            1,  # faces_per_pixel
            0,  # bin_size: no bins of its own
            0,  # max_faces_per_bin
            True,  # perspective_correct
            False,  # clip_barycentric_coords
            False,  # cull_backfaces: they are gone already
        )
        return seen[..., 0], weights[..., 0, :]


def _bin_faces(screen: Screen) -> tuple[torch.Tensor, torch.Tensor]:
    """Pair each front face with every block that holds a sample of its bounding box.

    Returns the pairs' blocks, counted through all images and in rising order, and their faces.
    """
    across, side = screen.blocks, screen.size * SAMPLES
    # With the images last, a face's corners are whole rows to copy.
    flat = screen.points.flatten(0, 1)[..., :2].permute(2, 1, 0).contiguous()
    a, b, c = (flat.index_select(1, corner) for corner in screen.faces.unbind(1))  # [2, F, N]
    first = a.minimum(b).minimum(c).ceil_().clamp_(0, side)
    end = a.maximum(b).maximum(c).ceil_().clamp_(0, side)
    b, c = b.sub_(a), c.sub_(a)
    drawn = (b[1] * c[0] > b[0] * c[1]) & (end[0] > first[0]) & (end[1] > first[1])
    kept = drawn.flatten().nonzero()[:, 0]
    faces, images = kept // drawn.shape[1], (kept % drawn.shape[1]).int()
    left, top = first.flatten(1).index_select(1, kept).int() // BLOCK
    right, bottom = (end.flatten(1).index_select(1, kept).int() - 1) // BLOCK

    widths = right - left + 1
    counts = widths * (bottom - top + 1)
    owners = torch.repeat_interleave(counts.long())
    steps = (
        torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]
    ).int()
    corners = (images * across + top) * across + left
    widths = widths[owners]
    bins, order = (corners[owners] + steps // widths * across + steps % widths).sort(stable=True)
    return bins, faces[owners[order]]


def _triangles(screen: Screen, bins: torch.Tensor, faces: torch.Tensor) -> torch.Tensor:
    """Each pair's corners [P, 3, 3]: x and y from 1 to -1 across its bin, and the depth."""
    across, count = screen.blocks, screen.points.shape[2]
    vertices = screen.faces.index_select(0, faces) + (bins // across**2).long()[:, None] * count
    corners = screen.points.view(-1, 4).index_select(0, vertices.flatten()).view(-1, 3, 4)
    x, y = (place[:, None] % across * BLOCK + (BLOCK - 1) / 2 for place in (bins, bins // across))
    scale = 2 / BLOCK
    return torch.stack(
        [(x - corners[..., 0]) * scale, (y - corners[..., 1]) * scale, 1 / corners[..., 2]], dim=2
    )
