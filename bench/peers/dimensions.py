"""The eight dimensions with trimesh, cutting only the faces in each band."""

import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from trimesh.intersections import mesh_plane, planes_lines

X, Y, Z = np.eye(3)
GRID = np.array([(i, j, 24 - i - j) for i in range(25) for j in range(25 - i)]) / 24


def section_length(mesh: trimesh.Trimesh, level: float, faces: np.ndarray) -> float:
    heights = mesh.vertices.view(np.ndarray)[:, 1] - level
    lines = mesh_plane(mesh, Y, level * Y, local_faces=faces, cached_dots=heights)
    return float(np.linalg.norm(lines[:, 0] - lines[:, 1], axis=1).sum())


def leave(triangles: np.ndarray, origin: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Where a ray first leaves the triangles. For a few rays, this beats building a tree."""
    direction = trimesh.unitize(direction)
    offsets = triangles[:, 0] - origin
    reach = np.square(triangles[:, 1:] - triangles[:, :1]).sum((1, 2))
    triangles = triangles[np.square(offsets).sum(1) - (offsets @ direction) ** 2 <= reach]
    normals = trimesh.triangles.cross(triangles)
    rays = (np.broadcast_to(vector, normals.shape) for vector in (origin, direction))
    points, valid = planes_lines(triangles[:, 0], trimesh.unitize(normals), *rays)
    weights = trimesh.triangles.points_to_barycentric(triangles[valid], points)
    distances = (points - origin) @ direction
    hit = (weights > -1e-7).all(1) & (distances > 0) & (normals[valid] @ direction > 0)
    return origin + distances[hit].min() * direction


def lowest_near(triangles: np.ndarray, centre: np.ndarray, radius: float) -> float:
    """The least y of skin within `radius`: its lowest vertex, or a point on a face below that."""
    distances = np.linalg.norm(triangles - centre, axis=2)
    lowest = triangles[distances <= radius, 1].min(initial=centre[1])
    rim = triangles[(distances.min(1) < 1.2 * radius) & (triangles[..., 1].min(1) < lowest)]
    points = (GRID @ rim).reshape(-1, 3)
    return float(points[np.square(points - centre).sum(1) <= radius**2, 1].min(initial=lowest))


def arc(
    mesh: trimesh.Trimesh,
    faces: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    third: np.ndarray,
    through_third: bool,
) -> float:
    """The section's length from `start` to `end`, along the curve that passes or avoids `third`."""
    normal = trimesh.unitize(np.cross(end - start, third - start))
    lines = mesh_plane(mesh, normal, start, local_faces=faces)
    _, node = np.unique(lines.reshape(-1, 3).round(8), axis=0, return_inverse=True)
    edges, count = node.reshape(-1, 2), node.max() + 1
    lengths = np.linalg.norm(lines[:, 0] - lines[:, 1], axis=1)
    links = [(edges[:, 0], edges[:, 1], lengths)]
    for number, point in enumerate((start, end, third)):  # join each point to its segment's ends
        gaps = np.linalg.norm(lines - point, axis=2)
        on = (gaps.sum(1) - lengths).argmin()
        links.append((np.full(2, count + number), edges[on], gaps[on] + 1e-12))
    rows, columns, weights = map(np.concatenate, zip(*links, strict=True))
    graph = coo_array((weights, (rows, columns)), shape=(count + 3, count + 3)).tocsr()
    # The way across the back is the shorter one; so is each way from the elbow.
    if through_third:
        return float(dijkstra(graph, directed=False, indices=count + 2)[count : count + 2].sum())
    return float(dijkstra(graph, directed=False, indices=count)[count + 1])


class TrimeshMeasurer:
    """Measures subjects of one topology. Skinning weights tell the arms from the trunk."""

    def __init__(self, faces: np.ndarray, weights: np.ndarray) -> None:
        self._faces = faces.astype(np.int64)
        shares = weights[faces].mean(1)
        arms = [shares[:, 16 + side :: 2].sum(1) > 0.6 for side in (0, 1)]
        ends = shares[:, [4, 5, 7, 8, 10, 11, 15, 22, 23]].sum(1) > 0.9
        self._trunk = np.flatnonzero(~(arms[0] | arms[1] | ends))
        self._arms = [np.flatnonzero(arm & ~ends) for arm in arms]
        self._upper = np.flatnonzero((shares[:, [6, 9, 12, 13, 14, 16, 17]].sum(1) > 0.3) & ~ends)
        self._sleeves = [np.union1d(self._upper, arm) for arm in self._arms]

    def __call__(
        self, zero: np.ndarray, zero_joints: np.ndarray, one: np.ndarray, joints: np.ndarray
    ) -> np.ndarray:
        """Return the eight dimensions in label order, from a subject's two poses."""
        zero, one, joints = zero.astype(float), one.astype(float), joints.astype(float)
        height = np.ptp(zero[:, 1])
        chest, waist, pelvis = self._girths(zero, zero_joints.astype(float), height)

        mesh = trimesh.Trimesh(one, self._faces, process=False)
        low, high = one.min(0), one.max(0)
        upper = one[self._faces[self._upper]]
        shoulders = [leave(upper, j, np.array([j[0], high[1], low[2]]) - j) for j in joints[16:18]]
        front = np.array([0, low[1] + 0.65 * (high[1] - low[1]), high[2]])
        front[0] = (shoulders[0][0] + shoulders[1][0]) / 2
        width = arc(mesh, self._upper, shoulders[0], shoulders[1], front, through_third=False)
        arms = []
        for side, outward in enumerate((X, -X)):
            triangles = one[self._faces[self._arms[side]]]
            elbow, wrist = (leave(triangles, joints[j + side], outward) for j in (18, 20))
            sleeve = self._sleeves[side]
            arms.append(arc(mesh, sleeve, shoulders[side], wrist, elbow, through_third=True))
        inseam = leave(one[self._faces[self._trunk]], joints[0], -Y)[1] - low[1]
        return np.array([chest, height, inseam, arms[0], pelvis, arms[1], width, waist])

    def _girths(
        self, zero: np.ndarray, joints: np.ndarray, height: float
    ) -> tuple[float, float, float]:
        mesh = trimesh.Trimesh(zero, self._faces, process=False)
        upper = zero[self._faces[self._upper]]
        armpit = min(
            lowest_near(upper, leave(upper, joint, 0.25 * outward - Y), 0.03 * height)
            for joint, outward in zip(joints[16:18], (X, -X), strict=True)
        )
        corners = zero[self._faces[self._trunk], 1]
        lowest, highest = corners.min(1), corners.max(1)

        def band(bottom: float, top: float) -> list[float]:
            return [
                section_length(mesh, level, self._trunk[(lowest <= level) & (highest >= level)])
                for level in (*np.arange(bottom, top, 0.005), top)
            ]

        hips, pelvis, spine = joints[1:3, 1].mean(), joints[0, 1], joints[3, 1]
        return max(band(spine, armpit)), min(band(pelvis, spine)), max(band(hips, pelvis))
