"""`fastbody train dimensions`."""

import time
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch

from fastbody.bodies.sources import ModelSource
from fastbody.datasets.models import model_of
from fastbody.datasets.stores import PathLike
from fastbody.devices import Device, describe_device, resolve_device
from fastbody.errors import UsageError
from fastbody.learn import intervals, loop
from fastbody.learn.dimensions import baselines
from fastbody.learn.dimensions.feeding import endless_batches
from fastbody.learn.dimensions.fitting import (
    TARGETS,
    apply,
    fingerprint,
    fit_network,
    fold_plan,
    prediction_table,
    require_subjects,
)
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.dimensions.likeness import Likeness
from fastbody.learn.dimensions.networks import architecture
from fastbody.learn.dimensions.reports import training_report
from fastbody.learn.dimensions.spreads import Spreads
from fastbody.learn.folds import set_aside, subject_folds
from fastbody.learn.metrics import mean_score
from fastbody.learn.runs import Run, open_run, writing_run
from fastbody.learn.tensors import Tensors, under_prefix, with_prefix
from fastbody.randomness import check_seed

CALIBRATION = 0.1  # of the subjects outside the held-out fold
USELESS = "It is no better than guessing: train it for longer, or on more subjects."


def train_dimensions(
    dataset: PathLike,
    out: PathLike,
    *,
    arch: str = "default",
    epochs: int | None = None,
    folds: int = 1,
    init: PathLike | Run | None = None,
    sex: str | None = None,
    pose: int | None = None,
    distance: str | float | None = None,
    together: bool = False,
    stream: bool = False,
    body_model: ModelSource = None,
    memory: float | None = None,
    seed: int = 0,
    device: Device = "auto",
    overwrite: bool = False,
    progress: loop.Progress | None = None,
) -> Run:
    """Train a network to tell the eight dimensions from an image. An interrupted call resumes.

    Args:
        dataset: one that `synthesize` made.
        out: the run's folder.
        arch: "default", or "paper" for the paper's network and recipe.
        epochs: 20 by default.
        folds: 1 holds out a fifth of the subjects. More cross-validate, and keep the first network.
        init: a run to start from. Subjects that it learned from are not used to test.
        sex, pose, distance, together: which images to use; see `ImageDataset`.
        stream: learn from as many new subjects each epoch, made on the device in the dataset's way.
        body_model: the dataset's, if it is not the built-in one; a stream needs it.
        memory: gigabytes of images to keep on the device. More than that is read each epoch.
        seed: of the folds, the weights and the order.
        device: "auto", "cpu", "cuda" or "cuda:N".
        overwrite: replace a run that is already there.
        progress: called with the work done, and its total.
    """
    started, kind, (parts, held_out) = time.perf_counter(), architecture(arch), fold_plan(folds)
    epochs = kind.EPOCHS if epochs is None else epochs
    loop.check_epochs(epochs)
    check_seed(seed)
    target = resolve_device(device)
    images = ImageDataset(dataset, sex=sex, pose=pose, distance=distance, together=together)
    require_subjects(images, parts)
    model, marks = model_of(images.source, body_model, target), fingerprint(images.source)
    start, pupils = _start(init, arch, images)
    seen = pupils.get(marks["subjects"], torch.empty(0, dtype=torch.int64)).numpy()
    settings = {"dataset": marks, "arch": arch, "epochs": epochs, "folds": folds, "seed": seed}
    settings |= asdict(images.selection) | {"stream": stream}
    settings["init"] = None if init is None else open_run(init).identity()
    fold_of = subject_folds(images.source.people(), parts, seed)[images.subject]
    splits = [_split(images, fold_of == fold, seen, seed) for fold in held_out]
    weights = baselines.subject_weights(images.source, model)

    tables, guesses, histories, kept = [], [], [], dict[str, Any]()
    with writing_run(out, "dimensions", settings, overwrite=overwrite) as writer:
        for fold, (learning, calibration, test) in enumerate(splits):
            if stream:
                batches = endless_batches(learning, model, kind.BATCH, seed)
            else:
                batches = learning.batches(kind.BATCH, seed=seed, device=target, memory=memory)
            network, history = fit_network(
                arch,
                learning,
                batches,
                epochs=epochs,
                seed=seed,
                device=target,
                checkpoint=writer.checkpoint(f"fold-{fold}"),
                progress=loop.stage(progress, fold, len(splits)),
                start=start,
            )
            del batches  # and their images
            predicted = apply(network, test, target)
            known, unknown = (
                Spreads.calibrated(calibration.dimensions, own, calibration.subject)
                for own in apply(network, calibration, target).swapaxes(0, 1)
            )
            kinds = {"predicted": predicted[:, 0]} | known.bounds(predicted[:, 0])
            tables.append(prediction_table(test, fold, kinds))
            guesses.append(baselines.beside_baselines(predicted, learning, test, weights))
            histories.append(history)
            if not kept:
                with loop.seeded(seed, target):
                    likeness = Likeness.learn(learning, calibration, target)
                kept = with_prefix("network", network.state_dict())
                kept |= with_prefix("likeness", likeness.tensors)
                kept["spreads"] = torch.from_numpy(np.array([known, unknown]))
                if not stream:
                    pupils[marks["subjects"]] = torch.from_numpy(np.union1d(seen, learning.subject))
                kept |= with_prefix("subjects", pupils)
                blind = intervals.coverage(test.dimensions, **unknown.bounds(predicted[:, 1]))

        table = pd.concat(tables, ignore_index=True)
        metrics = _metrics(table, np.concatenate(guesses), histories)
        metrics |= {
            "coverage_distance_unknown": blind.mean(),
            "subjects": {
                name: len(np.unique(part.subject))
                for name, part in zip(("learning", "calibration", "test"), splits[0], strict=True)
            },
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "device": describe_device(target),
            "seconds": time.perf_counter() - started,
        }
        metrics["summary"] = _summary(metrics, table.subject.nunique())
        facts = {
            "scene": images.scene.settings(),
            "useless": _is_useless(metrics),
            "population": images.population,
            "distances": [images.distance.min(), images.distance.max()],
        }
        return writer.finish(
            metrics=metrics,
            report=training_report(images, settings, metrics, table),
            predictions=table.sort_values(["mesh", "view"]),
            weights=kept,
            model=facts,
        )


