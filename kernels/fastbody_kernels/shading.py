"""Turns samples into anti-aliased grey images."""

from typing import Any, NamedTuple, Self

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural, require
from fastbody_kernels.projection import FINE, SAMPLES, Screen

configure(__name__)

CELL_WIDTH, CELL_HEIGHT = 16, 4  # samples
GREY_BITS = 256 * FINE - 1
_PIXELS = CELL_WIDTH // SAMPLES
_COVERED = 1 << 12  # is added to a sample's grey, so that a pixel's sum also counts them
_Totals = wp.types.vector(_PIXELS, wp.int32)


class Canvas(NamedTuple):
    """The samples of N images, with room past their right and lower edges. Zero is empty.

    `touched` has a flag a cell, after a spare row and column. A flag stands for its cell and the
    three to the right and below, and all other cells are empty.
    """

    samples: torch.Tensor  # [N, rows, stride]
    touched: torch.Tensor  # uint8

    @classmethod
    def blank(cls, screen: Screen, dtype: torch.dtype) -> Self:
        rows, columns = (
            -(-screen.size * SAMPLES // side) + 1 for side in (CELL_HEIGHT, CELL_WIDTH)
        )
        shape = screen.meshes, rows * CELL_HEIGHT, columns * CELL_WIDTH
        if shape[1] * shape[2] * min(screen.meshes, screen.points.shape[3]) >= 2**31:
            raise ValueError(f"a group of images of {screen.size} pixels must be smaller")
        flags = screen.faces.new_zeros((screen.meshes, rows, columns), dtype=torch.uint8)
        return cls(screen.faces.new_zeros(shape, dtype=dtype), flags)


@wp.func
def _level(sample: int) -> int:
    return wp.where(sample != 0, sample & GREY_BITS | _COVERED, 0)


@wp.func
def _paint(pixels: wp.array[wp.uint8], totals: Any, count: int) -> None:
    k = int(0)
    while k < count:
        wall = (4 - (totals[k] >> 12)) * FINE * int(pixels[k])
        pixels[k] = wp.uint8(((totals[k] & (_COVERED - 1)) + wall + 2 * FINE) >> 4)
        k += 1


@wp.kernel
def _shade(
    span: int,
    canvas: wp.array3d[int],
    touched: wp.array3d[wp.uint8],
    view: int,
    images: wp.array4d[wp.uint8],
) -> None:
    """A thread reads and empties only the samples of its own cells."""
    image, chunk = wp.tid()
    size, stride, across = images.shape[2], canvas.shape[2], touched.shape[2]
    flags = wp.array(ptr=touched[image].ptr, shape=(0,), dtype=wp.uint8)
    samples, picture = canvas[image].ptr, images[image, view].ptr
    cell = natural(chunk * span)
    end = wp.min(cell + span, (touched.shape[1] - 1) * across - 1)
    while cell < end:
        below = natural(cell + across)
        if flags[cell] | flags[cell + 1] | flags[below] | flags[below + 1] != wp.uint8(0):
            x = cell % across * _PIXELS
            for half in range(2):
                y = cell // across * 2 + half
                start = samples + wp.uint64(8) * wp.uint64(y * stride + x)
                upper = wp.array(ptr=start, shape=(0,), dtype=int)
                lower = wp.array(ptr=start + wp.uint64(4 * stride), shape=(0,), dtype=int)
                levels, k = wp.vector(dtype=int, length=CELL_WIDTH), int(0)
                while k < CELL_WIDTH:
                    levels[k] = _level(upper[k]) + _level(lower[k])
                    k += 1
                for step in range(CELL_WIDTH):
                    upper[step] = 0
                for step in range(CELL_WIDTH):
                    lower[step] = 0
                totals = _Totals()
                for step in range(_PIXELS):
                    totals[step] = levels[2 * step] + levels[2 * step + 1]
                pixels = wp.array(ptr=picture + wp.uint64(y * size + x), shape=(0,), dtype=wp.uint8)
                if y < size:
                    if x + _PIXELS <= size:
                        _paint(pixels, totals, _PIXELS)
                    else:
                        _paint(pixels, totals, size - x)
        cell += 1


def shade(canvas: Canvas, images: torch.Tensor, view: int) -> None:
    """Give each pixel of `images[:, view]` the mean of its four samples, and empty the canvas.

    `images` is contiguous uint8 [N, views, size, size]. An empty sample keeps the pixel's grey.
    """
    count, rows, columns = canvas.touched.shape
    require("images", images, (count, None, images.shape[-1], None), torch.uint8)
    if not (images.is_contiguous() and 0 <= view < images.shape[1]):
        raise ValueError("images must be contiguous, and hold the view")
    if -(-images.shape[-1] * SAMPLES // CELL_HEIGHT) + 1 != rows:
        raise ValueError("the images and the canvas differ in size")
    launch_rows(_shade, count, (rows - 1) * columns - 1, *canvas, view, images)
    canvas.touched.zero_()
