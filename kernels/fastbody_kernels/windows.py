"""Finds what stands out from a smooth background in images, and resamples windows of them."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural, require

configure(__name__)

_FAR = 1 << 20


@wp.kernel
def _find_boxes(
    span: int, images: wp.array3d[wp.uint8], contrast: int, boxes: wp.array2d[int]
) -> None:
    image, chunk = wp.tid()
    size = images.shape[1]
    y = natural(chunk * span) + 1
    end = wp.min(y + span, size)
    while y < end:
        row = wp.array(ptr=images[image, y].ptr, shape=(0,), dtype=wp.uint8)
        above = wp.array(ptr=images[image, y - 1].ptr, shape=(0,), dtype=wp.uint8)
        x, left, right = int(1), int(_FAR), int(0)
        while x < size:
            here = int(row[x])
            step = wp.max(wp.abs(here - int(row[x - 1])), wp.abs(here - int(above[x])))
            left = wp.min(left, wp.where(step >= contrast, x, _FAR))
            right = wp.max(right, wp.where(step >= contrast, x, 0))
            x += 1
        if right > 0:
            wp.atomic_min(boxes, image, 0, left)
            wp.atomic_min(boxes, image, 1, y)
            wp.atomic_max(boxes, image, 2, right)
            wp.atomic_max(boxes, image, 3, y)
        y += 1


def find_boxes(images: torch.Tensor, contrast: int) -> torch.Tensor:
    """Return int32 [N, 4]: left, top, right and bottom of the edges in `images` [N, size, size].

    An edge is a step of `contrast` grey levels between neighbours, and lies on the line between
    them. An image without one gets its own bounds.
    """
    require("images", images, (None, images.shape[-1], None), torch.uint8)
    count, size, _ = images.shape
    boxes = images.new_zeros((count, 4), dtype=torch.int32)
    boxes[:, :2] = _FAR
    launch_rows(_find_boxes, count, size - 1, images, contrast, boxes)
    boxes[:, 2:].masked_fill_(boxes[:, 2:] == 0, size)
    return boxes.masked_fill_(boxes == _FAR, 0)


@wp.kernel
def _resample(
    span: int,
    images: wp.array3d[wp.uint8],
    windows: wp.array[wp.vec4],
    all_lines: wp.array3d[float],
    out: wp.array3d[float],
) -> None:
    """A row at a time: blend two rows of the image into the thread's own line, then sample that."""
    image, chunk = wp.tid()
    size, height, width = images.shape[1], out.shape[1], out.shape[2]
    window, last = windows[image], float(size - 1)
    across, down = (window[2] - window[0]) / float(width), (window[3] - window[1]) / float(height)
    line = wp.array(ptr=all_lines[image, chunk].ptr, shape=(0,), dtype=float)
    line[size] = 0.0
    row = natural(chunk * span)
    end = wp.min(row + span, height)
    while row < end:
        y = wp.clamp(window[1] + (float(row) + 0.5) * down - 0.5, 0.0, last)
        upper = wp.array(ptr=images[image, int(y)].ptr, shape=(0,), dtype=wp.uint8)
        lower = wp.array(
            ptr=images[image, wp.min(int(y) + 1, size - 1)].ptr, shape=(0,), dtype=wp.uint8
        )
        share, column = y - float(int(y)), int(0)
        while column < size:
            line[column] = wp.lerp(float(upper[column]), float(lower[column]), share)
            column += 1
        target = wp.array(ptr=out[image, row].ptr, shape=(0,), dtype=float)
        column = int(0)
        while column < width:
            x = wp.clamp(window[0] + (float(column) + 0.5) * across - 0.5, 0.0, last)
            whole = natural(int(x))
            target[column] = wp.lerp(line[whole], line[whole + 1], x - float(whole))
            column += 1
        row += 1


def resample(images: torch.Tensor, windows: torch.Tensor, height: int, width: int) -> torch.Tensor:
    """Return float32 [N, height, width]: `windows` [N, 4] of `images`, sampled bilinearly.

    A window is a left, top, right and bottom, with pixel centres at halves. Beyond an image, its
    outermost pixels go on.
    """
    require("images", images, (None, images.shape[-1], None), torch.uint8)
    require("windows", windows, (len(images), 4), torch.float32)
    count, size, _ = images.shape
    out = windows.new_empty((count, height, width))
    lines = windows.new_empty((count, height if images.is_cuda else 1, size + 1))
    launch_rows(_resample, count, height, images, windows, lines, out)
    return out
