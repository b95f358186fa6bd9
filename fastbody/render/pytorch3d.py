"""Rasterizes with pytorch3d.

pytorch3d's own bins have a fixed capacity, past which they drop faces, and on a CPU it has none: it
tries every face at every sample. So faces are sorted here into bins of exactly the size that each
needs, and every bin that holds a face goes to pytorch3d as one small image of a batch.
"""

import torch
import torch.nn.functional as F

from fastbody.backends import import_backend, running
from fastbody_kernels.lanes import separate
from fastbody_kernels.projection import CLOSE, FINE, SAMPLES, Screen

BIN = 8  # samples along each side of a bin
PIXELS = BIN // SAMPLES


class Pytorch3dRasterizer:
    """Draws a `Screen` over images. To size the bins, each pass waits for the device."""

    def __init__(self) -> None:
        # The public function wants `Meshes`, whose bookkeeping visits every bin in Python.
        self._native = import_backend("pytorch3d._C")

    def check(self, device: torch.device) -> None:
        """Raise unless this build of pytorch3d runs on `device`."""
        counts = torch.ones(1, dtype=torch.int64, device=device)
        with running("pytorch3d", device):
            self._rasterize(torch.ones((1, 3, 3), device=device), counts, True)

    @torch.inference_mode()  # halves the time of pytorch3d's CPU code, which indexes tensors
    def __call__(self, screen: Screen, images: torch.Tensor, view: int) -> None:
        points, across = separate(screen.points, screen.meshes), -(-screen.size // PIXELS)
        bins, faces = _bin_faces(points, screen, across)
        occupied, counts = bins.unique_consecutive(return_counts=True)
        if not len(occupied):
            return
        triangles, greys = _triangles(points.contiguous(), screen.faces, across, bins, faces)
        if not screen.orthographic:
            greys /= triangles[..., 2]
            triangles[..., 2] = CLOSE / triangles[..., 2]
        seen, weights = self._rasterize(triangles, counts, not screen.orthographic)
        levels = (greys[seen] * weights).sum(3).floor_().div_(FINE)
        spare = across * PIXELS - screen.size
        padded = F.pad(images[:, view], (0, spare, 0, spare))
        tiles = padded.view(-1, across, PIXELS, across, PIXELS)
        image, row, column = _places(occupied, across)
        walls = (
            tiles[image, row, :, column].repeat_interleave(SAMPLES, 1).repeat_interleave(SAMPLES, 2)
        )
        pixels = F.avg_pool2d(levels.where(seen >= 0, walls), SAMPLES)
        tiles[image, row, :, column] = pixels.add_(0.5).byte()
        images[:, view] = padded[:, : screen.size, : screen.size]

    def _rasterize(
        self, triangles: torch.Tensor, counts: torch.Tensor, perspective: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The nearest of `triangles` at each sample of each bin, or -1, and its weights."""
        seen, _, weights, _ = self._native.rasterize_meshes(
            triangles,
            counts.cumsum(0) - counts,
            counts,
            counts.new_full((len(triangles),), -1),  # no face is half of a clipped one
            (BIN, BIN),
            0.0,  # blur_radius
            1,  # faces_per_pixel
            0,  # bin_size: no bins of its own
            0,  # max_faces_per_bin
            perspective,
            False,  # clip_barycentric_coords
            False,  # cull_backfaces: they are gone already
        )
        return seen[..., 0], weights[..., 0, :]


def _bin_faces(
    points: torch.Tensor, screen: Screen, across: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pair each front face with every bin that holds a sample of its bounding box.

    Returns the pairs' bins, counted through all images and in rising order, and their faces.
    """
    side = screen.size * SAMPLES
    # With the images last, a face's corners are whole rows to copy.
    flat = points[..., :2].permute(2, 1, 0).contiguous()
    a, b, c = (flat.index_select(1, corner) for corner in screen.faces.unbind(1))  # [2, F, N]
    first = a.minimum(b).minimum(c).ceil_().clamp_(0, side)
    end = a.maximum(b).maximum(c).ceil_().clamp_(0, side)
    b, c = b.sub_(a), c.sub_(a)
    drawn = (b[1] * c[0] > b[0] * c[1]) & (end[0] > first[0]) & (end[1] > first[1])
    kept = drawn.flatten().nonzero()[:, 0]
    faces, images = kept // drawn.shape[1], (kept % drawn.shape[1]).int()
    left, top = first.flatten(1).index_select(1, kept).int() // BIN
    right, bottom = (end.flatten(1).index_select(1, kept).int() - 1) // BIN

    widths = right - left + 1
    counts = widths * (bottom - top + 1)
    owners = torch.repeat_interleave(counts.long())
    steps = torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]
    corners = (images * across + top) * across + left
    widths = widths[owners]
    bins = corners[owners] + steps // widths * across + steps % widths
    bins, order = bins.int().sort(stable=True)
    return bins, faces[owners[order]]


def _places(bins: torch.Tensor, across: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each bin's image, row and column."""
    return (bins // across**2).long(), bins // across % across, bins % across


def _triangles(
    points: torch.Tensor,
    corners: torch.Tensor,
    across: int,
    bins: torch.Tensor,
    faces: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each pair's corners: [P, 3, 3], with x and y from 1 to -1 across its bin; and their greys."""
    image, row, column = _places(bins[:, None], across)
    vertices = corners.index_select(0, faces) + image * points.shape[1]
    own = points.view(-1, 4).index_select(0, vertices.flatten()).view(-1, 3, 4)
    x, y = (
        (place * BIN + (BIN - 1) / 2 - own[..., axis]) * (2 / BIN)
        for axis, place in enumerate((column, row))
    )
    return torch.stack([x, y, own[..., 2]], dim=2), own[..., 3]
