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
    return points[natural(index[0])], points[natural(index[1])], points[natural(index[2])]


@wp.func
def _sample(a: wp.vec4, b: wp.vec4, c: wp.vec4, x: float, y: float) -> wp.vec2i:
    """The high and low half of a triangle's sample at (x, y), less its face; zero if it misses."""
    w = edge_weights(
        wp.vec2(a[1] - y, a[0] - x), wp.vec2(b[1] - y, b[0] - x), wp.vec2(c[1] - y, c[0] - x)
    )
    inside = int(w[0] >= 0.0) & int(w[1] >= 0.0) & int(w[2] >= 0.0)
    second, third = w[1] * b[2], w[2] * c[2]
    total = w[0] * a[2] + second + third
    step = (float(STEPS) + 0.99) / (total + 1e-30)
    high = (wp.cast(total / (w[0] + w[1] + w[2] + 1e-30), wp.int32) & ~0xFF) | int(second * step)
    return wp.vec2i(wp.where(inside, high, 0), int(third * step) << 24)


@wp.func
def _faces_camera(a: wp.vec4, b: wp.vec4, c: wp.vec4) -> bool:
    return (b[1] - a[1]) * (c[0] - a[0]) > (b[0] - a[0]) * (c[1] - a[1])


@wp.func
def _block_range(a: int, b: int, c: int) -> tuple[int, int]:
    """The first and last block that hold a sample between three cells."""
    return wp.min(a, wp.min(b, c)) >> 2, (wp.max(a, wp.max(b, c)) - 1) >> 2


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
    queues: wp.array2d[int],
    buffer: wp.array3d[wp.int64],
    touched: wp.array2d[wp.uint8],
) -> None:
    image, chunk = wp.tid()
    count = all_faces.shape[0]
    points = wp.array(ptr=screen[image].ptr, shape=(screen.shape[1],), dtype=wp.vec4)
    faces = wp.array(ptr=all_faces.ptr, shape=(count,), dtype=wp.vec3i)
    queue = wp.array(ptr=queues[image].ptr, shape=(count,), dtype=int)
    flags = wp.array(ptr=touched[image].ptr, shape=(touched.shape[1],), dtype=wp.uint8)
    blocks = buffer[image].ptr

    # Queue the front faces without a branch. A thread writes only its own stretch of the queue.
    head = natural(chunk * span)
    tail, face, end = int(head), int(head), wp.min(head + span, count)
    while face < end:
        index = faces[face]
        a, b, c = _corners(points, index)
        queue[natural(tail)] = face
        tail += int(_faces_camera(a, b, c))
        face += 1

    while head < tail:
        face = queue[head]
        head += 1
        index = faces[natural(face)]
        a, b, c = _corners(points, index)
        i, j, k = wp.cast(a[3], wp.int32), wp.cast(b[3], wp.int32), wp.cast(c[3], wp.int32)
        left, right = _block_range(i & 0xFFFF, j & 0xFFFF, k & 0xFFFF)
        row, bottom = _block_range(i >> 16, j >> 16, k >> 16)
        column, remaining = int(left), (right - left + 1) * (bottom - row + 1)
        while remaining > 0:
            block = natural(row * across + column)
            flags[block] = wp.uint8(1)  # racing threads all write the same byte
            address = blocks + wp.uint64(block) * wp.uint64(8 * LANES)
            samples = wp.array(ptr=address, shape=(LANES,), dtype=wp.int64)
            highs = wp.vector(dtype=int, length=LANES)
            lows = wp.vector(dtype=int, length=LANES)
            lane = int(0)
            while lane < LANES:
                x, y = float(column * BLOCK + (lane & 3)), float(row * BLOCK + (lane >> 2))
                halves = _sample(a, b, c, x, y)
                highs[lane] = halves[0]
                lows[lane] = halves[1] | face
                lane += 1
            # A loop of its own: 64-bit lanes would halve the width of the vectors above.
            lane = int(0)
            while lane < LANES:
                if highs[lane] != 0:
                    sample = wp.int64(highs[lane]) << wp.int64(32) | wp.int64(wp.uint32(lows[lane]))
                    wp.atomic_max(samples, lane, sample)
                lane += 1
            row += int(column == right)
            column = wp.where(column == right, left, column + 1)
            remaining -= 1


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
        queues = screen.faces.new_empty((images, len(screen.faces)))
        launch_rows(
            _rasterize, *queues.shape, points, screen.faces, screen.blocks, queues, *fragments
        )
        return fragments
