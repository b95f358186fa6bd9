"""`fastbody experiment dimensions`: the paper's nine conditions, and a control."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from fastbody.bodies.sources import ModelSource
from fastbody.datasets.models import model_of
from fastbody.datasets.reader import open_dataset
from fastbody.datasets.stores import PathLike
from fastbody.devices import Device, resolve_device
from fastbody.errors import UsageError
from fastbody.learn import loop
from fastbody.learn.dimensions import baselines
from fastbody.learn.dimensions.fitting import (
    apply,
    fingerprint,
    fit_network,
    fold_plan,
    prediction_table,
    require_subjects,
)
from fastbody.learn.dimensions.images import DENSE, SPARSE, ImageDataset
from fastbody.learn.dimensions.networks import architecture
from fastbody.learn.dimensions.reports import LEAKY, experiment_report
from fastbody.learn.folds import set_aside, subject_folds
from fastbody.learn.metrics import mean_score
from fastbody.learn.runs import Run, writing_run
from fastbody.learn.tensors import load_tensors, save_tensors
from fastbody.randomness import check_seed

CONTROL = "unisex"  # half of the subjects, so that it has as many as one sex
CONDITIONS: dict[str, dict[str, Any]] = {
    "4m": {"distance": 4},
    "5m": {"distance": 5},
    "6m": {"distance": 6},
    "sparse": {"distance": SPARSE},
    "dense": {"distance": DENSE},
    "women": {"distance": 5, "sex": "female"},
    "men": {"distance": 5, "sex": "male"},
    "pose0": {"distance": 5, "pose": 0},
    "pose1": {"distance": 5, "pose": 1},
    CONTROL: {"distance": 5},
}


def experiment_dimensions(
    dataset: PathLike,
    out: PathLike,
    *,
    arch: str = "default",
    epochs: int | None = None,
    folds: int = 1,
    split: str = "subject",
    only: str | Sequence[str] | None = None,
    body_model: ModelSource = None,
    memory: float | None = None,
    seed: int = 0,
    device: Device = "auto",
    overwrite: bool = False,
    progress: loop.Progress | None = None,
) -> Run:
    """Train a network for each condition, and report them beside the paper's figures.

    A condition that `out` already holds is not run again. Other arguments are `train_dimensions`'s.

    Args:
        split: "image" shuffles images into folds, as the authors did, which leaks subjects.
        only: some names from `CONDITIONS`; all by default.
        body_model: the dataset's, to weigh bodies for the regression if it holds no weights.
    """
    kind, (parts, held_out) = architecture(arch), fold_plan(folds)
    epochs = kind.EPOCHS if epochs is None else epochs
    loop.check_epochs(epochs)
    check_seed(seed)
    if split not in ("subject", "image"):
        raise UsageError(f"split must be subject or image, not {split!r}")
    names = list(dict.fromkeys([only] if isinstance(only, str) else only or CONDITIONS))
    if unknown := set(names) - set(CONDITIONS):
        raise UsageError(f"unknown condition {min(unknown)!r}: choose {', '.join(CONDITIONS)}")
    target, source = resolve_device(device), open_dataset(dataset)
    subject_fold = subject_folds(source.people(), parts, seed)

    def condition(name: str) -> tuple[ImageDataset, np.ndarray]:
        """Its images, and the fold of each."""
        images = ImageDataset(source, **CONDITIONS[name])
        if name == CONTROL:
            images = images.subset(set_aside(images.subject, 0.5, seed))
        require_subjects(images, parts)
        if split == "image":
            fold_of = subject_folds(np.arange(len(images)), parts, seed)
        else:
            fold_of = subject_fold[images.subject]
        if not np.isin(held_out, fold_of).all():
            raise UsageError(f"{dataset} has too few subjects for {parts} folds of {name}")
        return images, fold_of

    sizes = {name: len(condition(name)[0]) for name in names}
    weights = baselines.subject_weights(source, model_of(source, body_model, target))
    settings = {"dataset": fingerprint(source), "arch": arch, "epochs": epochs, "folds": folds}
    settings |= {"split": split, "seed": seed}
    report, total, done = progress or (lambda *_: None), folds * sum(sizes.values()), 0
    with writing_run(out, "dimensions experiment", settings, overwrite=overwrite, keep=True) as run:
        for name in names:
            images, fold_of = condition(name)
            for fold in held_out:
                result, state = (run.checkpoint(f"{name}-{fold}{end}") for end in ("", "-state"))

                def advance(
                    step: int, steps: int, done: int = done, size: int = sizes[name]
                ) -> None:
                    report(done + size * step // steps, total)

                if not result.exists():
                    learning, test = images.subset(fold_of != fold), images.subset(fold_of == fold)
                    network, _ = fit_network(
                        arch,
                        learning,
                        learning.batches(kind.BATCH, seed=seed, device=target, memory=memory),
                        epochs=epochs,
                        seed=seed,
                        device=target,
                        checkpoint=state,
                        progress=advance,
                    )
                    save_tensors(result, {"metres": torch.from_numpy(apply(network, test, target))})
                state.unlink(missing_ok=True)
                advance(1, 1)
                done += sizes[name]

        results, tables = {}, []
        for name in CONDITIONS:
            files = [run.checkpoint(f"{name}-{fold}") for fold in held_out]
            if all(file.exists() for file in files):
                metres = [load_tensors(file, loop.RESTART)["metres"].numpy() for file in files]
                results[name], table = _result(*condition(name), metres, weights)
                tables.append(table.assign(condition=name))
        metrics: dict[str, Any] = {"conditions": results, "split": split}
        lines = [
            f"{n:<8}{r['mean_mae_mm']:6.1f} mm{r['mean_rpe']:6.2f}%" for n, r in results.items()
        ]
        metrics["summary"] = "\n".join([*[LEAKY] * (split == "image"), "Mean errors:", *lines])
        return run.finish(
            metrics=metrics,
            report=experiment_report(source, settings, results),
            predictions=pd.concat(tables, ignore_index=True),
        )


def _result(
    images: ImageDataset, fold_of: np.ndarray, metres: list[np.ndarray], weights: np.ndarray | None
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores and the held-out rows of a condition, from each fold's `metres`."""
    folds = range(len(metres))
    pairs = [(images.subset(fold_of != fold), images.subset(fold_of == fold)) for fold in folds]
    rows = np.concatenate([np.flatnonzero(fold_of == fold) for fold in folds])
    each = zip(metres, pairs, strict=True)
    guesses = np.concatenate(
        [baselines.beside_baselines(own, *pair, weights) for own, pair in each]
    )
    test, known = images.subset(rows), np.concatenate(metres)[:, 0]
    result: dict[str, Any] = baselines.score_guesses(test.dimensions, guesses)
    result["mean_mae_mm"] = 1000 * mean_score(result["scores"], "mae")
    result["mean_rpe"] = mean_score(result["scores"], "rpe")
    result["images"] = len(images)
    result["leaked_share"] = np.mean(
        np.concatenate([np.isin(held.subject, learning.subject) for learning, held in pairs])
    )
    return result, prediction_table(test, fold_of[rows], {"predicted": known})
