"""Finds the nearest front face at every sample of an image.

A sample holds its closeness above its grey level or its face, so one integer maximum settles both.
The result is the same in any order, and no bin can overflow.
"""

import itertools
from typing import Any

import torch
import warp as wp

from fastbody_kernels.lanes import LANES, part
from fastbody_kernels.launch import greater, launch_rows, lesser, natural, variants
from fastbody_kernels.projection import SAMPLES, Screen
from fastbody_kernels.shading import CELL_HEIGHT, CELL_WIDTH, GREY_BITS, Canvas, shade

WINDOW = 4  # samples along each side of the squares that are tested at once
# Times the area of a face's box, it exceeds any rounding of an edge. Faces grow by it, so that two
# that share an edge leave no crack.
_ROUNDING = 2.0**-21
_REVERSE = (1 << 27) - 1  # the bits in which a screen's depths differ


@wp.func
def _corner(point: wp.array[float], lane: int, lanes: int) -> wp.vec4:
    return wp.vec4(
        point[lane], point[lanes + lane], point[2 * lanes + lane], point[3 * lanes + lane]
    )


@variants(*itertools.product(LANES.values(), (False, True), (False, True)))
def _rasterize(lanes: int, numbered: bool, orthographic: bool) -> Any:
    key_type, key_bytes = (wp.int64, 8) if numbered else (wp.int32, 4)

    def rasterize(
        span: int,
        screen: wp.array2d[float],
        all_faces: wp.array[wp.vec3i],
        side: float,
        canvas: wp.array3d[key_type],
        touched: wp.array3d[wp.uint8],
    ) -> None:
        """Slide a window over a face's box in each lane's image; most need only one.

        Five planes say what a face is at a sample: three barycentric weights, the closeness, and
        the grey times the closeness. They are set up for all lanes at once.
        """
        group, chunk = wp.tid()
        points, faces = screen[group], wp.array(ptr=all_faces.ptr, shape=(0,), dtype=wp.vec3i)
        samples = canvas[group * lanes].ptr
        flags = wp.array(ptr=touched[group * lanes].ptr, shape=(0,), dtype=wp.uint8)
        rows, stride = canvas.shape[1], canvas.shape[2]
        used = (1 << wp.min(canvas.shape[0] - group * lanes, lanes)) - 1
        lefts, rights = wp.vector(dtype=float, length=lanes), wp.vector(dtype=float, length=lanes)
        bottoms, margins = (
            wp.vector(dtype=float, length=lanes),
            wp.vector(dtype=float, length=lanes),
        )
        xs, ys = wp.vector(dtype=float, length=lanes), wp.vector(dtype=float, length=lanes)
        across, down = (
            wp.matrix(dtype=float, shape=(5, lanes)),
            wp.matrix(dtype=float, shape=(5, lanes)),
        )
        starts, places = (
            wp.matrix(dtype=float, shape=(5, lanes)),
            wp.matrix(dtype=int, shape=(2, lanes)),
        )
        keys = wp.vector(dtype=key_type, length=16)

        face = natural(chunk * span)
        end = wp.min(face + span, all_faces.shape[0])
        while face < end:
            index = faces[face]
            first, second = part(points, index[0], 4 * lanes), part(points, index[1], 4 * lanes)
            third = part(points, index[2], 4 * lanes)
            lane, live = int(0), int(0)
            while lane < lanes:
                a, b = _corner(first, lane, lanes), _corner(second, lane, lanes)
                c = _corner(third, lane, lanes)
                left, right = lesser(a[0], lesser(b[0], c[0])), greater(a[0], greater(b[0], c[0]))
                top, bottom = lesser(a[1], lesser(b[1], c[1])), greater(a[1], greater(b[1], c[1]))
                margin = (right - left + 4.0) * (bottom - top + 4.0) * _ROUNDING
                area = (b[1] - a[1]) * (c[0] - a[0]) - (b[0] - a[0]) * (c[1] - a[1])
                x, y = wp.ceil(greater(left, 0.0)), wp.ceil(greater(top, 0.0))
                last_x, last_y = lesser(right, side), lesser(bottom, side)
                live |= (int(area > margin) & int(x < last_x) & int(y < last_y)) << lane
                lefts[lane] = x
                xs[lane] = x
                ys[lane] = y
                rights[lane] = last_x
                bottoms[lane] = last_y
                margins[lane] = margin
                lane += 1
            live &= used

            if live != 0:
                lane = int(0)
                while lane < lanes:
                    a = _corner(first, lane, lanes)
                    u, v = _corner(second, lane, lanes) - a, _corner(third, lane, lanes) - a
                    scale = 1.0 / (u[1] * v[0] - u[0] * v[1])
                    dx, dy = wp.vec2(-v[1], u[1]) * scale, wp.vec2(v[0], -u[0]) * scale
                    across[0, lane] = -dx[0] - dx[1]
                    down[0, lane] = -dy[0] - dy[1]
                    for k in range(2):
                        across[1 + k, lane] = dx[k]
                        down[1 + k, lane] = dy[k]
                        across[3 + k, lane] = dx[0] * u[2 + k] + dx[1] * v[2 + k]
                        down[3 + k, lane] = dy[0] * u[2 + k] + dy[1] * v[2 + k]
                    margins[lane] *= scale
                    lane += 1

            while live != 0:
                lane, more = int(0), int(0)
                while lane < lanes:
                    a, x, y = _corner(first, lane, lanes), xs[lane], ys[lane]
                    grown = margins[lane]
                    at_corner = wp.vector(1.0 + grown, grown, grown, a[2], a[3], length=5)
                    for k in range(5):
                        shift = across[k, lane] * (x - a[0]) + down[k, lane] * (y - a[1])
                        starts[k, lane] = at_corner[k] + shift
                    column, row = natural(int(x)), natural(int(y))
                    places[0, lane] = (lane * rows + row) * stride + column
                    cell_row = lane * touched.shape[1] + row // CELL_HEIGHT + 1
                    places[1, lane] = cell_row * touched.shape[2] + column // CELL_WIDTH + 1
                    goes_on = x + float(WINDOW) < rights[lane]
                    next_y = wp.where(goes_on, y, y + float(WINDOW))
                    xs[lane] = wp.where(goes_on, x + float(WINDOW), lefts[lane])
                    ys[lane] = next_y
                    more |= int(next_y < bottoms[lane]) << lane
                    lane += 1

                lane = int(0)
                while lane < lanes:
                    if (live >> lane) & 1 != 0:
                        spot = int(0)
                        while spot < 16:
                            x, y = float(spot & 3), float(spot >> 2)
                            values, signs = wp.vector(dtype=float, length=5), int(0)
                            for k in range(5):
                                values[k] = (
                                    starts[k, lane] + across[k, lane] * x + down[k, lane] * y
                                )
                            for k in range(3):
                                signs |= wp.cast(values[k], wp.int32)
                            closeness = wp.cast(values[3], wp.int32)
                            if wp.static(orthographic):
                                closeness, level = closeness ^ _REVERSE, values[4]
                            else:
                                level = values[4] / values[3]
                            if wp.static(numbered):
                                key = wp.int64(closeness) << wp.int64(32) | wp.int64(face)
                            else:
                                key = (closeness << 4) & ~GREY_BITS | int(level) & GREY_BITS
                            keys[spot] = wp.where(signs < 0, key_type(0), key)
                            spot += 1
                        for k in range(4):
                            offset = wp.uint64(natural(places[0, lane])) + wp.uint64(k * stride)
                            line = wp.array(
                                ptr=samples + offset * wp.uint64(key_bytes),
                                shape=(0,),
                                dtype=key_type,
                            )
                            for step in range(4):
                                # A vector unit takes whole rows; a GPU pays for each atomic.
                                if wp.static(lanes > 1) or keys[4 * k + step] > key_type(0):
                                    wp.atomic_max(line, step, keys[4 * k + step])
                        flags[natural(places[1, lane])] = wp.uint8(1)  # any racers write the same
                    lane += 1
                live &= more
            face += 1

    return rasterize


