from importlib import resources

import numpy as np
import pytest
import torch
import trimesh

import fastbody
from bench.peers.posing import SmplxPoser
from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.skeleton import SEXES, Joint
from fastbody_kernels import blend as blending
from helpers import body_mesh


@pytest.mark.parametrize("sex", SEXES)
def test_each_model_is_one_closed_surface_in_smpls_layout_and_frame(sex):
    arrays = builtin_arrays(sex)
    mesh = trimesh.Trimesh(arrays["v_template"], arrays["f"], process=False)
    assert mesh.is_volume and mesh.body_count == 1 and mesh.euler_number == 2
    assert len(mesh.vertices) >= 6890 and arrays["shapedirs"].shape[2] >= 32
    assert arrays["weights"].sum(1) == pytest.approx(1, abs=1e-6)
    assert arrays["J_regressor"].sum(1) == pytest.approx(1, abs=1e-6)
    joints = arrays["J_regressor"] @ arrays["v_template"]
    assert mesh.contains(joints[: Joint.LEFT_HAND]).all()
    assert -mesh.bounds[0, 1] / mesh.extents[1] == pytest.approx(2 / 3, abs=0.02)
    assert (
        joints[Joint.LEFT_WRIST, 0] > 0.5
        and joints[Joint.LEFT_FOOT, 2] > joints[Joint.LEFT_ANKLE, 2]
    )
    assert np.ptp(joints[Joint.LEFT_SHOULDER : Joint.LEFT_HAND, 1]) < 0.02


def test_both_models_fit_in_ten_megabytes():
    folder = resources.files("fastbody.bodies") / "models"
    assert sum(len((folder / f"{sex}.npz").read_bytes()) for sex in SEXES) < 10e6


@pytest.mark.parametrize("corrected", [False, True])
def test_skinning_agrees_with_smplx(device, corrected):
    rng = np.random.default_rng(0)
    sexes = [builtin_arrays(sex) for sex in SEXES]
    if corrected:
        for arrays in sexes:
            arrays["posedirs"] = 0.003 * rng.standard_normal(arrays["posedirs"].shape, np.float32)
    model = fastbody.BodyModel.from_arrays("test", *sexes, device)
    betas, pose = (
        torch.tensor(rng.normal(size=s), dtype=torch.float32) for s in ((6, 64), (6, 24, 3))
    )
    pose[:2] = 0
    bodies = fastbody.make_bodies(betas, [0, 1] * 3, pose, model=model)
    for sex, arrays in enumerate(sexes):
        vertices, joints = SmplxPoser(arrays)(betas[sex::2], pose[sex::2])
        assert np.abs(bodies.vertices[sex::2].cpu().numpy() - vertices).max() < 1e-5
        assert np.abs(bodies.joints[sex::2].cpu().numpy() - joints).max() < 1e-5


def height_and_bmi(bodies):
    meshes = [body_mesh(bodies, row) for row in range(len(bodies))]
    return np.array([(m.extents[1], 1000 * m.volume / m.extents[1] ** 2) for m in meshes])


@pytest.mark.parametrize("sex", [0, 1])
def test_the_shape_space_reaches_every_corner_of_height_and_bmi(sex):
    drawn = fastbody.sample_bodies(200, device="cpu")[sex::2]
    known = height_and_bmi(drawn)
    slopes = np.linalg.lstsq(known - known.mean(0), drawn.betas.numpy())[0]
    corners = np.array([[1.4, 16], [1.4, 50], [2.1, 16], [2.1, 50]])
    asked = corners - known.mean(0)
    for _ in range(30):
        bodies = fastbody.make_bodies(asked @ slopes, sex, device="cpu")
        asked += 0.5 * (corners - height_and_bmi(bodies))
    assert height_and_bmi(bodies) == pytest.approx(corners, rel=0.005)
    shares = fastbody.measure_bodies(bodies).numpy() / corners[:, :1]
    assert ((shares > 0.18) & (shares < 1.06)).all()


def test_limbs_vary_apart_from_height():
    _, height, inseam, arm, *_ = (
        fastbody.measure_bodies(fastbody.sample_bodies(400)[::2]).cpu().T.numpy()
    )
    legs, arms = (x - np.polyval(np.polyfit(height, x, 1), height) for x in (inseam, arm))
    assert legs.std() > 0.012 and arms.std() > 0.012 and abs(np.corrcoef(legs, arms)[0, 1]) < 0.5


def test_a_subject_depends_only_on_the_seed_and_its_number(device):
    many = fastbody.sample_bodies(300, seed=5, device=device)
    few = fastbody.sample_bodies(3, seed=5, first=201, device=device)
    assert torch.equal(many.vertices[201:204], few.vertices) and few.sex.tolist() == [1, 0, 1]
    assert not torch.equal(fastbody.sample_bodies(300, seed=6, device=device).betas, many.betas)


def test_pose_one_lowers_the_arms_by_the_papers_angles(device):
    bodies = fastbody.sample_bodies(2, device=device)
    bones = [(b.joints[:, 18:22] - b.joints[:, 16:20]).cpu() for b in (bodies, bodies.in_pose(1))]
    before, after = (torch.complex(bone[..., 0], bone[..., 1]) for bone in bones)
    assert (after / before).angle().rad2deg().numpy() == pytest.approx(
        np.array([[-60, 60, -97.5, 97.5]] * 2), abs=0.01
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((2, 65)), 0), "at most 64"),
        (([[np.nan]], 0), "finite"),
        (([[0.0]], 2), "sex must be"),
        (([[0.0]], "female"), "sex must be"),
        (([[0.0]], 0, 2), "standard poses"),
        (([[0.0]], 0, np.zeros((23, 3))), "a pose must be"),
    ],
)
def test_bad_bodies_are_refused(arguments, message):
    with pytest.raises(fastbody.UsageError, match=message):
        fastbody.make_bodies(*arguments)


def test_a_model_with_a_stray_index_is_refused():
    arrays = builtin_arrays("male")
    arrays["f"][0, 0] = 10**6
    with pytest.raises(fastbody.FastbodyError, match="odd: a face names a missing vertex"):
        fastbody.BodyModel.from_arrays("odd", arrays, arrays)


@pytest.mark.parametrize("strides", blending.STRIDES.values())
def test_blending_agrees_with_a_product_and_ignores_the_batch(device, strides, monkeypatch):
    monkeypatch.setitem(blending.STRIDES, device, strides)
    random = torch.Generator().manual_seed(0)
    base, directions, weights = (
        torch.randn(shape, generator=random).to(device)
        for shape in ((11, 19, 48), (5, 19, 7, 48), (11, 6))
    )
    kinds = torch.randint(5, (11,), generator=random).int().to(device)
    weights[:, 2] = weights[3] = 0
    found = blending.blend(base, directions, kinds, weights)
    wanted = base + (directions[kinds, :, :6] * weights[:, None, :, None]).sum(2)
    assert torch.allclose(found, wanted, atol=1e-5)
    assert torch.equal(found[4:5], blending.blend(base[4:5], directions, kinds[4:5], weights[4:5]))
