"""Cross-validates a composition model, then fits it to everyone."""

import numpy as np
import torch

from fastbody.datasets.stores import PathLike
from fastbody.devices import Device
from fastbody.learn.composition import reports
from fastbody.learn.composition.envelope import Envelope
from fastbody.learn.composition.fitting import held_out
from fastbody.learn.composition.names import TARGETS
from fastbody.learn.composition.study import TASK, Study, without_scans
from fastbody.learn.composition.widths import calibrate_widths, held_out_coverage
from fastbody.learn.loop import Progress, stage
from fastbody.learn.runs import Run, writing_run
from fastbody.learn.tensors import with_prefix


def train_composition(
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
    """Learn lean, fat and bone mass, and write the run folder `out`. An interrupted call resumes.

    Args:
        data: a table of `describe_scans` (.zarr, .csv or .parquet), or a dataset with features.
        labels: a label table to join by scan name, in place of the labels in `data`.
        arch: "default", or "paper" for the paper's network and recipe.
        epochs: 40 for the default and 100 for the paper's, unless given.
        folds: of subjects. 1 holds out a fifth of them.
        init: a run on other people to start from, such as one on synthetic bodies.
        subjects: use only so many, drawn at random.
        seed: decides the folds, the first weights and the batches.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overwrite: whether a run that is already in `out` may be replaced.
        progress: called with the percentage done, and 100.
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
    cohort, trainer = study.cohort, study.trainer
    seen = [cohort.fingerprints(), *([study.init.weights()["seen"].numpy()] if study.init else [])]
    with writing_run(out, TASK, study.settings, overwrite=overwrite) as writer:
        models, losses = trainer.cross_validate(
            cohort, study.folds, writer.checkpoint("folds"), stage(progress, 0, 2)
        )
        [model], _ = trainer.fit([cohort], writer.checkpoint("everyone"), stage(progress, 1, 2))

        predicted = held_out(models, cohort, study.folds, trainer.device)
        widths = calibrate_widths(models, cohort, study.folds, trainer.device)
        scores = study.scores(predicted)
        plain = study.scores(without_scans(cohort, study.folds, trainer.device))
        covered = held_out_coverage(cohort, predicted, study.folds)
        halves = widths[0] * np.median(cohort.litres)
        for name, own in scores.items():
            index = TARGETS.index(name)
            own |= {"coverage": covered[index], "half_width": halves[index]}

        metrics = study.origin() | {"targets": scores, "demographics_only": plain}
        weights = model.tensors() | with_prefix("envelope", Envelope.fit(cohort).tensors())
        weights |= {"widths": torch.tensor(widths), "seen": torch.tensor(np.concatenate(seen))}
        about = {"targets": study.targets, "descriptors": cohort.descriptor_settings}
        return writer.finish(
            metrics={"summary": reports.summary(study, scores, plain)} | metrics,
            report=reports.training_report(study, predicted, scores, plain, losses),
            predictions=study.table(predicted),
            weights=weights,
            model=model.description() | about | {k: metrics[k] for k in ("labels", "bodies")},
        )