def _run(screen: Screen, canvas: Canvas) -> None:
    points, side = screen.points, float(screen.size * SAMPLES)
    kernel = _rasterize(points.shape[3], canvas.samples.dtype == torch.int64, screen.orthographic)
    launch_rows(
        kernel, len(points), len(screen.faces), points.flatten(1), screen.faces, side, *canvas
    )


def nearest_faces(screen: Screen) -> torch.Tensor:
    """Return int32 [meshes, side, side]: the face at each sample, or -1."""
    canvas, side = Canvas.blank(screen, torch.int64), screen.size * SAMPLES
    _run(screen, canvas)
    samples = canvas.samples[:, :side, :side]
    return samples.int().masked_fill_(samples == 0, -1)


class Rasterizer:
    """Draws screens, in memory that it keeps. Use one a thread."""

    def __init__(self) -> None:
        self._blank: dict[tuple[int, torch.device], Canvas] = {}

    def __call__(self, screen: Screen, images: torch.Tensor, view: int) -> None:
        """Draw over one view of `images`, contiguous uint8 [meshes, views, size, size]."""
        kind = screen.size, screen.points.device
        canvas = self._blank.pop(kind, None)  # it comes back only once it is blank again
        if canvas is None or len(canvas.samples) < screen.meshes:
            canvas = Canvas.blank(screen, torch.int32)
        own = Canvas(*(array[: screen.meshes] for array in canvas))
        _run(screen, own)
        shade(own, images, view)
        self._blank = {kind: canvas}
