"""The models, against closed forms, plain torch and scikit-learn."""

from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge

from bench.peers.composition import PlainNetwork
from fastbody.learn.composition import baselines, inputs, names, ridge
from fastbody.learn.composition.baselines import BASELINES, cross_validate_baseline
from fastbody.learn.composition.cohort import Cohort
from fastbody.learn.composition.fitting import Trainer, held_out
from fastbody.learn.composition.model import split_inputs
from fastbody.learn.composition.names import TARGETS, Selection
from fastbody.learn.composition.recipes import RECIPES
from fastbody.learn.composition.widths import PATTERNS, bounds, calibrate_widths
from fastbody.learn.folds import subject_folds
from fastbody.scans.descriptors import settings
from test_composition_people import people

CPU = torch.device("cpu")


def trainer(arch="default", epochs=2, device="cpu", init=None, **changes):
    recipe = replace(RECIPES[arch], **changes)
    return Trainer(recipe, recipe.selection, epochs, 0, torch.device(device), init)


def cohort(count, seed=0, **options):
    return Cohort.of(people(count, seed, **options))


def rmse(model, some, device=CPU):
    return np.sqrt(np.mean((model.predict(some, device) - some.masses)[:, 0] ** 2))


def test_the_paper_sees_fifty_values_a_part():
    assert RECIPES["paper"].selection.part_columns.shape == (5, 16 * 3 + 2)


def test_the_batched_paper_recipe_equals_plain_networks_trained_one_by_one(device):
    cohorts = [cohort(8, seed) for seed in (1, 2)]  # one batch, so that order does not matter
    before, _ = trainer("paper", 1, device, rate=0.0).fit(cohorts)
    after, _ = trainer("paper", 5, device).fit(cohorts)
    for start, end, own in zip(before, after, cohorts, strict=True):
        arrays = split_inputs(start.scaling.apply(own)[0], start.selection)
        parts, demographics = map(torch.tensor, arrays)
        for tissue in range(3):
            plain = PlainNetwork(50, demographics.shape[1])
            for name, stacked in start.state.items():
                stack, index, kind = name.split(".")
                members = plain.parts if stack == "parts" else [plain.whole]
                for member, values in zip(members, stacked.chunk(3)[tissue], strict=True):
                    layer = [m for m in member.modules() if isinstance(m, torch.nn.Linear)]
                    getattr(layer[int(index)], kind).data = values.T.squeeze(1).clone()
            masses = torch.tensor(own.masses[:, 6 * tissue :][:, :6]).float()
            optimizer = torch.optim.Adam(plain.parameters(), 1e-3)

            def kilograms(plain=plain, given=(parts, demographics), masses=masses):
                return masses.mean(0) + masses.std(0, correction=0) * plain(*given)

            for _ in range(5):
                optimizer.zero_grad()
                errors = (kilograms() - masses).square().mean(0) / masses[:, 0].var(correction=0)
                (errors[0] + errors[1:].sum()).backward()
                optimizer.step()
            ours = end.predict(own, torch.device(device))[:, 6 * tissue :][:, :6]
            np.testing.assert_allclose(ours, kilograms().detach(), rtol=2e-3)
            assert not np.allclose(ours, start.predict(own, CPU)[:, 6 * tissue :][:, :6], rtol=1e-2)


def test_one_prior_gives_scikit_learns_ridge_and_several_are_weighed_by_their_evidence():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 5))
    y = x @ rng.normal(0, 0.3, (5, 1)) + rng.normal(size=(12, 1))
    x, y, variances = x - x.mean(0), y - y.mean(0), (0.05, 0.5)
    slopes = [Ridge(1 / v).fit(x, y).coef_.ravel() for v in variances]
    # The likelihood of the centred data, integrated over the noise's variance on a log scale.
    basis = np.linalg.svd(np.eye(12) - 1 / 12)[0][:, :11]
    shapes = [basis.T @ (np.eye(12) + v * x @ x.T) @ basis for v in variances]
    evidence = [
        sum(multivariate_normal(cov=s * k).pdf(basis.T @ y[:, 0]) for s in np.geomspace(0.01, 99))
        for k in shapes
    ]
    priors = [np.full(5, v) for v in variances]
    one, both = (ridge.average_ridges(x, y, np.zeros((5, 5)), p) for p in (priors[:1], priors))
    np.testing.assert_allclose(one[:, 0], slopes[0])
    np.testing.assert_allclose(both[:, 0], np.average(slopes, 0, evidence), rtol=1e-4)


@pytest.mark.parametrize("arch", RECIPES)
def test_a_folds_model_knows_nothing_of_its_held_out_rows(arch, device):
    clean = cohort(40)
    folds = subject_folds(clean.subjects, 2, 0)
    held = (folds == 0)[:, None]
    spoilt = replace(
        clean,
        descriptors=np.where(held, 2 * clean.descriptors, clean.descriptors),
        stated=np.where(held, np.nan, clean.stated),
        masses=np.where(held, 3 * clean.masses, clean.masses),
    )
    first, second = (
        [m.predict(clean, CPU) for m in trainer(arch, 2, device).cross_validate(c, folds)[0]]
        for c in (clean, spoilt)
    )
    np.testing.assert_allclose(first[0], second[0], rtol=1e-5)
    assert not np.allclose(first[1], second[1], rtol=0.1)


