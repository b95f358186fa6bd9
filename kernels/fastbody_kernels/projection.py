"""Projects meshes onto the sample grid of their images, and clips them at the near plane."""

from typing import Any, NamedTuple

import torch
import warp as wp

from fastbody_kernels.lanes import LANES, interleave, part, row_of, triple
from fastbody_kernels.launch import launch_rows, natural, require, variants

SAMPLES = 2  # along each side of a pixel
MAX_SIZE = 4096  # pixels
NEAR, FAR = 0.01, 500.0  # the depths that are drawn
CLOSE, DEEP = 1024.0, 256.0  # CLOSE / depth and DEEP * depth need four bits of exponent
FINE = 4  # steps to a grey level

_Points = wp.types.matrix((4, 4), wp.float32)


class Screen(NamedTuple):
    """Meshes of one topology, each seen in a square image.

    `points` is interleaved float32 [G, V, 4, lanes]: x and y in samples, with the top left sample
    at (0, 0) and y running down; CLOSE / depth; and that times the grey level in FINE steps. All
    four are linear across a face in the image, as DEEP * depth and the plain level are in their
    place if it is orthographic. A vertex that is too near or too far has an x of NaN.
    """

    points: torch.Tensor
    faces: torch.Tensor  # int32 [F, 3]
    meshes: int
    size: int  # pixels along each side
    orthographic: bool


@wp.func
def _see(camera: wp.array[float], point: wp.vec3, lane: int, lanes: int) -> wp.vec3:
    seen = wp.vec3()
    for row in range(3):
        seen[row] = camera[(4 * row + 3) * lanes + lane]
        for axis in range(3):
            seen[row] += camera[(4 * row + axis) * lanes + lane] * point[axis]
    return seen


@wp.func
def _place(seen: wp.vec3, grey: float, orthographic: bool) -> wp.vec4:
    closeness = CLOSE / seen[2]
    scale = wp.where(orthographic, float(SAMPLES), closeness * (float(SAMPLES) / CLOSE))
    x = wp.where(int(seen[2] >= NEAR) & int(seen[2] < FAR) != 0, seen[0] * scale - 0.5, wp.nan)
    level = wp.where(grey > 0.0, wp.where(grey < 255.0, grey, 255.0), 0.0) * float(FINE) + 0.5
    third = wp.where(orthographic, DEEP * seen[2], closeness)
    fourth = wp.where(orthographic, level, closeness * level)
    return wp.vec4(x, seen[1] * scale - 0.5, third, fourth)


