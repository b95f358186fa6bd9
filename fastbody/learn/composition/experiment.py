"""The paper's experiments: its baselines, its metrics and its two ablations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import torch

from fastbody.datasets.stores import PathLike
from fastbody.devices import Device
from fastbody.learn.composition import plots, reports
from fastbody.learn.composition.baselines import (
    BASELINES,
    CIRCUMFERENCE_NETWORK,
    cross_validate_baseline,
)
from fastbody.learn.composition.fitting import Trainer, held_out
from fastbody.learn.composition.names import DESCRIPTORS, Selection
from fastbody.learn.composition.recipes import RECIPES
from fastbody.learn.composition.reports import DEMOGRAPHICS_ONLY
from fastbody.learn.composition.study import NO_SCAN, Study, without_scans
from fastbody.learn.loop import Progress, stage
from fastbody.learn.metrics import Scores
from fastbody.learn.report import Report
from fastbody.learn.runs import Run, RunWriter, writing_run
from fastbody.learn.tensors import load_tensors, save_tensors
from fastbody.scans.names import PARTS

TASK = "composition experiment"
WORDS = {"area": "surface area", "section_area": "section area"}

Tables = dict[str, dict[str, np.ndarray]]  # held-out predictions, by table and then by row


def experiment_composition(
    data: PathLike,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    arch: str = "default",
    epochs: int | None = None,
    folds: int = 5,
    init: PathLike | Run | None = None,
    subjects: int | None = None,
    seed: int = 0,
    device: Device = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Compare models and inputs on one set of folds, and write a report to the folder `out`.

    The arguments are those of `train_composition`. `arch` is the network whose inputs are ablated.
    `init` adds a fine-tuned model to the comparison; every other starts afresh.
    """
    study = Study.checked(
        data,
        labels=labels,
        arch=arch,
        epochs=epochs,
        folds=folds,
        init=init,
        subjects=subjects,
        seed=seed,
        device=device,
    )
    fresh = replace(study.trainer, init=None)
    plan: dict[str, dict[str, str | Trainer]] = {
        "models": {name: name for name in (DEMOGRAPHICS_ONLY, *BASELINES)} | _networks(study),
        "inputs": {k: replace(fresh, selection=v) for k, v in _inputs(fresh.selection).items()},
        "descriptors": {k: replace(fresh, selection=v) for k, v in _descriptors().items()},
    }
    jobs = {_key(job): job for rows in plan.values() for job in rows.values()}
    with writing_run(out, TASK, study.settings, overwrite=overwrite) as writer:
        done = {
            key: _predict(study, job, writer, f"job-{index}", stage(progress, index, len(jobs)))
            for index, (key, job) in enumerate(jobs.items())
        }
        tables = {t: {k: done[_key(job)] for k, job in rows.items()} for t, rows in plan.items()}
        scores = {t: {k: study.scores(v) for k, v in rows.items()} for t, rows in tables.items()}
        *_, own = tables["models"]
        metrics = {t: {k: _known(v) for k, v in rows.items()} for t, rows in scores.items()}
        return writer.finish(
            metrics={"summary": _summary(study, scores["models"])} | study.origin() | metrics,
            report=_report(study, tables, scores),
            predictions=study.table(tables["models"][own]),
        )


def _networks(study: Study) -> dict[str, str | Trainer]:
    """Both architectures. The one that was asked for comes last."""
    own = study.trainer
    epochs = None if own.epochs == own.recipe.epochs else own.epochs  # if given, they are for both
    networks: dict[str, str | Trainer] = {
        other.title: Trainer(other, other.selection, epochs or other.epochs, own.seed, own.device)
        for other in RECIPES.values()
        if other != own.recipe
    }
    networks[own.recipe.title] = replace(own, init=None)
    return networks | ({f"{own.recipe.title}, fine-tuned": own} if own.init else {})


def _inputs(everything: Selection) -> dict[str, Selection]:
    """The rows of the paper's Table 4."""
    shapes = partial(Selection, everything.descriptors, demographics=False)
    parts = {"Trunk": PARTS[:1], "Arms": PARTS[1:3], "Legs": PARTS[3:]}
    return {name: shapes(own) for name, own in parts.items()} | {
        "Demographics": NO_SCAN,
        "Trunk, arms and legs": shapes(PARTS),
        "Everything": everything,
    }


