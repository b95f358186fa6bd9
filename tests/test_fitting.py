"""The surveys' sites, the fit, and the populations."""

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import ConvexHull

import fastbody
from fastbody.bodies.measured import fit_bodies, survey_bodies
from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.statistics import SURVEYS, load_statistics
from fastbody.measure.sites import NAMES
from fastbody_kernels.calipers import measure_calipers
from fastbody_kernels.enclosed import enclosed_volumes
from helpers import blob, body_mesh, surfaces_of, tensor
from standins import stand_in
from tools.statistics import checks, fitting, surveys

NAN = float("nan")


@pytest.fixture(scope="module")
def model():
    return fastbody.load_body_model("cpu")


@pytest.fixture(scope="module")
def real(outside_data):
    folder = outside_data / "surveys"
    return {"nhanes": surveys.read_nhanes(folder), "ansur2": surveys.read_ansur2(folder)}


@pytest.fixture(scope="module")
def drawn(model):
    return {survey: checks.with_totals(checks.drawn(survey, 3000, model)) for survey in SURVEYS}


def test_calipers_and_volumes_agree_with_trimesh(device):
    meshes = [blob(seed) for seed in range(3)]
    origins = tensor([[0, 0.05, 0], [0, -0.1, 0], [0, 2, 0]], device)
    surfaces = surfaces_of(meshes, device)
    found = torch.stack(measure_calipers(surfaces, origins, tensor([[0, 1, 0]] * 3, device)), 1)
    for mesh, origin, (tape, *sizes) in zip(
        meshes, origins[:2].tolist(), found.tolist(), strict=False
    ):
        points = mesh.section([0, 1, 0], origin).vertices[:, [2, 0]]
        assert tape == pytest.approx(ConvexHull(points).area, rel=1e-3)
        assert sizes == pytest.approx(np.ptp(points, axis=0), abs=1e-6)
    assert found[2].tolist() == [0, 0, 0]
    volumes = enclosed_volumes(surfaces, origins).tolist()
    assert volumes == pytest.approx([mesh.volume for mesh in meshes], rel=1e-5)


@pytest.mark.parametrize("sex", [0, 1])
def test_trimesh_finds_the_given_measures_on_the_fitted_mesh(device, sex):
    given = {"height": 1.7, "weight": 84, "waist": 0.97, "hip": 1.09, "crotch_height": 0.8}
    given |= {"thigh": 0.64, "span": 1.74}
    mesh = body_mesh(fit_bodies(sex, given, device=device).bodies)
    floor = mesh.bounds[0, 1]

    def tape(level, part=mesh):
        return ConvexHull(part.section([0, 1, 0], [0, floor + level, 0]).vertices[:, ::2]).area

    leg = trimesh.Trimesh(mesh.vertices, mesh.faces[mesh.triangles_center[:, 0] < 0])
    assert mesh.extents[:2] == pytest.approx([1.74, 1.7], abs=0.002)
    assert 1000 * mesh.volume == pytest.approx(84, abs=0.2)
    tapes = tape(0.8 + 0.9 * (0.253, 0.237)[sex]), tape(0.8 + 0.9 * 0.06), tape(0.965 * 0.8, leg)
    assert tapes == pytest.approx((0.97, 1.09, 0.64), abs=0.003)


def test_each_waist_is_fitted_at_its_own_site():
    waists = "waist_navel", "waist", "waist_midpoint", "waist_narrowest"
    asked = dict(zip(waists, np.where(np.eye(4), 0.8, NAN), strict=True))
    found = survey_bodies(fit_bodies(0, {"height": 1.65} | asked).bodies)
    table = np.array([found[name].tolist() for name in waists])
    assert table.diagonal() == pytest.approx(0.8, abs=0.002)
    assert (np.diff(table, axis=0) < -0.005).all()


def test_a_person_depends_on_nobody_else_in_the_batch(device):
    rng = np.random.default_rng(0)
    measures = {"height": (1.5, 1.9), "weight": (50, 130), "neck": (0.33, 0.42)}
    measures = {
        n: np.where(rng.random(140) < 0.3, NAN, rng.uniform(*r, 140)) for n, r in measures.items()
    }
    sex = rng.integers(0, 2, 140)
    together = fit_bodies(sex, measures, device=device).bodies.betas
    for row in (0, 77, 139):
        alone = fit_bodies(sex[row], {n: v[row] for n, v in measures.items()}, device=device)
        assert torch.equal(alone.bodies.betas[0], together[row])


