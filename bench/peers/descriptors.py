"""The descriptors with trimesh. It is handed the cut parts, the planes and the smoothed skin."""

from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial import KDTree

from fastbody.scans.descriptors import BALL_RADIUS, VOXEL
from fastbody.scans.names import LEVELS, Region
from fastbody.scans.parts import Parts
from fastbody.scans.skins import CURVATURE_BLUR, PITCH


class Handout(NamedTuple):
    vertices: np.ndarray  # of the whole skin
    blurred: np.ndarray
    faces: np.ndarray
    regions: np.ndarray  # of each vertex
    piece_vertices: np.ndarray
    piece_faces: list[np.ndarray]  # by region
    normals: np.ndarray  # [6, 3]
    offsets: np.ndarray  # [6, LEVELS]
    walls: np.ndarray  # [5, levels, 3]
    wall_step: float

    @classmethod
    def of(cls, parts: Parts) -> "Handout":
        """From a batch of one body."""
        skins, pieces, walls = parts.figures.skins, parts.split.pieces, parts.cuts.walls
        faces = pieces.faces.cpu().numpy()
        return cls(
            vertices=skins.vertices.cpu().numpy(),
            blurred=skins.blurred().cpu().numpy(),
            faces=skins.surfaces.faces.cpu().numpy(),
            regions=parts.split.groups.cpu().numpy(),
            piece_vertices=pieces.vertices.cpu().numpy(),
            piece_faces=[faces[at : at + n] + base for base, at, n in pieces.ranges.tolist()],
            normals=parts.planes.normals.cpu().numpy(),
            offsets=parts.planes.offsets.cpu().numpy(),
            walls=walls.lines[0].cpu().numpy(),
            wall_step=walls.step,
        )


class Descriptors(NamedTuple):
    profiles: np.ndarray  # [5, 4, LEVELS] by Region; a section that a cut opens is left open
    areas: np.ndarray  # [6]
    volumes: np.ndarray  # [6]


def describe(given: Handout, rays: bool = True) -> Descriptors:
    """Without `rays`, trimesh's voxelizer finds the volumes, which come out too large."""
    defects = trimesh.Trimesh(given.blurred, given.faces, process=False).vertex_defects
    defects = defects / (1 + (defects * (CURVATURE_BLUR / PITCH) ** 2) ** 4)
    profiles, areas = np.zeros((Region.HEAD, 4, LEVELS)), np.zeros(len(Region))
    for region in Region:
        part = trimesh.Trimesh(given.piece_vertices, given.piece_faces[region], process=False)
        part.remove_unreferenced_vertices()
        areas[region] = part.area
        if region != Region.HEAD:
            own, planes = given.regions == region, (given.normals[region], given.offsets[region])
            profiles[region] = _profiles(part, *planes, KDTree(given.vertices[own]), defects[own])
    skin = trimesh.Trimesh(given.vertices / VOXEL, given.faces, process=False)
    voxels = _voxels_by_rays(skin) if rays else skin.voxelized(1).fill().points.T
    return Descriptors(profiles, areas, _volumes(given, *(axis * VOXEL for axis in voxels)))


def _profiles(
    part: trimesh.Trimesh, normal: np.ndarray, offsets: np.ndarray, tree: KDTree, bends: np.ndarray
) -> np.ndarray:
    rows, cuts = [], trimesh.intersections.mesh_multiplane(part, np.zeros(3), normal, offsets)
    for lines, to_space, faces in zip(*cuts, strict=True):
        steps, centres = lines[:, 1] - lines[:, 0], lines.mean(1)
        lengths = np.linalg.norm(steps, axis=1)
        across, outward = steps[:, ::-1] * [1, -1], part.face_normals[faces] @ to_space[:3, :2]
        area = np.sign(np.vecdot(across, outward)) @ np.vecdot(across, centres) / 2
        points = centres @ to_space[:3, :2].T + to_space[:3, 3]
        values = np.array(
            [bends[near].sum() for near in tree.query_ball_point(points, BALL_RADIUS)]
        )
        mean = np.average(values, weights=lengths)
        rows.append([lengths.sum(), mean, np.average((values - mean) ** 2, weights=lengths), area])
    return np.transpose(rows)


def _voxels_by_rays(skin: trimesh.Trimesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One Embree ray for each row of voxels, which is far faster than `contains` or `voxelized`."""
    low, high = np.floor(skin.bounds[0]), np.ceil(skin.bounds[1])
    y, z = np.mgrid[low[1] : high[1], low[2] : high[2]].reshape(2, -1) + 0.5
    starts = np.column_stack([np.full_like(y, low[0] - 1), y, z])
    along = np.tile([1.0, 0, 0], (len(starts), 1))
    hits, rays, faces = skin.ray.intersects_location(starts, along)
    entries = np.zeros((len(starts), int(high[0] - low[0]) + 1), np.int8)
    signs = -np.sign(skin.face_normals[faces, 0]).astype(np.int8)
    np.add.at(entries, (rays, np.round(hits[:, 0] - low[0]).astype(int)), signs)
    inside = (entries.cumsum(1, np.int8) > 0) & (entries.sum(1, keepdims=True) == 0)
    rays, columns = inside.nonzero()
    return columns + low[0] + 0.5, y[rays], z[rays]


def _volumes(given: Handout, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    layers = np.rint(2 * y / VOXEL).astype(int).clip(min=0)
    heights = np.arange(layers.max() + 1) * (VOXEL / 2 / given.wall_step)
    regions = np.full(len(x), Region.HEAD)
    for region, lines in reversed(list(enumerate(given.walls))):
        a, b, c = (np.interp(heights, np.arange(len(lines)), term)[layers] for term in lines.T)
        regions[a * x + b * z + c > 0] = region
    return np.bincount(regions, minlength=len(Region)) * VOXEL**3
