import numpy as np
import pytest
import torch
import trimesh

import fastbody
from bench.peers.dimensions import TrimeshMeasurer
from fastbody.bodies.model import builtin_arrays
from fastbody.bodies.skeleton import SEXES, Joint
from fastbody.measure.dimensions import measure_meshes, standard_meshes
from helpers import body_mesh

CHEST, HEIGHT, INSEAM, LEFT_ARM, PELVIS, RIGHT_ARM, SHOULDERS, WAIST = range(8)


@pytest.fixture(scope="module")
def everyone(device):
    bodies = fastbody.sample_bodies(6000, device=device)
    return bodies, fastbody.measure_bodies(bodies)


@pytest.fixture(scope="module")
def extremes(everyone):
    bodies, labels = everyone
    return bodies[torch.cat([labels.argmin(0), labels.argmax(0)])]


def edited_model(edit, device):
    return fastbody.BodyModel.from_arrays(
        "edited", *(edit(builtin_arrays(s)) for s in SEXES), device
    )


def test_all_subjects_have_plausible_labels(everyone):
    labels = everyone[1].cpu()
    assert ((labels[:, HEIGHT] > 1.4) & (labels[:, HEIGHT] < 2.1)).all()
    shares = labels / labels[:, [HEIGHT]]
    assert (shares >= torch.tensor([0.42, 1, 0.42, 0.27, 0.45, 0.27, 0.17, 0.32])).all()
    surveyed = fastbody.survey_bodies(everyone[0])
    usual = (surveyed["weight"] / surveyed["height"] ** 2 < 40).cpu()
    assert usual.float().mean() > 0.9
    assert (shares[usual] <= torch.tensor([0.88, 1, 0.53, 0.41, 0.90, 0.41, 0.29, 0.85])).all()
    # NHANES has waists of up to 1.04 heights and hips of 1.07, by a tape that skips the hollows.
    assert (shares <= torch.tensor([1.04, 1, 0.53, 0.41, 1.15, 0.41, 0.30, 1.04])).all()
    assert (labels[:, WAIST] <= labels[:, [CHEST, PELVIS]].amin(1)).all()


def test_a_small_change_of_shape_never_makes_a_label_jump(everyone):
    bodies, labels = everyone
    noise = torch.randn(bodies.betas.shape, generator=torch.Generator().manual_seed(0))
    nudged = fastbody.make_bodies(
        bodies.betas.cpu() + 0.001 * noise, bodies.sex, model=bodies.model
    )
    assert (
        fastbody.measure_bodies(nudged) - labels
    ).abs().max() < 0.0006  # skin moves 0.1 to 0.3 mm


def test_extreme_subjects_agree_with_trimesh(extremes):
    arrays = builtin_arrays("female")
    reference = TrimeshMeasurer(arrays["f"], arrays["weights"])
    zero, one = standard_meshes(extremes)
    wanted = [
        reference(*job) for job in zip(*(x.cpu().numpy() for x in (*zero, *one)), strict=True)
    ]
    gaps = np.abs(fastbody.measure_bodies(extremes).cpu().numpy() - wanted).max(0)
    assert gaps[CHEST] < 0.002  # the reference finds the armpit on a grid of points
    assert gaps[1:].max() < 1e-4


def test_each_girth_is_the_one_closed_loop_around_the_trunk(extremes):
    values, curves = measure_meshes(*standard_meshes(extremes), extremes.model.skin, curves=True)
    for row in range(len(extremes)):
        for column in (CHEST, PELVIS, WAIST):
            level = curves[fastbody.DIMENSIONS[column]][row, ..., 1].nanmean().item()
            loops = body_mesh(extremes, row).section([0, 1, 0], [0, level, 0]).discrete
            longest = max(np.linalg.norm(np.diff(loop, axis=0), axis=1).sum() for loop in loops)
            assert values[row, column].item() == pytest.approx(longest, abs=1e-4)


def test_every_drawn_curve_is_as_long_as_its_label(extremes):
    values, curves = measure_meshes(*standard_meshes(extremes), extremes.model.skin, curves=True)
    drawn = [curves[name].diff(dim=2).norm(dim=3).nansum((1, 2)) for name in fastbody.DIMENSIONS]
    assert torch.allclose(torch.stack(drawn, dim=1), values, atol=1e-4)


def test_a_mirrored_body_swaps_its_arms(everyone, device):
    other = {"LEFT": "RIGHT", "RIGHT": "LEFT"}
    swap = [Joint["_".join(other.get(w, w) for w in joint.name.split("_"))] for joint in Joint]

    def mirror(arrays):
        arrays["v_template"][:, 0] *= -1
        arrays["shapedirs"][:, 0] *= -1
        swapped = {
            "weights": arrays["weights"][:, swap],
            "J_regressor": arrays["J_regressor"][swap],
        }
        return arrays | swapped | {"f": arrays["f"][:, ::-1]}

    bodies, labels = (x[:1000] for x in everyone)
    mirrored = fastbody.make_bodies(bodies.betas, bodies.sex, model=edited_model(mirror, device))
    assert (labels[:, LEFT_ARM] - labels[:, RIGHT_ARM]).abs().max() > 0.008
    assert torch.allclose(
        fastbody.measure_bodies(mirrored)[:, [0, 1, 2, 5, 4, 3, 6, 7]], labels, atol=1e-4
    )


def test_another_topology_of_the_same_skin_gives_the_same_labels(extremes, device):
    def subdivide(arrays):
        count = len(arrays["v_template"])
        columns = [arrays[key].reshape(count, -1) for key in ("v_template", "shapedirs", "weights")]
        values, faces = trimesh.remesh.subdivide(np.hstack(columns), arrays["f"].astype(int))
        order = np.random.default_rng(0).permutation(len(values))
        regressor = np.pad(arrays["J_regressor"], ((0, 0), (0, len(values) - count)))
        return arrays | {
            "v_template": values[order, :3],
            "shapedirs": values[order, 3:-24].reshape(len(values), 3, -1),
            "posedirs": np.zeros((len(values), 3, 207), np.float16),
            "weights": values[order, -24:],
            "J_regressor": regressor[:, order],
            "f": np.argsort(order)[faces],
        }

    finer = fastbody.make_bodies(
        extremes.betas, extremes.sex, model=edited_model(subdivide, device)
    )
    gaps = (fastbody.measure_bodies(finer) - fastbody.measure_bodies(extremes)).abs().amax(0)
    assert gaps[[CHEST, HEIGHT, INSEAM, PELVIS, WAIST]].max() < 1e-4
    assert gaps.max() < 0.003  # new vertices are skinned a little off the old faces


def test_thighs_that_overlap_do_not_shorten_the_inseam(device):
    bodies = fastbody.sample_bodies(8, device=device)
    zero, one = standard_meshes(bodies)
    before = measure_meshes(zero, one, bodies.model.skin).values[:, INSEAM]
    x, y = one.vertices[..., 0], one.vertices[..., 1]
    thighs = y < (y.amin(1) + before - 0.03)[:, None]
    x -= 0.05 * x.sign() * thighs
    assert torch.allclose(measure_meshes(zero, one, bodies.model.skin).values[:, INSEAM], before)


def test_labels_do_not_depend_on_the_pose_or_the_batch(everyone):
    bodies, labels = everyone
    assert torch.equal(fastbody.measure_bodies(bodies[300:305].in_pose(1)), labels[300:305])
