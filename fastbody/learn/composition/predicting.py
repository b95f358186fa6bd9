"""Applies a composition model to scans, and checks it against any DXA masses that they have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fastbody.datasets.stores import PathLike
from fastbody.devices import Device, describe_device, resolve_device
from fastbody.errors import FastbodyError, UsageError
from fastbody.learn.composition.cohort import Cohort, check_masses
from fastbody.learn.composition.envelope import Envelope
from fastbody.learn.composition.model import Model
from fastbody.learn.composition.names import DEMOGRAPHICS, SEX, TARGETS, TOTALS
from fastbody.learn.composition.reading import holds_features, read_features
from fastbody.learn.composition.reports import NO_DEVICE, mass, title
from fastbody.learn.composition.study import check_descriptors, seen_before
from fastbody.learn.composition.widths import PATTERNS, bounds
from fastbody.learn.intervals import coverage
from fastbody.learn.loop import Progress
from fastbody.learn.metrics import score
from fastbody.learn.runs import Run
from fastbody.learn.tensors import under_prefix
from fastbody.scans import descriptors
from fastbody.scans.jobs import describe_scans
from fastbody.scans.names import OK

FEWEST_SEXES, SWAPPED = 20, 0.8  # scans; and the share of them, of both sexes, that must disagree


def predict_composition(
    run: Run,
    paths: Sequence[Path],
    *,
    labels: PathLike | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """A row for each scan, or for each row of one table of descriptors.

    Each target has its `_low` and `_high`, and with DXA labels its `_true` and `_error`. `flagged`
    marks a scan far outside the training data, and `notes` says why. `attrs["validation"]` scores
    the labelled scans that the run was not trained on.
    """
    where, model = resolve_device(device), Model.load(run)
    with run.explained():
        tensors = run.weights()
        envelope = Envelope.load(under_prefix("envelope", tensors))
        widths = tensors["widths"].double().view(len(PATTERNS), len(TARGETS)).numpy()
        targets = {name: TARGETS.index(name) for name in run.model["targets"]}
    table = _described(run, paths, labels, where, progress)
    ok = (table["status"] == OK).to_numpy(bool)
    cohort = Cohort.of(table)[ok]
    check_descriptors(run, cohort.descriptor_settings)
    check_masses(cohort, labels or paths[0])

    _check_sexes(model, cohort, labels or paths[0])

    predicted = model.predict(cohort, where)
    low, high = bounds(widths, cohort, predicted, model.scaling.groups)
    objections, seen = envelope.objections(cohort), seen_before(run, cohort)
    columns: dict[str, Any] = {}
    for name, index in targets.items():
        kinds = {"": predicted, "_low": low, "_high": high}
        if cohort.labelled[index]:
            kinds |= {"_true": cohort.masses, "_error": predicted - cohort.masses}
        columns |= {name + suffix: own[:, index].round(4) for suffix, own in kinds.items()}
    columns["flagged"] = pd.array(list(map(bool, objections)), "boolean")
    remarks = zip(objections, _remarks(model, cohort, seen), strict=True)
    columns["notes"] = pd.array(["; ".join(a + b) or None for a, b in remarks], "string")
    result = table[["scan", "status"]].join(pd.DataFrame(columns, table.index[ok]))

    true = np.where(seen[:, None], np.nan, cohort.masses)
    scores, covered = score(true, predicted, TARGETS, correlations=True), coverage(true, low, high)
    validation = {
        name: scores[name] | {"coverage": float(covered[index])}
        for name, index in targets.items()
        if scores[name]["n"]
    }
    notes = _notes(run, model, cohort, objections, seen, validation)
    result.attrs = {"device": describe_device(where), "notes": notes, "validation": validation}
    return result


def _described(
    run: Run,
    paths: Sequence[Path],
    labels: PathLike | None,
    device: torch.device,
    progress: Progress | None,
) -> pd.DataFrame:
    if tables := [path for path in paths if holds_features(path)]:
        if len(paths) > 1:
            raise UsageError(
                f"{tables[0]} is a table, so it must be the only input. A table of the people "
                "goes after --labels."
            )
        return read_features(tables[0], labels)
    with run.explained():
        radius = float(run.model["descriptors"]["curvature_radius_m"])
    check_descriptors(run, descriptors.settings(radius))
    return describe_scans(
        paths, labels=labels, curvature_radius=radius, device=device, progress=progress
    )


def _check_sexes(model: Model, cohort: Cohort, source: PathLike) -> None:
    """Refuse a column whose codes are swapped. One person's shape proves nothing."""
    stated = cohort[np.isfinite(cohort.stated[:, 0])]
    if len(stated) >= FEWEST_SEXES and model.scaling.heeded[0]:
        blank = stated.without(np.array(DEMOGRAPHICS) == "sex")
        guessed = (
            model.scaling.apply(blank)[0][:, SEX] / model.scaling.gain[SEX]
            + model.scaling.mean[SEX]
        )
        odd = np.abs(guessed - stated.stated[:, 0]) > 0.5
        if odd.mean() > SWAPPED and np.ptp(stated.stated[odd, 0]):
            raise FastbodyError(
                f"{source}: {odd.sum():,} of {len(odd):,} scans look like the other sex. Are the "
                "codes swapped? Without a sex column, each is estimated from its scan."
            )


def _remarks(model: Model, cohort: Cohort, seen: np.ndarray) -> list[list[str]]:
    remarks, groups = [], model.scaling.groups
    blanks = cohort.unknown & model.scaling.demographics
    for blank, group, trained in zip(blanks, cohort.ethnicity, seen, strict=True):
        own = [f"no {', '.join(np.array(DEMOGRAPHICS)[blank])} given"] if blank.any() else []
        own += [f"the training had no ethnicity {group!r}"] * bool(
            groups and group and group not in groups
        )
        remarks.append(own + ["the model was trained on this scan"] * bool(trained))
    return remarks


def _notes(
    run: Run,
    model: Model,
    cohort: Cohort,
    objections: list[list[str]],
    seen: np.ndarray,
    validation: dict[str, dict[str, float]],
) -> list[str]:
    labels, bodies = run.model.get("labels"), run.model.get("bodies")
    notes = [f"The model learned {labels} labels of {bodies} bodies. {NO_DEVICE}"]
    if bodies == "synthetic" and not (model.recipe.guided or cohort.synthetic):
        notes.append(
            "The paper's network errs by kilograms more on scans than on the synthetic bodies that "
            "it learned, and its intervals do not show that. Use --arch default, or fine-tune it."
        )
    if flagged := sum(map(bool, objections)):
        notes.append(f"Flagged as far outside the training data: {flagged:,}. `notes` says why.")
    if blank := int((cohort.unknown & model.scaling.demographics).any(1).sum()):
        notes.append(f"With blank demographics: {blank:,}. Giving them narrows the intervals.")
    if seen.any() and cohort.labelled.any():
        notes.append(f"Left out of the validation, as the model trained on them: {seen.sum():,}.")
    if totals := [name for name in TOTALS if name in validation]:
        notes.append(f"Against the {'simulated' if cohort.simulated else 'measured'} labels:")
    for name in totals:
        own = validation[name]
        inside = f", {own['coverage']:.0%} inside the interval" * bool(np.isfinite(own["coverage"]))
        notes.append(
            f"  {title(name)}: RMSE {mass(name, own['rmse'])}, bias "
            f"{mass(name, own['bias'], sign='+')}{inside}, n = {own['n']:,}"
        )
    return notes
