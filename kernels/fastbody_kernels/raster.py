"""Finds the nearest front face at every sample of an image."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural
from fastbody_kernels.projection import BLOCK, SAMPLES, Screen
from fastbody_kernels.surfaces import edge_weights

configure(__name__, fused=False)

LANES = BLOCK * BLOCK
MAX_FACES = 1 << 24
STEPS = 255  # of a barycentric weight
_X = 0xFFFF  # the column's bits in a cell


class Fragments(NamedTuple):
    """What N images show, in square blocks of samples; blocks and their samples run row by row.

    From its highest bit down, a sample holds the top 24 bits of float32 1 / depth, a byte each for
    the barycentric weights of the second and third corner, and 24 bits of face. Zero is empty.
    """

    samples: torch.Tensor  # int64 [N, blocks, LANES]
    touched: torch.Tensor  # uint8 [N, blocks]; zero promises that the block is empty

    @classmethod
    def adopt(cls, faces: torch.Tensor, weights: torch.Tensor) -> Self:
        """Take another rasterizer's result.

        Args:
            faces: [N, side, side], the face at each sample, or -1.
            weights: [N, side, side, 3], its perspective-correct barycentric weights.
        """
        second, third = (weights[..., 1:].clamp(0, 1) * STEPS).round().long().unbind(3)
        samples = (1 << 40 | second << 32 | third << 24 | faces) * (faces >= 0)
        spare = -faces.shape[1] % BLOCK
        blocks = (
            F.pad(samples, (0, spare, 0, spare)).unfold(1, BLOCK, BLOCK).unfold(2, BLOCK, BLOCK)
        )
        blocks = blocks.flatten(1, 2).flatten(2)
        return cls(blocks, (blocks != 0).any(2).byte())

    def faces(self, screen: Screen) -> torch.Tensor:
        """Return the face at each sample: int64 [N, side, side], -1 for none."""
        faces = torch.where(self.samples == 0, -1, self.samples % MAX_FACES)
        grid = faces.view(-1, screen.blocks, screen.blocks, BLOCK, BLOCK).transpose(2, 3)
        side = screen.size * SAMPLES
        return grid.flatten(3).flatten(1, 2)[:, :side, :side]


@wp.func
def _corners(points: wp.array[wp.vec4], index: wp.vec3i) -> tuple[wp.vec4, wp.vec4, wp.vec4]:
    return points[index[0]], points[index[1]], points[index[2]]


@wp.func
def _weights(a: wp.vec4, b: wp.vec4, c: wp.vec4, x: float, y: float) -> wp.vec3:
    return edge_weights(
        wp.vec2(a[1] - y, a[0] - x), wp.vec2(b[1] - y, b[0] - x), wp.vec2(c[1] - y, c[0] - x)
    )


@wp.func
def _sample(a: wp.vec4, b: wp.vec4, c: wp.vec4, x: float, y: float, face: int) -> wp.int64:
    """A triangle's sample at a point inside it."""
    w = _weights(a, b, c, x, y)
    second, third = w[1] * b[2], w[2] * c[2]
    total = w[0] * a[2] + second + third
    step = (float(STEPS) + 0.99) / (total + 1e-30)
    high = (wp.cast(total / (w[0] + w[1] + w[2] + 1e-30), wp.int32) & ~0xFF) | int(second * step)
    return wp.int64(high) << wp.int64(32) | wp.int64(wp.uint32(int(third * step) << 24 | face))


@wp.func
def _faces_camera(a: wp.vec4, b: wp.vec4, c: wp.vec4) -> bool:
    return (b[1] - a[1]) * (c[0] - a[0]) > (b[0] - a[0]) * (c[1] - a[1])


@wp.func
def _box(a: wp.vec4, b: wp.vec4, c: wp.vec4) -> tuple[int, int, int, int]:
    """The first column and row of samples in a triangle's box, and the first ones past it."""
    i, j, k = wp.cast(a[3], wp.int32), wp.cast(b[3], wp.int32), wp.cast(c[3], wp.int32)
    left, right = wp.min(i & _X, wp.min(j & _X, k & _X)), wp.max(i & _X, wp.max(j & _X, k & _X))
    return left, wp.min(i, wp.min(j, k)) >> 16, right, wp.max(i, wp.max(j, k)) >> 16


@wp.kernel
def _clear(span: int, buffer: wp.array3d[wp.int64], touched: wp.array2d[wp.uint8]) -> None:
    image, chunk = wp.tid()
    flags = wp.array(ptr=touched[image].ptr, shape=(touched.shape[1],), dtype=wp.uint8)
    block = natural(chunk * span)
    end = wp.min(block + span, touched.shape[1])
    while block < end:
        if flags[block] != wp.uint8(0):
            flags[block] = wp.uint8(0)
            samples = wp.array(ptr=buffer[image, block].ptr, shape=(LANES,), dtype=wp.int64)
            for lane in range(LANES):
                samples[lane] = wp.int64(0)
        block += 1


