"""Makes scan-like bodies with known answers, for the tests and the benchmark.

`python -m bench.scanner FOLDER N` writes N of them, with their answers in `answers.csv`.
"""

import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import trimesh
from fast_simplification import simplify
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import fastbody
from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.skeleton import Joint
from fastbody.scans.names import Region
from fastbody.scans.segmenting import Segmented
from fastbody.scans.units import METRES
from fastbody_kernels.areas import areas_and_volumes, vertex_normals
from fastbody_kernels.remesh import remesh
from fastbody_kernels.smoothing import smooth
from fastbody_kernels.surfaces import Surfaces

PITCH = 0.006
BMI_RANGE = 17, 50

_SIMPLIFIER = threading.Lock()  # it keeps its mesh in global variables


@dataclass(frozen=True)
class Scan:
    mesh: trimesh.Trimesh  # in the file's frame and unit
    unit: str
    axes: np.ndarray  # the body's left, up and forward, as rows
    truth: np.ndarray  # [V, 3]: the body's own vertices, in the file's frame and unit


def bmi(bodies: fastbody.Bodies) -> np.ndarray:
    """With a litre taken as a kilogram."""
    vertices = bodies.in_pose(0).vertices
    volumes = areas_and_volumes(Surfaces.shared(vertices, bodies.faces))[1]
    return 1000 * volumes.numpy() / np.ptp(vertices[..., 1].numpy(), axis=1) ** 2


def subjects(count: int, seed: int) -> fastbody.Bodies:
    """Bodies whose BMIs are spread evenly from slim to 50, in that order."""
    pool = fastbody.sample_bodies(max(8 * count, 400), seed=seed, device="cpu")
    values, chosen = bmi(pool), []
    for target in np.linspace(*BMI_RANGE, count):
        chosen.append(int(np.abs(values - target).argmin()))
        values[chosen[-1]] = np.inf
    return pool[chosen]


def arm_angle(rng: np.random.Generator) -> float:
    """Degrees below the horizontal: an A-pose, or one time in five a T-pose."""
    return float(rng.choice([rng.uniform(38, 68), rng.uniform(-5, 10)], p=[0.8, 0.2]))


def stance(rng: np.random.Generator, arms: float | None = None, legs: float | None = None) -> Any:
    """A person's try at a pose [22, 3]: arms down and legs out by so many degrees, give or take."""
    arms = arm_angle(rng) if arms is None else arms
    legs = rng.uniform(-3, 4) if legs is None else legs
    pose = rng.normal(0, 0.7, (22, 3))
    pose[[Joint.NECK, Joint.HEAD]] *= 3
    pose[Joint.LEFT_SHOULDER :] *= 5
    pose[Joint.LEFT_FOOT : Joint.RIGHT_FOOT + 1] = pose[Joint.PELVIS] = 0
    for side, sign in enumerate((1, -1)):
        pose[Joint.LEFT_SHOULDER + side, 2] -= sign * arms
        pose[Joint.LEFT_ELBOW + side, 1] -= sign * abs(rng.normal(0, 10))
        pose[Joint.LEFT_HIP + side] += 0, sign * rng.uniform(0, 8), sign * legs
        pose[Joint.LEFT_ANKLE + side] = -(
            pose[Joint.LEFT_HIP + side] + pose[Joint.LEFT_KNEE + side]
        )
        pose[Joint.LEFT_ANKLE + side, 1] = 0
    return np.radians(pose)


def fuse(vertices: np.ndarray, faces: np.ndarray, gap: float, count: int | None) -> trimesh.Trimesh:
    """Remesh from a volume, in which skin nearer than `gap` has fused, to `count` vertices."""
    soup = Surfaces.packed([(torch.tensor(vertices).float(), torch.tensor(faces).int())])

    def swollen(surfaces: Surfaces, by: float) -> torch.Tensor:
        return surfaces.vertices + by * torch.nn.functional.normalize(vertex_normals(surfaces))

    skin, _, neighbours, *_ = remesh(soup.at(swollen(soup, gap / 2)), PITCH)
    points = smooth(swollen(skin, -gap / 2), neighbours, [0.5, -0.72] * 4).numpy()
    triangles = skin.faces.numpy()
    if count is not None:
        with _SIMPLIFIER:
            points, triangles = simplify(points, triangles, target_count=2 * count)
    return trimesh.Trimesh(points, triangles, process=False)


def with_noise(mesh: trimesh.Trimesh, rng: np.random.Generator, sd: float = 0.001) -> Any:
    moved = mesh.vertices + rng.normal(0, sd, mesh.vertices.shape)
    return trimesh.Trimesh(moved, mesh.faces, process=False)


def with_holes(mesh: trimesh.Trimesh, rng: np.random.Generator, count: int = 12) -> Any:
    """Holes of 3 cm across."""
    centres = mesh.triangles_center
    spots = centres[rng.choice(len(centres), count, p=mesh.area_faces / mesh.area)]
    kept = KDTree(spots).query(centres, distance_upper_bound=0.015)[0] > 0.015
    return trimesh.Trimesh(mesh.vertices, mesh.faces[kept], process=False)


