"""Turns Anny's quad mesh into one closed, mirror-symmetric triangle surface."""

import heapq
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import trimesh
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

MIDLINE = 1e-5  # metres from x = 0 within which a vertex is its own mirror image


@dataclass(frozen=True)
class Topology:
    """A surface whose vertices are fixed mixtures of Anny's."""

    mixture: scipy.sparse.csr_array  # [V, Anny's V]
    faces: np.ndarray  # [F, 3]
    mirror: np.ndarray  # [V], the vertex on the other side


def build(
    points: np.ndarray, quads: np.ndarray, cavity: np.ndarray, detail: np.ndarray, count: int
) -> Topology:
    """Keep the outer skin, close its openings and thin `detail` vertices until `count` are left.

    `cavity` marks the vertices inside the mouth and behind the eyes.
    """
    quads = _largest_piece(quads[~cavity[quads].any(1)])
    triangles, mixture = _cap_holes(_triangulate(points, quads), len(points))
    points = mixture @ points
    detail = np.r_[detail, np.ones(len(points) - len(detail), bool)]

    used = np.unique(triangles)
    mirror = used[KDTree(points[used]).query(points * [-1, 1, 1])[1]]
    midline = np.abs(points[:, 0]) < MIDLINE
    half = triangles[points[triangles, 0].mean(1) > 0]
    half = _thin(points, half, detail & ~midline, (len(used) - count) // 2)
    triangles = np.r_[half, mirror[half][:, ::-1]]

    # Top to bottom, so that neighbouring faces touch neighbouring memory in the kernels.
    triangles = triangles[np.lexsort(np.floor(points[triangles].mean(1) / [0.02, 9, 0.04]).T)]
    kept, first = np.unique(triangles, return_index=True)
    kept = kept[np.argsort(first)]
    renumber = np.zeros(len(points), int)
    renumber[kept] = np.arange(len(kept))
    return Topology(mixture[kept], renumber[triangles], renumber[mirror[kept]])


def _components(edges: np.ndarray) -> np.ndarray:
    size = edges.max() + 1
    graph = scipy.sparse.coo_array((np.ones(len(edges)), edges.T), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def _largest_piece(quads: np.ndarray) -> np.ndarray:
    piece = _components(np.r_[quads[:, :2], quads[:, 1:3], quads[:, 2:]])[quads[:, 0]]
    return quads[piece == np.bincount(piece).argmax()]


def _triangulate(points: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Split each quad along its shorter diagonal."""
    a, b, c, d = points[quads.T]
    turn = np.linalg.norm(a - c, axis=1) > np.linalg.norm(b - d, axis=1)
    quads = np.where(turn[:, None], np.roll(quads, 1, axis=1), quads)
    return np.r_[quads[:, :3], quads[:, [0, 2, 3]]]


def _cap_holes(triangles: np.ndarray, count: int) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """Close each hole with a fan around a new vertex at the mean of its rim."""
    edges = trimesh.geometry.faces_to_edges(triangles)
    rim = edges[trimesh.grouping.group_rows(np.sort(edges, axis=1), require_count=1)]
    _, hole = np.unique(_components(rim)[rim[:, 0]], return_inverse=True)
    shares = 1 / np.bincount(hole)[hole]
    centres = scipy.sparse.coo_array((shares, (hole, rim[:, 0])), shape=(hole.max() + 1, count))
    mixture = scipy.sparse.vstack([scipy.sparse.eye_array(count), centres]).tocsr()
    return np.r_[triangles, np.c_[rim[:, ::-1], count + hole]], mixture


def _thin(points: np.ndarray, faces: np.ndarray, free: np.ndarray, removals: int) -> np.ndarray:
    """Remove `free` vertices by half-edge collapses, least quadric error first.

    The survivors stay Anny's own vertices, so every shape and weight carries over exactly.
    Library decimators move vertices, which would lose that.
    """
    faces = faces.copy()
    alive = np.ones(len(faces), bool)
    around: dict[int, set[int]] = {int(vertex): set() for vertex in np.unique(faces)}
    for face, corners in enumerate(faces):
        for vertex in corners:
            around[vertex].add(face)

    def normals(corners: np.ndarray) -> np.ndarray:
        a, b, c = points[corners.T]
        return trimesh.unitize(np.cross(b - a, c - a))

    def ring(vertex: int) -> set[int]:
        return set(faces[list(around[vertex])].ravel().tolist()) - {vertex}

    lifted = np.c_[points, np.ones(len(points))]
    planes = np.c_[normals(faces), -(normals(faces) * points[faces[:, 0]]).sum(1)]
    quadrics = np.zeros((len(points), 4, 4))
    np.add.at(quadrics, faces, (planes[:, :, None] * planes[:, None])[:, None])

    def cost(source: int, target: int) -> float:
        error = lifted[target] @ (quadrics[source] + quadrics[target]) @ lifted[target]
        return round(error + 0.5 * np.sum((points[source] - points[target]) ** 2), 12)

    queue = sorted((cost(v, w), v, w) for v in around if free[v] for w in ring(v))
    while removals:
        queued, source, target = heapq.heappop(queue)
        shared = around[source] & around[target]
        if len(shared) != 2 or len(ring(source) & ring(target)) != 2:
            continue
        if cost(source, target) != queued:
            continue
        moved = sorted(around[source] - shared)
        after = np.where(faces[moved] == source, target, faces[moved])
        folds = (normals(after) * normals(faces[moved])).sum(1).min() < 0.5
        if folds or (np.abs(points[after, 0]) < MIDLINE).sum(1).max() > 2:
            continue
        # A chord between two midline vertices would be shared with the mirrored half.
        gained = ring(source) - ring(target) - {target}
        if any(max(abs(points[v, 0]), abs(points[target, 0])) < MIDLINE for v in gained):
            continue
        for face in shared:
            alive[face] = False
            for vertex in faces[face]:
                around[vertex].discard(face)
        faces[moved] = after
        around[target] |= around[source]
        around[source] = set()
        quadrics[target] += quadrics[source]
        removals -= 1
        for other in ring(target):
            for v, w in ((target, other), (other, target)):
                if free[v]:
                    heapq.heappush(queue, (cost(v, w), v, w))
    return faces[alive]