def test_the_default_nears_the_noise_floor_and_learns_through_blanks(device):
    some, new, rng = cohort(130), cohort(400, 1), np.random.default_rng(0)
    gaps = replace(
        some,
        stated=np.where(rng.random(some.stated.shape) < 0.2, np.nan, some.stated),
        masses=np.where(rng.random(some.masses.shape) < 0.2, np.nan, some.masses),
    )
    gaps.masses[:, 1] = np.nan
    (whole, gappy), _ = trainer(epochs=40, device=device).fit([some, gaps])
    floor = np.std(new.masses[:, 0] - cohort(400, 1, noise=0).masses[:, 0])
    assert 0.97 * floor < rmse(whole, new, torch.device(device)) < 1.2 * floor
    assert rmse(gappy, new) < 1.4 * floor
    assert np.isnan(gappy.predict(new, CPU)).any(0).tolist() == [i == 1 for i in range(18)]


def test_the_network_learns_what_the_linear_path_cannot(device):
    some, new = cohort(600), cohort(300, 1)
    for own in (some, new):
        own.masses[:, 0] += 4 * np.cos(own.stated[:, 1] / 5)
    [model], _ = trainer(epochs=60, device=device).fit([some])
    assert rmse(model, new) < 0.8 * rmse(replace(model, state=None), new)


def test_fine_tuning_keeps_what_was_learned_and_corrects_a_clinics_bias(device):
    [start], _ = trainer(epochs=5, device=device).fit([cohort(600)])
    few, new = (cohort(count, seed) for count, seed in ((20, 1), (400, 2)))
    for own in (few, new):
        own.masses[:, 0] *= 1.08
        own.ethnicity[::3] = "new to the model"
    [tuned], _ = trainer(epochs=40, device=device, init=start).fit([few])
    [fresh], _ = trainer(epochs=40, device=device).fit([few])
    assert rmse(tuned, new) < min(0.9 * rmse(fresh, new), 0.6 * rmse(start, new))


def test_a_demographic_that_training_lacked_is_never_heeded():
    some, new = cohort(60), cohort(200, 1)
    [start], _ = trainer().fit([cohort(200, 2)])
    some.stated[2:, 3] = np.nan
    for init in (None, start):
        [model], _ = trainer(init=init).fit([some])
        heavier = replace(new, stated=new.stated * [1, 1, 1, 1.2])
        np.testing.assert_array_equal(model.predict(heavier, CPU), model.predict(new, CPU))
        assert rmse(model, new) < 2


def test_a_hidden_input_has_no_effect():
    some, legs = cohort(30), Selection(("volume",), ("left_leg", "right_leg"), demographics=False)
    [model], _ = replace(trainer(), selection=legs).fit([some])
    shown = names.scanned("volume", parts=legs.parts)
    others = replace(some, stated=some.stated[::-1], ethnicity=some.ethnicity[::-1])
    others = replace(others, descriptors=some.descriptors * np.where(shown, 1, 1.5))
    np.testing.assert_array_equal(model.predict(others, CPU), model.predict(some, CPU))
    larger = replace(some, descriptors=some.descriptors * np.where(shown, 1.5, 1))
    assert (model.predict(larger, CPU)[:, 0] > 1.1 * model.predict(some, CPU)[:, 0]).all()


def test_intervals_cover_nine_in_ten_new_people_with_or_without_demographics():
    some, new = cohort(300), cohort(2000, 1)
    folds = subject_folds(some.subjects, 3, 0)
    models, _ = trainer().cross_validate(some, folds)
    widths = calibrate_widths(models, some, folds, CPU)
    for own in (new, new.without(PATTERNS[-1])):
        low, high = bounds(widths, own, models[0].predict(own, CPU), models[0].scaling.groups)
        assert np.mean((low < own.masses) & (own.masses < high)) == pytest.approx(0.9, abs=0.035)
    assert widths[-1, 0] > 1.3 * widths[0, 0]  # these people's age does not show in their shape


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_learns_from_labels_and_not_from_held_out_ones(name):
    some = cohort(60)
    some.masses[:, 1:] = np.nan
    folds = np.where(np.arange(60) < 20, 0, -1)
    predicted = cross_validate_baseline(name, some, folds, 0)
    assert np.std((predicted - some.masses)[:20, 0]) < 0.7 * np.std(some.masses[:20, 0])
    some.masses[:20] *= 2
    np.testing.assert_array_equal(cross_validate_baseline(name, some, folds, 0), predicted)


def test_the_approximate_kernel_for_large_cohorts_agrees_with_the_exact_one(monkeypatch):
    some, folds = cohort(120), np.where(np.arange(120) < 40, 0, -1)
    some.masses[:, 1:] = np.nan
    exact = cross_validate_baseline("Support vectors", some, folds, 0)[:40, 0]
    monkeypatch.setattr(baselines, "KERNEL_ROWS", 79)
    approximate = cross_validate_baseline("Support vectors", some, folds, 0)[:40, 0]
    assert 0 < np.std(approximate - exact) < 0.1 * np.std(exact)


def test_rows_outside_every_fold_get_no_prediction():
    some, folds = cohort(30), np.where(np.arange(30) < 6, 0, -1)
    predicted = held_out(trainer().cross_validate(some, folds)[0], some, folds, CPU)
    assert np.isfinite(predicted).sum(1).tolist() == [len(TARGETS)] * 6 + [0] * 24


def test_the_shipped_rescans_are_of_todays_descriptors():
    shipped = np.load(resources.files("fastbody.learn.composition") / inputs.RESCANS)
    assert shipped["descriptor_version"] == settings()["descriptor_version"]
    assert shipped["errors"].shape[1] == names.SCANNED.stop