def _descriptors() -> dict[str, Selection]:
    """The rows of the paper's Table 5, with every pair, and with curvature."""
    sets = [*combinations(DESCRIPTORS, 1), *combinations(DESCRIPTORS, 2)]
    sets += [("circumference", "area", "volume"), DESCRIPTORS[:4], DESCRIPTORS]
    return {
        ", ".join(WORDS.get(name, name) for name in own).capitalize(): Selection(
            own, demographics=False
        )
        for own in sets
    }


def _key(job: str | Trainer) -> object:
    """Equal for rows of different tables that are the same work."""
    return job if isinstance(job, str) else (job.recipe, job.selection, job.init is None)


def _predict(
    study: Study, job: str | Trainer, writer: RunWriter, name: str, progress: Progress | None
) -> np.ndarray:
    """A row's held-out predictions, which an interrupted experiment may have left."""
    cohort, folds, saved = study.cohort, study.folds, writer.checkpoint(f"{name}-result")
    if saved.exists():
        predicted = load_tensors(saved, "Delete it to repeat that row.")["predicted"].numpy()
    else:
        if isinstance(job, Trainer):
            models, _ = job.cross_validate(cohort, folds, writer.checkpoint(name), progress)
            predicted = held_out(models, cohort, folds, job.device)
        elif job == DEMOGRAPHICS_ONLY:
            predicted = without_scans(cohort, folds, study.trainer.device)
        else:
            predicted = cross_validate_baseline(job, cohort, folds, study.trainer.seed)
        save_tensors(saved, {"predicted": torch.from_numpy(predicted)})
        writer.checkpoint(name).unlink(missing_ok=True)
    if progress:
        progress(1, 1)
    return predicted


def _known(scores: Scores) -> Scores:
    return {name: own for name, own in scores.items() if own["n"]}


def _summary(study: Study, models: dict[str, Scores]) -> str:
    width = max(map(len, models))

    def line(name: str, cell: Callable[[str], str]) -> str:
        return f"{name:{width}}" + "".join(f"{cell(target):>13}" for target in study.totals)

    def errors(scores: Scores, target: str) -> str:
        return reports.mass(target, scores[target]["rmse"])

    lines = [line(name, partial(errors, scores)) for name, scores in models.items()]
    return "\n".join([line("Held-out RMSE", reports.title), *lines, reports.provenance(study)])


def _table(report: Report, study: Study, heading: str, rows: dict[str, Scores]) -> None:
    cells = [
        [name, *(reports.over_folds(target, scores[target]) for target in study.totals)]
        for name, scores in rows.items()
    ]
    report.table([heading, *map(reports.title, study.totals)], cells)


def _report(study: Study, tables: Tables, scores: dict[str, dict[str, Scores]]) -> str:
    report = reports.begin("Body composition: experiment", study)
    models, first = scores["models"], study.totals[0]
    *_, own = models
    report.heading("Models (the paper's Table 2)")
    report.text(
        "RMSE, as the mean and the SD over the folds, which are the same in every row. The five "
        "classic baselines get every descriptor and demographic. A baseline's settings are chosen "
        "by an inner cross-validation of its training subjects; the networks' are fixed."
    )
    _table(report, study, "Model", models)
    errors = {
        reports.title(target): np.array(
            [[s[target]["fold_rmse_mean"], s[target]["fold_rmse_sd"]] for s in models.values()]
        )
        for target in study.totals
    }
    report.figure(plots.bars(list(models), errors), "The same figures. A very long bar is cut off.")
    pairs = {name: reports.pair(study, own, first) for name, own in tables["models"].items()}
    pairs = {name: pair for name, pair in pairs.items() if models[name][first]["n"]}
    if pairs:
        report.figure(plots.scatters(pairs), f"{reports.title(first)}, as each model predicts it.")

    report.heading(f"{own} (Table 3)")
    reports.accuracy(report, study, models[own], models[DEMOGRAPHICS_ONLY])
    for name in (own, CIRCUMFERENCE_NETWORK):
        reports.agreement(report, study, tables["models"][name], name)

    network = study.trainer.recipe.title
    report.heading("Which inputs matter (Table 4)")
    report.text(f"{network}, trained afresh on each row's inputs. RMSE over the folds.")
    _table(report, study, "Inputs", scores["inputs"])
    report.heading("Which descriptors matter (Table 5)")
    report.text("The same, on these descriptors of all five parts, and no demographics.")
    _table(report, study, "Descriptors", scores["descriptors"])
    return reports.end(report, study)
