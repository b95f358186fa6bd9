"""The speed of the paper's recipe, and the accuracy of the composition models on NHANES."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fastbody
from bench.composition_rescans import write_rescans
from bench.peers.composition import train_and_predict
from bench.report import Fact, Race, Result
from bench.timing import CLI, run_python
from fastbody.learn.composition.baselines import BASELINES, cross_validate_baseline
from fastbody.learn.composition.cohort import Cohort, load_cohort
from fastbody.learn.composition.envelope import Envelope
from fastbody.learn.composition.fitting import Trainer, held_out
from fastbody.learn.composition.inputs import Scaling
from fastbody.learn.composition.model import Model, split_inputs
from fastbody.learn.composition.names import REGIONS, TOTALS
from fastbody.learn.composition.recipes import RECIPES
from fastbody.learn.composition.reports import DEMOGRAPHICS_ONLY
from fastbody.learn.composition.study import without_scans
from fastbody.learn.composition.widths import PATTERNS, bounds, calibrate_widths
from fastbody.learn.folds import subject_folds
from fastbody.learn.intervals import coverage

PEOPLE, FOLDS, COHORTS, RESCANNED = 161, 5, 20, 100
SIMULATED, SEED = 2000, 11  # the subjects for pre-training
TAPES = ["waist_cm", "arm_circumference_cm", "upper_arm_length_cm", "upper_leg_length_cm"]
TOTAL = slice(None, None, len(REGIONS))
DEFAULT, PAPER, TUNED = "default", "paper", "default, pre-trained"


def _trainer(arch: str, device: torch.device, init: Model | None = None) -> Trainer:
    recipe = RECIPES[arch]
    return Trainer(recipe, recipe.selection, recipe.epochs, 0, device, init)


def _rmse(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square(errors), axis=0))


def _masses(values: np.ndarray) -> str:
    return "{:.3f} kg, {:.3f} kg, {:.1f} g".format(*values * [1, 1, 1000])


def speed(device: torch.device) -> Iterator[Result]:
    recipe, trainer = RECIPES[PAPER], _trainer(PAPER, device)
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "bodies.zarr")
        fastbody.synthesize(data, 2 * PEOPLE, features=True, device=device)
        cohort = load_cohort(data)
        for arch in RECIPES:
            options = "--arch", arch, "--device", device, "--out", Path(name, arch)
            seconds = run_python(*CLI, "train", "composition", data, *options).seconds
            yield Fact(f"`train composition --arch {arch}`, start to exit", f"{seconds:.1f} s")
    folds = subject_folds(cohort.subjects, FOLDS, 0)

    def batched(epochs: int) -> np.ndarray:
        models, _ = replace(trainer, epochs=epochs).cross_validate(cohort, folds)
        return held_out(models, cohort, folds, device)

    def plain(epochs: int) -> np.ndarray:
        predicted = np.empty_like(cohort.masses)
        for held in folds == np.arange(FOLDS)[:, None]:
            scaling = Scaling.fit(cohort[~held], recipe.selection.mask, False, None)
            arrays = split_inputs(scaling.apply(cohort)[0], recipe.selection)
            tissues = np.hsplit(cohort.masses, len(TOTALS))
            found = [train_and_predict(*arrays, own, held, epochs, device) for own in tissues]
            predicted[held] = np.hstack(found)
        return predicted

    rates = []
    for title, work in (("batched", batched), ("in a plain loop", plain)):
        work(1)
        started, used = time.perf_counter(), time.process_time()
        errors = (work(recipe.epochs) - cohort.masses)[:, TOTAL]
        seconds, used = time.perf_counter() - started, time.process_time() - used
        rates.append(FOLDS * len(TOTALS) / seconds)
        figures = f"{seconds:.1f} s, {used:.1f} s of CPU; RMSE {_masses(_rmse(errors))}"
        yield Fact(f"The paper's recipe, {PEOPLE} people, {title}", figures)
    yield Race("The paper's composition recipe", "networks/s", rates[0], "a plain loop", rates[1])


def accuracy(device: torch.device, cache: Path | None = None) -> Iterator[Result]:
    """`cache` keeps the two datasets, which take minutes to make, for another run."""
    survey = Path(os.environ.get("FASTBODY_TEST_DATA", "."), "surveys/nhanes_dxa.csv")
    if not survey.exists():
        yield Fact("Composition accuracy", "skipped: FASTBODY_TEST_DATA has no NHANES table")
        return
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        fitted, simulated = ((cache or scratch) / n for n in ("nhanes.zarr", "simulated.zarr"))
        if not fitted.exists():
            fastbody.synthesize(fitted, table=survey, features=True, device=device)
        if not simulated.exists():
            fastbody.synthesize(simulated, 2 * SIMULATED, seed=SEED, features=True, device=device)
        dataset = fastbody.open_dataset(fitted)
        people = dataset.subjects().dropna(subset=TAPES).query("matched")
        yield from _whole_survey(people, scratch, device)

        unseen = people[people["seqn"] % 5 == 0]  # by the statistics behind the simulated labels
        unseen = unseen.sample(frac=1, random_state=SEED)
        rescanned, others = unseen[:RESCANNED], Cohort.of(unseen[RESCANNED:])
        betas, sex = (dataset.read(k)[2 * rescanned["subject"]] for k in ("betas", "sex"))
        bodies = fastbody.make_bodies(betas, sex, device="cpu")
        write_rescans(bodies, scratch / "scans", SEED, any_stance=False)
        scans = fastbody.describe_scans(scratch / "scans", device=device)
        [start], _ = _trainer(DEFAULT, device).fit([load_cohort(simulated)])

    ok, exact = (scans["status"] == "ok").to_numpy(bool), Cohort.of(rescanned)
    noisy = replace(exact, descriptors=scans[list(fastbody.FEATURES)].to_numpy())
    draws = (np.random.default_rng([SEED, n]).permutation(len(others)) for n in range(COHORTS))
    pairs = [(others[rows[:PEOPLE]], others[rows[PEOPLE:]]) for rows in draws]
    yield from _small_cohorts([cohort for cohort, _ in pairs], start, device)
    yield from _intervals(pairs, noisy[ok], device)
    models = {
        f"{title}, {PEOPLE} people": trainer.fit([cohort for cohort, _ in pairs])[0]
        for title, trainer in _trainers(start, device).items()
    }
    everyone = Cohort.of(people.drop(rescanned.index))
    models[f"default, {len(everyone):,} people"] = _trainer(DEFAULT, device).fit([everyone])[0]
    yield from _rescans(models, exact[ok], noisy[ok], device)


def _trainers(start: Model, device: torch.device) -> dict[str, Trainer]:
    fresh = {arch: _trainer(arch, device) for arch in (PAPER, DEFAULT)}
    return fresh | {TUNED: _trainer(DEFAULT, device, start)}


def _whole_survey(people: pd.DataFrame, scratch: Path, device: torch.device) -> Iterator[Result]:
    table, out = scratch / "survey.parquet", scratch / "survey"
    fastbody.write_table(people, table)
    run = run_python(*CLI, "train", "composition", table, "--out", out, "--device", device)
    figures = f"{run.seconds:.0f} s, {run.peak_bytes / 1e6:,.0f} MB at most"
    yield Fact(f"`train composition`, {len(people):,} people", figures)
    held, true = pd.read_csv(out / "predictions.csv"), people[list(TOTALS)].to_numpy()
    assert held["subject"].tolist() == people["subject"].tolist()
    ours = _rmse(held[[f"{name}_predicted" for name in TOTALS]].to_numpy() - true)
    yield Fact("RMSE of lean, fat and BMC: default", _masses(ours))
    groups, folds = pd.get_dummies(people[["sex", "ethnicity"]]), PredefinedSplit(held["fold"])
    tapes = people[["age_y", "height_cm", "weight_kg", *TAPES]]
    hips = tapes.assign(hip=people["hip_cm"])  # to which bodies are fitted too, where it is known
    for title, measures, unit in (
        ("the four tapes", tapes, 1.0),
        ("those and any hip", hips, 1.0),
        ("their logarithms, for shares of the weight", np.log(hips), tapes[["weight_kg"]].values),
    ):
        steps = IterativeImputer(skip_complete=True), StandardScaler(), PolynomialFeatures(2)
        ridge = make_pipeline(*steps, RidgeCV(np.logspace(-1, 3, 9)))
        inputs = np.column_stack([groups, measures]).astype(float)
        theirs = _rmse(unit * cross_val_predict(ridge, inputs, true / unit, cv=folds) - true)
        ratios = ", ".join(f"{ratio - 1:+.1%}" for ratio in ours / theirs)
        yield Fact(f"Quadratic ridge on {title}", f"{_masses(theirs)}; ours {ratios}")


def _small_cohorts(cohorts: list[Cohort], start: Model, device: torch.device) -> Iterator[Result]:
    errors = defaultdict(list)
    for seed, cohort in enumerate(cohorts):
        folds = subject_folds(cohort.subjects, FOLDS, seed)
        found = {DEMOGRAPHICS_ONLY: without_scans(cohort, folds, device)}
        found |= {name: cross_validate_baseline(name, cohort, folds, seed) for name in BASELINES}
        found["simulated people alone"] = start.predict(cohort, device)
        for title, trainer in _trainers(start, device).items():
            found[title] = held_out(trainer.cross_validate(cohort, folds)[0], cohort, folds, device)
        for title, predicted in found.items():
            errors[title].append(_rmse((predicted - cohort.masses)[:, TOTAL]))
    for title, own in errors.items():
        gaps = np.subtract(own, errors[DEFAULT])
        figures = _masses(np.mean(own, 0))
        if title != DEFAULT:
            spread = _masses(gaps.std(0, ddof=1) / np.sqrt(len(gaps)))
            figures += f"; the default is better in {(gaps > 0).sum(0)}; SE of the gap {spread}"
        yield Fact(f"Mean RMSE in {len(own)} cohorts of {PEOPLE}: {title}", figures)


def _intervals(
    pairs: list[tuple[Cohort, Cohort]], scans: Cohort, device: torch.device
) -> Iterator[Result]:
    """Train on each cohort, and try the intervals and the flags on other people."""
    trainer, shares = _trainer(DEFAULT, device), defaultdict(list)
    for cohort, others in pairs:
        folds, envelope = subject_folds(cohort.subjects, FOLDS, 0), Envelope.fit(cohort)
        widths = calibrate_widths(trainer.cross_validate(cohort, folds)[0], cohort, folds, device)
        [model], _ = trainer.fit([cohort])
        blank = others.without(PATTERNS[-1])
        for title, new in (("bodies", others), ("no demographics", blank), ("scans", scans)):
            ends = bounds(widths, new, model.predict(new, device), model.scaling.groups)
            flagged = np.mean(list(map(bool, envelope.objections(new))))
            shares[title].append([*coverage(new.masses, *ends)[TOTAL], flagged])
    for title, own in shares.items():
        figures = "{:.1%}, {:.1%}, {:.1%}; {:.1%} flagged".format(*np.mean(own, 0))
        yield Fact(f"New people inside the 90% intervals: {title}", figures)


def _rescans(
    models: dict[str, list[Model]], exact: Cohort, noisy: Cohort, device: torch.device
) -> Iterator[Result]:
    for title, own in models.items():
        for words, blank in (("", PATTERNS[0]), (", no demographics", PATTERNS[-1])):
            body, scan = exact.without(blank), noisy.without(blank)
            gaps = [np.abs(m.predict(scan, device) - m.predict(body, device)).mean(0) for m in own]
            figures = f"{_masses(np.mean(gaps, 0)[TOTAL])}; at most {np.max(gaps):.2f} kg"
            yield Fact(f"Mean gap from body to scan, {len(exact)} scans: {title}{words}", figures)