@wp.kernel
def _rasterize(
    span: int,
    screen: wp.array2d[wp.vec4],
    all_faces: wp.array[wp.vec3i],
    across: int,
    all_windows: wp.array2d[wp.vec2i],
    all_finds: wp.array2d[wp.vec3i],
    buffer: wp.array3d[wp.int64],
    touched: wp.array2d[wp.uint8],
) -> None:
    """Slide a window of 4 x 4 samples over each triangle's box; most need only one.

    A CPU cannot predict which triangles hold samples, or how many. So each step appends to a queue
    without a branch, and the next drains it. A thread uses only its own stretch of the queues.
    """
    image, chunk = wp.tid()
    count = all_faces.shape[0]
    points = wp.array(ptr=screen[image].ptr, shape=(0,), dtype=wp.vec4)
    faces = wp.array(ptr=all_faces.ptr, shape=(0,), dtype=wp.vec3i)
    windows = wp.array(ptr=all_windows[image].ptr, shape=(0,), dtype=wp.vec2i)
    finds = wp.array(ptr=all_finds[image].ptr, shape=(0,), dtype=wp.vec3i)
    flags = wp.array(ptr=touched[image].ptr, shape=(0,), dtype=wp.uint8)
    samples = wp.array(ptr=buffer[image].ptr, shape=(0,), dtype=wp.int64)

    head = natural(chunk * span)
    tail, face, end = int(head), int(head), wp.min(head + span, count)
    while face < end:
        a, b, c = _corners(points, faces[face])
        i, j, k = wp.cast(a[3], wp.int32), wp.cast(b[3], wp.int32), wp.cast(c[3], wp.int32)
        spread = (i ^ j) | (i ^ k)
        windows[tail] = wp.vec2i(face, 0)
        tail += int(_faces_camera(a, b, c)) & int(spread & _X != 0) & int(spread > _X)
        face += 1

    while head < tail:
        at, kept, found = int(head), int(head), int(head)
        while at < tail:
            face, shift = windows[at][0], windows[at][1]
            a, b, c = _corners(points, faces[face])
            left, top, right, bottom = _box(a, b, c)
            x, y = left + (shift & _X), top + (shift >> 16)
            lane, hits = int(0), int(0)
            while lane < LANES:
                column, row = x + (lane & 3), y + (lane >> 2)
                w = _weights(a, b, c, float(column), float(row))
                inside = int(w[0] >= 0.0) & int(w[1] >= 0.0) & int(w[2] >= 0.0)
                hits |= (inside & int(column < right) & int(row < bottom)) << lane
                lane += 1
            finds[found] = wp.vec3i(face, y << 16 | x, hits)
            found += int(hits != 0)
            goes_on = int(x + BLOCK < right)
            onward = (shift + BLOCK) * goes_on + ((shift & ~_X) + (BLOCK << 16)) * (1 - goes_on)
            windows[kept] = wp.vec2i(face, onward)
            kept += goes_on | int(y + BLOCK < bottom)
            at += 1
        tail = int(kept)

        at, done = int(head), int(0)
        while at < found:
            find = finds[at]
            hits = find[2] & ~done
            lowest = hits & -hits
            lane = (wp.cast(float(lowest), wp.int32) >> 23) - 127
            x, y = (find[1] & _X) + (lane & 3), (find[1] >> 16) + (lane >> 2)
            block = (y >> 2) * across + (x >> 2)
            a, b, c = _corners(points, faces[find[0]])
            sample = _sample(a, b, c, float(x), float(y), find[0])
            wp.atomic_max(samples, block * LANES + (y & 3) * BLOCK + (x & 3), sample)
            flags[block] = wp.uint8(1)  # racing threads all write the same byte
            last = int(hits == lowest)
            done = (done | lowest) & (last - 1)
            at += last


class Rasterizer:
    """Rasterizes into memory that it keeps, so each result lasts until its next call.

    One integer atomic on (1 / depth, face) settles each sample, so the result is the same in any
    order, and no bin can overflow. Use one Rasterizer a thread.
    """

    def __init__(self) -> None:
        self._scratch = Fragments(torch.empty(0, 0, LANES), torch.empty(0, 0))

    def __call__(self, screen: Screen) -> Fragments:
        points = screen.points.flatten(0, 1)
        images, blocks = len(points), screen.blocks**2
        if len(screen.faces) > MAX_FACES:
            raise ValueError(f"a mesh may have at most {MAX_FACES:,} faces")
        kept = self._scratch.touched
        if len(kept) < images or kept.shape[1] != blocks or kept.device != points.device:
            self._scratch = Fragments(
                points.new_zeros((images, blocks, LANES), dtype=torch.int64),
                points.new_zeros((images, blocks), dtype=torch.uint8),
            )
        fragments = Fragments(*(array[:images] for array in self._scratch))
        launch_rows(_clear, images, blocks, *fragments)
        work = images, len(screen.faces)
        queues = screen.faces.new_empty((*work, 2)), screen.faces.new_empty((*work, 3))
        launch_rows(_rasterize, *work, points, screen.faces, screen.blocks, *queues, *fragments)
        return fragments