def turntable(level: float, radius: float, thickness: float) -> trimesh.Trimesh:
    ends = [[0, level - thickness, 0.05], [0, level, 0.05]]
    return trimesh.creation.cylinder(radius, segment=ends, sections=48)


def floor(level: float, side: float) -> trimesh.Trimesh:
    corners = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]]) * side / 2 + [0, level, 0]
    return trimesh.Trimesh(corners, [[0, 2, 1], [0, 3, 2]])


def scan(body: fastbody.Bodies, seed: Any, pose: Any = None, vertices: int = 5000) -> Scan:
    """Scan one body. The seed picks a stance, noise, holes, what it stands on, and the frame."""
    rng = np.random.default_rng(seed)
    posed = body.in_pose(stance(rng) if pose is None else pose)
    mesh = trimesh.Trimesh(posed.vertices[0], posed.faces, process=False)
    level, ground = mesh.bounds[0, 1], rng.choice(["none", "floor", "turntable", "fused"])
    if ground == "fused":
        mesh += turntable(level + 0.001, rng.uniform(0.35, 0.45), rng.uniform(0.03, 0.1))
    mesh = fuse(mesh.vertices, mesh.faces, rng.uniform(0, 0.012), vertices)
    mesh = with_holes(with_noise(mesh, rng, rng.uniform(0, 0.001)), rng, int(rng.integers(1, 12)))
    if ground == "floor":
        mesh += floor(level, rng.uniform(0.8, 4))
    elif ground == "turntable":
        mesh += turntable(level, rng.uniform(0.3, 0.6), rng.uniform(0.01, 0.15))
    if rng.random() < 0.3:
        mesh += trimesh.creation.icosphere(1, 0.03).apply_translation(rng.normal([0, 0, 1], 0.7))

    turn, unit = Rotation.random(rng=rng).as_matrix(), str(rng.choice(list(METRES)))
    unit = (
        "mm"
        if unit == "inch" and not 1.42 < np.ptp(posed.vertices[0, :, 1].numpy()) < 2.08
        else unit
    )
    shift = rng.normal(0, 1, 3)
    points, truth = (
        (p @ turn + shift) / METRES[unit] for p in (mesh.vertices, posed.vertices[0].numpy())
    )
    return Scan(trimesh.Trimesh(points, mesh.faces, process=False), unit, turn, truth)


def write_scans(folder: Path, count: int, seed: int = 0, vertices: int = 5000) -> None:
    """Write binary PLY files, and their answers in a table that `--labels` can join."""
    folder.mkdir(parents=True, exist_ok=True)
    bodies, names = subjects(count, seed), [f"{number:04}.ply" for number in range(count)]
    for number, name in enumerate(names):
        scan(bodies[number], [seed, number], vertices=vertices).mesh.export(folder / name)
    answers = pd.DataFrame({"scan": names, "true_bmi": bmi(bodies)})
    answers[[f"true_{name}_m" for name in fastbody.DIMENSIONS]] = fastbody.measure_bodies(bodies)
    answers.to_csv(folder / "answers.csv", index=False)


def write_obj(mesh: trimesh.Trimesh, path: Path) -> None:
    """As clinical scanners write it: with normals, and Windows' line ends."""
    with path.open("w", newline="\r\n") as file:
        np.savetxt(file, mesh.vertices, "v %.6f %.6f %.6f")
        np.savetxt(file, mesh.vertex_normals, "vn %.6f %.6f %.6f")
        np.savetxt(file, (mesh.faces + 1).repeat(2, axis=1), "f %d//%d %d//%d %d//%d")


def misplaced_share(made: Scan, found: Segmented) -> float:
    """The most of any part's skin that went to another, of skin that is well clear of the cuts."""
    finding = found.findings[0]
    assert found.parts and finding.axes is not None
    skin = found.parts.figures.skins.vertices.cpu().numpy()
    truth = made.truth @ finding.axes.T * finding.metres
    truth += (skin.min(0) + skin.max(0) - truth.min(0) - truth.max(0)) / 2
    weights = builtin_arrays("female")["weights"]

    def weight(*names: str) -> np.ndarray:
        return weights[:, [Joint[name] for name in names]].sum(1)

    certain = {Region.HEAD: weight("HEAD") > 0.99}
    certain[Region.HEAD] &= truth[:, 1] > truth[certain[Region.HEAD], 1].min() + 0.04
    certain[Region.TRUNK] = weight("SPINE1", "SPINE2", "SPINE3") > 0.9
    for side in ("LEFT", "RIGHT"):
        arm = weight(*(f"{side}_{name}" for name in ("SHOULDER", "ELBOW", "WRIST", "HAND")))
        leg = weight(*(f"{side}_{name}" for name in ("HIP", "KNEE", "ANKLE", "FOOT")))
        certain |= {Region[f"{side}_ARM"]: arm > 0.97, Region[f"{side}_LEG"]: leg > 0.97}
    nearest, given = KDTree(truth).query(skin)[1], found.parts.split.groups.cpu().numpy()
    return max(float((given[own[nearest]] != region).mean()) for region, own in certain.items())


if __name__ == "__main__":
    write_scans(Path(sys.argv[1]), int(sys.argv[2]))
