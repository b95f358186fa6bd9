"""Writes fastbody/bodies/models/{female,male}.npz. Run `python -m tools.bake`."""

from pathlib import Path
from typing import Any, NamedTuple

import anny
import numpy as np
import torch
import trimesh

from fastbody.bodies.skeleton import PARENTS, SEXES, Joint
from tools.bake import flesh, rig, shapes, topology
from tools.bake.support import Support

OUT = Path(__file__).parents[2] / "fastbody" / "bodies" / "models"
VERTICES, COMPONENTS, SAMPLES, BATCH = 7000, 64, 1500, 100
DETAILED = [j for j in Joint if j.name.endswith(("HEAD", "WRIST", "HAND", "ANKLE", "FOOT"))]


class Sample(NamedTuple):
    vertices: np.ndarray  # [N, V, 3]
    joints: np.ndarray  # [N, 24, 3]
    layers: np.ndarray  # [N, layers]: how much of each of `flesh.layers` the body gets


def surface_and_weights(source: Any) -> tuple[topology.Topology, np.ndarray]:
    """Build the shared surface and its skinning weights [V, 24]."""
    points = source()["rest_vertices"][0].numpy()
    bone_weights = np.zeros((len(points), source.bone_count))
    rows = np.arange(len(points))[:, None]
    np.add.at(
        bone_weights, (rows, source.vertex_bone_indices.numpy()), source.vertex_bone_weights.numpy()
    )
    listed = Path(anny.__path__[0]) / "data" / "template_mesh_internal_cavities.pth"
    cavity = np.isin(
        source.base_mesh_vertex_indices, torch.load(listed, weights_only=True)["vertex_indices"]
    )
    detail = rig.skinning_weights(bone_weights, source.bone_labels)[:, DETAILED].sum(1) > 0.8
    surface = topology.build(points, source.faces.numpy(), cavity, detail, VERTICES)
    weights = surface.mixture @ bone_weights
    return surface, rig.skinning_weights(weights, source.bone_labels)


def shape_space(
    wide: np.ndarray, ordinary: np.ndarray, faces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a template [V, 3] and directions [V, 3, COMPONENTS].

    The directions span the wide sample's principal components, weighted by skin area. They are
    then turned and scaled so that standard normal coefficients give the ordinary sample.
    """
    template = ordinary.mean(0)
    area = np.bincount(faces.ravel(), trimesh.triangles.area(template[faces]).repeat(3))
    metric = np.sqrt(area / area.sum()).repeat(3)
    spread = (wide - template).reshape(len(wide), -1) * metric
    power, mix = np.linalg.eigh(spread @ spread.T)
    basis = (mix[:, -COMPONENTS:] / np.sqrt(power[-COMPONENTS:])).T @ spread
    left_out = np.sqrt(power[:-COMPONENTS].sum() / len(wide))
    print(f"  left out of the wide sample: {1000 * left_out:.2f} mm RMS")

    scores = (ordinary - template).reshape(len(ordinary), -1) * metric @ basis.T
    _, sizes, turn = np.linalg.svd(scores / np.sqrt(len(scores)), full_matrices=False)
    directions = sizes[:, None] * turn @ basis
    directions *= np.sign(directions @ (template.ravel() * metric))[:, None]  # positive is larger
    return template, (directions / metric).T.reshape(-1, 3, COMPONENTS)


def main() -> None:
    source = anny.Anny(
        topology="anny-quads",
        local_changes="all",
        phenotypes="all",
        extrapolate_phenotypes=True,
        skinning_method="lbs",
    )
    surface, weights = surface_and_weights(source)
    woman = source(phenotype_kwargs={"gender": 1.0, "age": 0.8})["rest_vertices"][0].numpy()
    chest = weights[:, [Joint.SPINE2, Joint.SPINE3]].sum(1) > 0.6
    support = Support(surface.mixture @ rig.to_smpl_axes(woman), surface.faces, chest)

    def skin(sex: str, points: np.ndarray) -> np.ndarray:
        vertices = surface.mixture @ points
        return support(vertices) if sex == "female" else vertices

    def sample(sex: str, wide: bool) -> Sample:
        rng = np.random.default_rng([SEXES.index(sex), wide])
        bodies, excess = [], []
        for _ in range(SAMPLES // BATCH):
            *rest, fat = shapes.draw(source, sex, BATCH, wide, rng)
            bodies += [
                rig.t_pose(skin(sex, vertices), heads, source.bone_labels, weights)
                for vertices, heads in zip(*map(rig.to_smpl_axes, rest), strict=True)
            ]
            excess.append(fat)
        patterns = rng.normal(0, shapes.WIDE_SPREAD if wide else 1, (SAMPLES, len(flesh.PATTERNS)))
        vertices, joints = map(np.stack, zip(*bodies, strict=True))
        return Sample(vertices, joints, np.c_[np.concatenate(excess), patterns])

    for sex in SEXES:
        samples = sample(sex, wide=True), sample(sex, wide=False)
        mean, mean_joints = samples[1].vertices.mean(0), samples[1].joints.mean(0)
        layers = flesh.layers(sex, mean, mean_joints, surface.faces, weights)
        wide, ordinary = (
            flesh.calm_trunk(own.vertices, mean, surface.faces)
            + np.tensordot(own.layers, layers, 1)
            for own in samples
        )
        template, directions = shape_space(wide, ordinary, surface.faces)
        # Joints are found among Anny's own skin, and then go where the added layers take them.
        bare = rig.joint_regressor(
            samples[0].vertices[:200], samples[0].joints[:200], surface.mirror
        )
        joints = rig.over_armpits(wide[:200], bare @ wide[:200], template, bare @ template)
        regressor = rig.joint_regressor(wide[:200], joints, surface.mirror)
        np.savez_compressed(
            OUT / f"{sex}.npz",
            v_template=template.astype(np.float32),
            f=surface.faces.astype(np.uint32),
            shapedirs=directions.astype(np.float16),
            posedirs=np.zeros((len(template), 3, 9 * (len(Joint) - 1)), np.float16),
            J_regressor=regressor.astype(np.float32),
            weights=weights.astype(np.float32),
            kintree_table=np.array([PARENTS, range(len(Joint))]),
        )


if __name__ == "__main__":
    main()