def _start(
    init: PathLike | Run | None, arch: str, images: ImageDataset
) -> tuple[Tensors | None, Tensors]:
    """The weights of the run `init`, and the subjects of each dataset that went into them."""
    fresh = architecture(arch)(images.channels, images.scene.size).state_dict()
    if init is None:
        return None, {}
    run = open_run(init)
    if (run.task, run.settings.get("arch")) != ("dimensions", arch):
        raise UsageError(f"{run.path} holds no {arch} network for dimensions to start from")
    weights = run.weights()
    start = under_prefix("network", weights)
    if start.keys() != fresh.keys() or any(start[k].shape != own.shape for k, own in fresh.items()):
        raise UsageError(f"{run.path} takes images of another size, or another number together")
    return start, under_prefix("subjects", weights)


def _split(
    images: ImageDataset, held_out: np.ndarray, seen: np.ndarray, seed: int
) -> tuple[ImageDataset, ImageDataset, ImageDataset]:
    """The images to learn from, to calibrate on and to test on. The `seen` subjects only teach."""
    new = ~np.isin(images.subject, seen)
    test, spare = held_out & new, ~held_out & new
    others, unseen = (len(np.unique(images.subject[rows])) for rows in (~test, spare))
    wanted = max(round(CALIBRATION * others), intervals.FEWEST_SUBJECTS)
    if not test.any() or unseen < intervals.FEWEST_SUBJECTS or others <= wanted:
        cause = "that --init has not learned from" if len(seen) else "for these folds"
        raise UsageError(f"{images.source.path} has too few subjects {cause}")
    calibration = spare.copy()
    if wanted < unseen:
        calibration[spare] = set_aside(images.subject[spare], wanted / unseen, seed)
    return images.subset(~test & ~calibration), images.subset(calibration), images.subset(test)


def _metrics(
    table: pd.DataFrame, guesses: np.ndarray, histories: list[loop.History]
) -> dict[str, Any]:
    true, low, high = (
        table[[f"{target}_{kind}" for target in TARGETS]].to_numpy()
        for kind in ("true", "low", "high")
    )
    scores = baselines.score_guesses(true, guesses)
    covered = intervals.coverage(true, low, high)
    seconds = sum(history.seconds for history in histories)
    return scores | {
        "mean_mae_mm": {
            name: 1000 * mean_score(scores[name], "mae") for name in baselines.GUESSES[:3]
        },
        "mean_rpe": mean_score(scores["scores"], "rpe"),
        "coverage": {"all": covered.mean(), **dict(zip(TARGETS, covered, strict=True))},
        "losses": [history.losses for history in histories],
        "training_seconds": seconds,
        "waiting_share": sum(history.waiting_seconds for history in histories) / seconds,
    }


def _is_useless(metrics: dict[str, Any]) -> bool:
    return metrics["mean_mae_mm"]["scores"] > metrics["mean_mae_mm"]["mean_guess"]


def _summary(metrics: dict[str, Any], subjects: int) -> str:
    known, unknown, mean = metrics["mean_mae_mm"].values()
    blind = f"{unknown:.1f} mm with the distance unknown; " * (abs(unknown - known) > 0.05)
    return (
        f"Mean error on {subjects:,} held-out subjects: {known:.1f} mm; {blind}"
        f"{mean:.1f} mm by guessing the mean. The 90% intervals cover "
        f"{metrics['coverage']['all']:.1%}. Trained in {metrics['training_seconds']:,.0f} s on "
        f"{metrics['device']}." + f" {USELESS}" * _is_useless(metrics)
    )
