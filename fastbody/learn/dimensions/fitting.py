"""Trains one network on one split, and applies it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fastbody.datasets.reader import Dataset
from fastbody.errors import UsageError
from fastbody.learn import loop
from fastbody.learn.dimensions.feeding import Batches, in_order
from fastbody.learn.dimensions.images import ImageDataset
from fastbody.learn.dimensions.networks import Network, architecture
from fastbody.learn.tensors import Tensors
from fastbody.measure.names import DIMENSIONS

TARGETS = tuple(f"{name}_m" for name in DIMENSIONS)
PAPERS_FOLDS, MOST_FOLDS = 5, 100
FEWEST_SUBJECTS = 20


def fit_network(
    arch: str,
    images: ImageDataset,
    batches: Batches,
    *,
    epochs: int,
    seed: int,
    device: torch.device,
    checkpoint: Path,
    progress: loop.Progress | None,
    start: Tensors | None = None,
) -> tuple[Network, loop.History]:
    """Train on `batches`, which are like `images`, from random weights or from `start`."""
    with loop.seeded(seed, device):
        network = architecture(arch)(images.channels, images.scene.size)
        network.adapt(images)
        if start is not None:
            network.load_state_dict(start | dict(network.named_buffers(recurse=False)))
        network.to(device)
        history = loop.fit(
            network,
            network.optimizer(),
            batches.epoch,
            network.loss,
            epochs=epochs,
            steps=len(batches),
            schedule=network.schedule,
            checkpoint=checkpoint,
            progress=progress,
        )
    return network, history


@torch.no_grad()
def apply(network: Network, images: ImageDataset, device: torch.device) -> np.ndarray:
    """Return metres [items, 2, 8]: with the distance known, and with it unknown."""
    parts = []
    for image, distance, _ in in_order(images, device):
        parts.append(torch.stack([network(image, d) for d in (distance, distance * np.nan)], 1))
    return torch.cat(parts).cpu().numpy()


def fold_plan(folds: int) -> tuple[int, range]:
    """Into how many folds the data is split, and those that are held out in turn."""
    if not 1 <= folds <= MOST_FOLDS:
        raise UsageError(f"folds must be 1 to {MOST_FOLDS}, not {folds}")
    return (PAPERS_FOLDS if folds == 1 else folds), range(folds)


def require_subjects(images: ImageDataset, parts: int) -> None:
    fewest = max(FEWEST_SUBJECTS, parts)
    if (count := len(np.unique(images.subject))) < fewest:
        raise UsageError(
            f"{images.source.path} has {count} subjects of this kind ({images.selection}), "
            f"and training needs at least {fewest}"
        )


def fingerprint(dataset: Dataset) -> dict[str, Any]:
    """Digests of all that decides a dataset's content, and of what decides who its subjects are."""
    attributes = dataset.attributes
    who = "seed", "population", "body_model_hash", "statistics_hash", "table_hash"

    def digest(content: object) -> str:
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    return {"content": digest(attributes), "subjects": digest([attributes.get(k) for k in who])}


def prediction_table(
    test: ImageDataset, fold: int | np.ndarray, kinds: dict[str, np.ndarray]
) -> pd.DataFrame:
    """The rows of predictions.csv: each target's true value, then its `kinds` [items, 8]."""
    columns = {"subject": test.subject, "fold": fold, "mesh": test.mesh, "view": test.view}
    columns["distance_m"] = test.distance
    kinds = {"true": test.dimensions} | kinds
    for index, target in enumerate(TARGETS):
        columns |= {f"{target}_{kind}": values[:, index] for kind, values in kinds.items()}
    return pd.DataFrame(columns)