@variants(*LANES.values())
def _project(lanes: int) -> Any:
    point_type = wp.types.matrix((4, lanes), wp.float32)

    def project(
        span: int,
        vertices: wp.array2d[float],
        greys: wp.array2d[float],
        cameras: wp.array2d[float],
        orthographic: bool,
        out: wp.array2d[float],
    ) -> None:
        group, chunk = wp.tid()
        points, levels = row_of(vertices, group), row_of(greys, group)
        camera, placed = row_of(cameras, group), point_type()
        target = wp.array(ptr=out[group].ptr, shape=(0,), dtype=point_type)
        vertex = natural(chunk * span)
        end = wp.min(vertex + span, greys.shape[1] // lanes)
        while vertex < end:
            own, grey = part(points, vertex, 3 * lanes), part(levels, vertex, lanes)
            lane = int(0)
            while lane < lanes:
                seen = _see(camera, triple(own, lane, lanes), lane, lanes)
                point = _place(seen, grey[lane], orthographic)
                for axis in range(4):
                    placed[axis, lane] = point[axis]
                lane += 1
            target[vertex] = placed
            vertex += 1

    return project


@variants(*LANES.values())
def _clip(lanes: int) -> Any:
    def clip(
        span: int,
        vertices: wp.array2d[float],
        greys: wp.array2d[float],
        cameras: wp.array2d[float],
        orthographic: bool,
        faces: wp.array[wp.vec3i],
        out: wp.array2d[float],
    ) -> None:
        """Each face has four points after the vertices, for what is left of it if it is cut."""
        group, chunk = wp.tid()
        points, levels = row_of(vertices, group), row_of(greys, group)
        camera = row_of(cameras, group)
        count, face = greys.shape[1] // lanes, natural(chunk * span)
        end = wp.min(face + span, faces.shape[0])
        while face < end:
            index, lane = faces[face], int(0)
            while lane < lanes:
                lost = int(0)
                for corner in range(3):
                    lost += int(wp.isnan(part(out[group], index[corner], 4 * lanes)[lane]))
                found, kept = int(0), _Points(wp.nan)
                corner = wp.where(lost == 1 or lost == 2, 0, 3)
                while corner < 3:
                    i, j = index[corner], index[(corner + 1) % 3]
                    # Both faces at an edge take it in one direction, and so cut it at one point.
                    low, high = wp.min(i, j), wp.max(i, j)
                    a = _see(camera, triple(part(points, low, 3 * lanes), lane, lanes), lane, lanes)
                    b = _see(
                        camera, triple(part(points, high, 3 * lanes), lane, lanes), lane, lanes
                    )
                    own = part(out[group], i, 4 * lanes)
                    if not wp.isnan(own[lane]):
                        place = triple(own, lane, lanes)
                        kept[found] = wp.vec4(place[0], place[1], place[2], own[3 * lanes + lane])
                        found += 1
                    if (a[2] < NEAR) != (b[2] < NEAR) and found < 4:
                        share = (NEAR - a[2]) / (b[2] - a[2])
                        cut = wp.lerp(a, b, share)
                        grey = wp.lerp(
                            levels[low * lanes + lane], levels[high * lanes + lane], share
                        )
                        kept[found] = _place(wp.vec3(cut[0], cut[1], NEAR), grey, orthographic)
                        found += 1
                    corner = wp.where(found < 4, corner + 1, 3)
                result = part(out[group], count + 4 * face, 4 * lanes)
                for slot in range(4):
                    result[4 * slot * lanes + lane] = kept[slot, 0]
                    if slot < found:
                        for axis in range(1, 4):
                            result[(4 * slot + axis) * lanes + lane] = kept[slot, axis]
                lane += 1
            face += 1

    return clip


def project(
    vertices: torch.Tensor,
    greys: torch.Tensor,
    faces: torch.Tensor,
    cameras: torch.Tensor,
    size: int,
    *,
    orthographic: bool = False,
    clip: bool = True,
) -> Screen:
    """See interleaved `vertices` [G, V, 3, lanes] and `greys` [G, V, lanes] through `cameras`.

    Args:
        cameras: [B, 3, 4], one a mesh. Each maps a point to depth * (column, row, 1), or if
            `orthographic` to (column, row, depth), with pixel centres at halves.
        clip: cut the faces that cross the near plane, and put their two pieces each after all the
            others. Without it they are not drawn.
    """
    require("vertices", vertices, (None, None, 3, None), torch.float32)
    groups, count, _, lanes = vertices.shape
    require("greys", greys, (groups, count, lanes), torch.float32)
    require("faces", faces, (None, 3), torch.int32)
    require("cameras", cameras, (None, 3, 4), torch.float32)
    if -(-len(cameras) // lanes) != groups:
        raise ValueError(f"{len(cameras)} cameras for {groups} groups of {lanes} meshes")
    if not 0 < size <= MAX_SIZE:
        raise ValueError(f"the image size must be 1 to {MAX_SIZE} pixels, not {size}")
    points = vertices.new_empty((groups, count + 4 * len(faces) * clip, 4, lanes))
    inputs = [values.flatten(1) for values in (vertices, greys, interleave(cameras, lanes))]
    launch_rows(_project(lanes), groups, count, *inputs, orthographic, points.flatten(1))
    # A CPU can see at no cost that nothing is cut; a GPU would have to be waited for.
    if clip and (points.is_cuda or points[:, :count, 0].sum().isnan()):
        launch_rows(
            _clip(lanes), groups, len(faces), *inputs, orthographic, faces, points.flatten(1)
        )
        a, b, c, d = torch.arange(count, points.shape[1], device=faces.device).int().view(-1, 4).T
        faces = torch.cat([faces, torch.stack([a, b, c], 1), torch.stack([a, c, d], 1)])
    return Screen(points, faces, len(cameras), size, orthographic)
