"""Patches holes with surfaces that carry on the curve of the skin around them."""

from typing import NamedTuple

import numpy as np

from fastbody.scans.soup import Soup, connect

LARGEST = 0.2  # metres from a hole's centre to its rim
STEEPEST = np.radians(65)  # skin that meets a hole more steeply was cut off, and gets a flat cap
SOLE = 0.04  # metres above the floor


class Patched(NamedTuple):
    soup: Soup
    centres: np.ndarray  # [holes, 3], on the patches
    areas: np.ndarray  # [holes]


def patch_holes(soup: Soup) -> Patched:
    """Close the holes of a soup that is in metres and stands on y = 0."""
    starts, ends = soup.faces.ravel().astype(np.int64), soup.faces[:, [1, 2, 0]].ravel()
    edges = np.sort(np.minimum(starts, ends) << 32 | np.maximum(starts, ends))
    changes = np.r_[True, edges[1:] != edges[:-1], True]
    edges = edges[changes[1:] & changes[:-1]]
    if not len(edges):
        return Patched(soup, np.zeros((0, 3)), np.zeros(0))
    rim, pairs = np.unique([edges >> 32, edges & 0xFFFFFFFF], return_inverse=True)
    holes, points = connect(len(rim), *pairs), soup.vertices[rim].astype(float)
    lengths = np.linalg.norm(points[pairs[0]] - points[pairs[1]], axis=1)
    weights = np.bincount(pairs.ravel(), np.tile(lengths, 2)) + 1e-12

    def mean(values: np.ndarray, of: np.ndarray = holes, by: np.ndarray = weights) -> np.ndarray:
        columns = values.reshape(len(values), -1).T
        sums = np.stack([np.bincount(of, column * by) for column in columns], axis=1)
        return (sums / np.bincount(of, by)[:, None]).reshape(-1, *values.shape[1:])

    centres = mean(points)
    spokes = points - centres[holes]
    variances, axes = np.linalg.eigh(mean(spokes[:, :, None] * spokes[:, None]))
    normals, radii = axes[:, :, 0], np.sqrt(2 * variances[:, 1:].clip(min=0))

    # The faces along a rim lean away from the hole's plane. A dome that meets them at the same
    # slope, on average, rises by its radius times the tangent of half that angle.
    on_rim = np.full(len(soup.vertices), -1)
    on_rim[rim] = np.arange(len(rim))
    face, corner = np.nonzero(on_rim[soup.faces] >= 0)
    vertex = on_rim[soup.faces[face, corner]]
    onward = soup.vertices[soup.faces[face]].mean(1) - points[vertex]
    normal, spoke = normals[holes[vertex]], spokes[vertex]
    outward = spoke - normal * np.vecdot(spoke, normal)[:, None]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-12
    steps = np.stack([np.vecdot(onward, normal), np.vecdot(onward, outward)], axis=1)
    slopes = np.arctan2(*mean(steps, holes[vertex], weights[vertex]).T)
    domed = (np.abs(slopes) < STEEPEST) & (centres[:, 1] > SOLE)
    rises = -(radii[:, 0] * np.tan(slopes / 2) * domed)[:, None] * normals

    # Rings shrink toward the centre, keeping the rim's saddle shape as a quadric would.
    twists = normals[holes] * np.vecdot(spokes, normals[holes])[:, None]
    rings = [
        centres[holes] + t * (spokes - twists) + t**2 * twists + (1 - t**2) * rises[holes]
        for t in (0.75, 0.4)
    ]
    small = np.bincount(holes, np.linalg.norm(spokes, axis=1) > LARGEST) == 0
    pairs = pairs[:, small[holes[pairs[0]]]]
    first = len(soup.vertices)
    loops = rim[pairs], first + pairs, first + len(rim) + pairs
    patches = [(*loops[2], first + 2 * len(rim) + holes[pairs[0]])]
    for (a, b), (c, d) in zip(loops, loops[1:], strict=False):
        patches += [(a, b, d), (a, d, c)]
    patched = Soup(
        np.concatenate([soup.vertices, *rings, centres + rises], dtype=np.float32),
        np.concatenate([soup.faces, *map(np.column_stack, patches)], dtype=np.int32),
    )
    return Patched(patched, (centres + rises)[small], np.pi * radii[small].prod(1))