def test_impossible_people_are_marked_and_still_get_a_human_body():
    fit = fit_bodies(
        [0, 1, 0, 1, 1],
        {
            "height": [1.6, 1.8, 1.0, 1.6, 1.8],
            "weight": [45, 21, NAN, 400, 80],
            "waist": [2.0, NAN, NAN, NAN, 0.9],
        },
    )
    assert fit.matched.tolist() == [False, False, False, False, True]
    assert [own.nonzero().flatten().tolist() for own in fit.misses.values()] == [[2], [1, 3], [0]]
    assert fit.misfits["waist"][0] < -1 and fit.misfits["waist"][1].isnan()
    labels = fastbody.measure_bodies(fit.bodies)
    assert ((labels / labels[:, [1]] > 0.17) & (labels / labels[:, [1]] < 1.3)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, {"height": 170}), "height must be 1 to 2.5 m, not 170"),
        ((0, {"tail": 1}), "unknown measure 'tail'"),
        (([0, 1], {"weight": [60, 70, 80]}), "once or for each person"),
        ((2, {"weight": 60}), "sex must be"),
    ],
)
def test_bad_measures_are_refused(arguments, message):
    with pytest.raises(fastbody.UsageError, match=message):
        fit_bodies(*arguments)


def test_a_model_with_ten_coefficients_and_another_topology_is_fitted_too(drawn):
    small = fastbody.BodyModel.from_arrays("x", *(stand_in("smplx", s) for s in SEXES), "cpu")
    people, given = drawn["nhanes"][:300], ["height", "weight", "waist"]
    errors = checks.fit_errors(people, given, "nhanes", small)[given].abs().mean()
    assert (errors < [0.003, 1.5, 0.008]).all()
    gaps = checks.gaps(checks.drawn("nhanes", 300, small), people, checks.MAIN["nhanes"][:4])
    assert (gaps.abs() < [0.01, 0.1, 0.1]).all(axis=None)


def test_stored_heights_weights_and_masses_are_those_of_the_mesh(drawn):
    people = drawn["nhanes"]
    assert (people.height - people.stored_height).abs().max() < 0.001
    assert (people.weight / people.stored_weight - 1).abs().max() < 0.015
    assert ((people.lean + people.fat + people.bmc) / people.weight - 1).abs().max() < 0.06


def test_held_out_soldiers_are_reproduced(real, model):
    known, people = (real["ansur2"][real["ansur2"].held_out == out] for out in (False, True))
    errors = checks.fit_errors(people[::3], checks.SEVEN, "ansur2", model).abs().mean()
    assert (errors[list(checks.SEVEN)] < [0.003, 1.5, *[0.008] * 5]).all()
    line = checks.regression_errors(known, people[::3], checks.SEVEN).abs().mean()
    assert (errors < 1.15 * line).drop(list(checks.SEVEN)).all()


@pytest.mark.parametrize("survey", SURVEYS)
def test_drawn_meshes_match_their_survey(real, drawn, survey):
    gaps = checks.gaps(
        drawn[survey], checks.at_equal_size(real[survey], "hip"), checks.MAIN[survey]
    )
    assert (gaps.abs() < [0.01, 0.1, 0.1]).all(axis=None)


def test_nhanes_has_the_surveys_extremes_and_the_scatter_of_its_masses(real, drawn):
    ours, theirs = drawn["nhanes"], checks.with_totals(real["nhanes"])
    ends = (table.groupby("sex").bmi.quantile([0.01, 0.99]).to_numpy() for table in (ours, theirs))
    assert next(ends) == pytest.approx(next(ends), rel=0.03)
    masses = "lean", "fat", "bmc", "lean_left_arm", "fat_trunk"
    assert (checks.gaps(ours, theirs, ["age", *masses]).abs() < [0.015, 0.1, 0.1]).all(axis=None)
    inputs = "age", "height", "weight", "waist", "arm_circumference"
    for name in masses:
        wanted = checks.unexplained(theirs, inputs, name)
        assert checks.unexplained(ours, inputs, name) == pytest.approx(wanted, rel=0.1)


def test_what_nhanes_did_not_measure_varies_as_among_soldiers(real, drawn):
    ordinary = drawn["nhanes"][drawn["nhanes"].bmi < 32]
    for name in ("chest", "calf", "crotch_height", "span", "foot_length", "head_circumference"):
        wanted = checks.unexplained(real["ansur2"], NAMES[:2], name)
        assert checks.unexplained(ordinary, NAMES[:2], name) == pytest.approx(wanted, rel=0.25), (
            name
        )


def test_the_shipped_statistics_come_from_the_script(real):
    nhanes, ansur = (t[~t.held_out & (t.sex == 0)] for t in (real["nhanes"], real["ansur2"]))
    made = {"nhanes": fitting.fit_nhanes(nhanes, ansur), "ansur2": fitting.fit_ansur2(ansur)}
    for survey, fresh in made.items():
        shipped = load_statistics(survey)[0]
        assert shipped.quantiles == pytest.approx(fresh.quantiles, rel=1e-5)
        for old, new in zip(shipped.regressions, fresh.regressions, strict=True):
            assert old.means == pytest.approx(new.means, abs=1e-4)
