"""Turns fragments into anti-aliased grey images."""

import torch
import warp as wp

from fastbody_kernels.launch import configure, launch_rows, natural, require
from fastbody_kernels.projection import BLOCK, SAMPLES, Screen
from fastbody_kernels.raster import LANES, MAX_FACES, STEPS, Fragments

configure(__name__)

_PIXELS = BLOCK // SAMPLES  # along each side of a block
_FINE = 4  # steps to a grey level, so that a face's three corners fit in 30 bits
_MASK = 256 * _FINE - 1


@wp.kernel
def _pack_faces(
    span: int, all_greys: wp.array2d[float], all_faces: wp.array[wp.vec3i], packed: wp.array2d[int]
) -> None:
    mesh, chunk = wp.tid()
    count = all_faces.shape[0]
    greys = wp.array(ptr=all_greys[mesh].ptr, shape=(all_greys.shape[1],), dtype=float)
    faces = wp.array(ptr=all_faces.ptr, shape=(count,), dtype=wp.vec3i)
    target = wp.array(ptr=packed[mesh].ptr, shape=(count,), dtype=int)
    face = natural(chunk * span)
    end = wp.min(face + span, count)
    while face < end:
        index = faces[face]
        bits = int(0)
        for corner in range(3):
            level = int(greys[natural(index[corner])] * float(_FINE) + 0.5)
            bits |= wp.clamp(level, 0, 255 * _FINE) << (10 * corner)
        target[face] = bits
        face += 1


@wp.kernel
def _shade(
    span: int,
    packed: wp.array2d[int],
    buffer: wp.array3d[wp.int64],
    touched: wp.array2d[wp.uint8],
    background: int,
    images: wp.array3d[wp.uint8],
) -> None:
    image, chunk = wp.tid()
    mesh, size = image // (images.shape[0] // packed.shape[0]), images.shape[1]
    across = (size + _PIXELS - 1) // _PIXELS
    faces = wp.array(ptr=packed[mesh].ptr, shape=(packed.shape[1],), dtype=int)
    flags = wp.array(ptr=touched[image].ptr, shape=(touched.shape[1],), dtype=wp.uint8)
    pixels = wp.array(ptr=images[image].ptr, shape=(size * size,), dtype=wp.uint8)
    block = natural(chunk * span)
    end = wp.min(block + span, touched.shape[1])
    while block < end:
        if flags[block] != wp.uint8(0):
            samples = wp.array(ptr=buffer[image, block].ptr, shape=(LANES,), dtype=wp.int64)
            levels = wp.vector(dtype=int, length=LANES)
            lane = int(0)
            while lane < LANES:
                high, low = int(samples[lane] >> wp.int64(32)), int(samples[lane])
                bits = faces[low & (MAX_FACES - 1)]
                a, b, c = bits & _MASK, (bits >> 10) & _MASK, bits >> 20
                level = a * STEPS + (b - a) * (high & 0xFF) + (c - a) * ((low >> 24) & 0xFF)
                levels[lane] = wp.where(high != 0, level, background * _FINE * STEPS)
                lane += 1
            row, column = block // across, block % across
            for pixel in range(4):
                top = (pixel >> 1) * 2 * BLOCK + (pixel & 1) * 2
                total = (
                    levels[top] + levels[top + 1] + levels[top + BLOCK] + levels[top + BLOCK + 1]
                )
                y, x = row * _PIXELS + (pixel >> 1), column * _PIXELS + (pixel & 1)
                if y < size and x < size:
                    grey = natural(total + 2 * _FINE * STEPS) // (4 * _FINE * STEPS)
                    pixels[natural(y * size + x)] = wp.uint8(wp.min(grey, 255))
        block += 1


def shade(
    screen: Screen, fragments: Fragments, greys: torch.Tensor, background: int, out: torch.Tensor
) -> None:
    """Fill `out`, contiguous uint8 [B, K, size, size], with the mean of each pixel's four samples.

    Each sample interpolates the `greys` [B, V] of its face's vertices.
    """
    meshes, views, count, _ = screen.points.shape
    images, blocks = meshes * views, screen.blocks**2
    require("greys", greys, (meshes, count), torch.float32)
    require("samples", fragments.samples, (images, blocks, LANES), torch.int64)
    require("touched", fragments.touched, (images, blocks), torch.uint8)
    require("out", out, (meshes, views, screen.size, screen.size), torch.uint8)
    if not out.is_contiguous():
        raise ValueError("out must be contiguous")
    packed = screen.faces.new_empty((meshes, len(screen.faces)))
    launch_rows(_pack_faces, *packed.shape, greys, screen.faces, packed)
    out.fill_(background)
    launch_rows(_shade, images, blocks, packed, *fragments, background, out.flatten(0, 1))
