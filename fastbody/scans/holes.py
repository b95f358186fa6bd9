"""Patches holes with surfaces that carry on the curve of the skin around them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastbody.scans.soup import Soup, connect

LARGEST = 0.2  # metres from a hole's centre to its rim
STEEPEST = np.radians(65)  # skin that meets a hole more steeply was cut off, and gets a flat cap
SHEET = np.radians(120)  # past this the skin lies inside the rim, which is then no hole's
ROUND = 0.75  # how a quadric curves along its normal: 1 for a cylinder, 0.5 for a sphere
SOLE = 0.04  # metres above the floor
CROWN = 0.08  # metres below the top
FLAT_CROWN = 0.004  # square metres; no real head has so much in one plane


class Patched(NamedTuple):
    soup: Soup
    centres: np.ndarray  # [holes, 3], on the patches
    areas: np.ndarray  # [holes]
    crown: float  # the slope at which the head was cut off: 0 if it was not, pi / 2 at its widest


def patch_holes(soup: Soup) -> Patched:
    """Close the holes of a soup that is in metres and stands on y = 0."""
    top = soup.vertices[:, 1].max()
    soup = _without_lid(soup, top)
    starts, ends = soup.faces.ravel(), soup.faces.take([1, 2, 0], axis=1).ravel()
    edges = np.minimum(starts, ends).astype(np.int64)
    edges <<= 32
    edges |= np.maximum(starts, ends)
    edges.sort()
    changes = np.r_[True, edges[1:] != edges[:-1], True]
    edges = edges[changes[1:] & changes[:-1]]
    if not len(edges):
        return Patched(soup, np.zeros((0, 3)), np.zeros(0), 0.0)
    rim, pairs = np.unique([edges >> 32, edges & 0xFFFFFFFF], return_inverse=True)
    holes, points = connect(len(rim), pairs.T), soup.vertices[rim].astype(float)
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

    # The mean slope at which the faces along a rim lean away from the hole's plane.
    on_rim = np.full(len(soup.vertices), -1)
    on_rim[rim] = np.arange(len(rim))
    face, corner = np.divmod(np.flatnonzero((on_rim >= 0).take(soup.faces)), 3)
    vertex = on_rim[soup.faces[face, corner]]
    onward = soup.vertices[soup.faces[face]].mean(1) - points[vertex]
    normal, spoke = normals[holes[vertex]], spokes[vertex]
    outward = spoke - normal * np.vecdot(spoke, normal)[:, None]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-12
    steps = np.stack([np.vecdot(onward, normal), np.vecdot(onward, outward)], axis=1)
    slopes = np.arctan2(*mean(steps, holes[vertex], weights[vertex]).T)
    areas, holed = np.pi * radii.prod(1), np.abs(slopes) < SHEET
    if not holed.all():  # slivers can fake such a slope, but not a piece as small as its rim
        piece_areas = np.bincount(soup.pieces, soup.areas)[soup.pieces[face]]
        holed |= mean(piece_areas, holes[vertex], weights[vertex]) > 4 * areas
    crown = (centres[:, 1] > top - CROWN / 2) & (areas > FLAT_CROWN) & (np.abs(normals[:, 1]) > 0.8)

    # A patch's middle lies on a quadric through those faces, but within a sphere of that slope.
    around = holes[vertex].repeat(3)
    local = soup.vertices[soup.faces[face]].reshape(-1, 3) - centres[around]
    h, u, v = np.einsum("ni,nij->jn", local, axes[around]) / (radii[around, 1] + 1e-9)
    terms = np.stack([u * u + ROUND * h * h, v * v + ROUND * h * h, u * v, u, v, h**0, h], axis=1)
    moments = mean(terms[:, :, None] * terms[:, None], around, 1 / (1 + (u * u + v * v) ** 2))
    ridge = np.diag([1e-3] * 5 + [1e-9])
    a, b, *_, c = np.linalg.solve(moments[:, :6, :6] + ridge, moments[:, :6, 6:])[..., 0].T
    middles = 2 * c / (1 + np.sqrt((1 - 4 * ROUND * (a + b) * c).clip(min=0))) * radii[:, 1]
    domes = -radii[:, 0] * np.tan(slopes.clip(-np.pi / 2, np.pi / 2) / 2)
    middles = middles.clip(np.minimum(domes, 0), np.maximum(domes, 0))
    middles *= (np.abs(slopes) < STEEPEST) & (centres[:, 1] > SOLE)
    rises = np.where(crown, domes, middles)[:, None] * normals

    # Rings shrink toward the centre, keeping the rim's saddle shape as a quadric would.
    twists = normals[holes] * np.vecdot(spokes, normals[holes])[:, None]
    rings = [
        centres[holes] + t * (spokes - twists) + t**2 * twists + (1 - t**2) * rises[holes]
        for t in (0.75, 0.4)
    ]
    small = np.bincount(holes, np.linalg.norm(spokes, axis=1) > LARGEST) == 0
    small &= holed
    pairs = pairs[:, small[holes[pairs[0]]]]
    first = len(soup.vertices)
    loops = rim[pairs], first + pairs, first + len(rim) + pairs
    patches = [(*loops[2], first + 2 * len(rim) + holes[pairs[0]])]
    for (a, b), (c, d) in pairwise(loops):
        patches += [(a, b, d), (a, d, c)]
    patched = Soup(
        np.concatenate([soup.vertices, *rings, centres + rises], dtype=np.float32),
        np.concatenate([soup.faces, *map(np.column_stack, patches)], dtype=np.int32),
    )
    cut = float(np.abs(slopes[crown & small]).max(initial=0))
    return Patched(patched, (centres + rises)[small], areas[small], cut)


def _without_lid(soup: Soup, top: float) -> Soup:
    """Some scanners close a head that they cut off with a flat lid. A dome is nearer the truth."""
    high = np.flatnonzero(soup.vertices[soup.faces[:, 0], 1] > top - CROWN / 2)
    faces = Soup(soup.vertices, soup.faces[high])
    if not faces.areas.sum() > FLAT_CROWN:
        return soup
    points, seeds = faces.sample(32)
    normals = faces.normals / (faces.areas[:, None] + 1e-20)
    heights = faces.centres @ normals[seeds].T - np.vecdot(points, normals[seeds])
    level = (np.abs(normals @ normals[seeds].T) > 0.998) & (np.abs(heights) < 0.0005)
    lids = faces.areas @ level * (np.abs(normals[seeds, 1]) > 0.9)
    if lids.max() < FLAT_CROWN:
        return soup
    return Soup(soup.vertices, np.delete(soup.faces, high[level[:, lids.argmax()]], axis=0))
