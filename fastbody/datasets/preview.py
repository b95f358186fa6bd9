"""A picture of a dataset: some of its images, and its extreme bodies with their curves."""

import logging
import os

import numpy as np
from PIL import Image

from fastbody.bodies.batch import make_bodies
from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.sources import ModelSource
from fastbody.datasets.models import model_of
from fastbody.datasets.reader import Dataset, open_dataset
from fastbody.devices import Device
from fastbody.measure.names import DIMENSIONS
from fastbody.render.overlay import draw_dimensions
from fastbody.render.sheets import caption, grid

COLUMNS, ROWS = 12, 2
TILE = 200  # pixels

_log = logging.getLogger("fastbody")


def preview_dataset(
    path: str | os.PathLike[str], *, body_model: ModelSource = None, device: Device = "auto"
) -> Image.Image:
    """Return a contact sheet, above the slimmest, heaviest, shortest and tallest subjects.

    Those need the dataset's `body_model`, unless it is the built-in one.
    """
    dataset = open_dataset(path)
    model = model_of(dataset, body_model, device)
    panels = [_contact_sheet(dataset)]
    if model is None:
        _log.warning("%s was made with another body model, so its curves need --body-model.", path)
        return panels[0]

    labels = dict(zip(DIMENSIONS, dataset.read("dimensions").T, strict=True))
    build = labels["waist_circumference"] / labels["height"]
    titles: dict[int, list[str]] = {}
    for title, score in (
        ("slimmest", -build),
        ("heaviest", build),
        ("shortest", -labels["height"]),
        ("tallest", labels["height"]),
    ):
        titles.setdefault(int(np.nanargmax(score)), []).append(title)
    figures = []
    for mesh, words in titles.items():
        betas, sex, subject = (dataset.read(name, mesh) for name in ("betas", "sex", "subject"))
        figure = draw_dimensions(make_bodies(betas[None], sex, model=model))
        figures.append(caption(figure, f"subject {subject}, {SEXES[sex]}: {', '.join(words)}", 20))
    return grid([*panels, grid(figures, 2)], 1)


def _contact_sheet(dataset: Dataset) -> Image.Image:
    """Images of meshes from all over the dataset, through every view in turn."""
    meshes, views, *_ = dataset["image"].shape
    count = min(COLUMNS * ROWS, meshes * views)
    meshes_shown = np.sort(np.resize(np.random.default_rng(0).permutation(meshes), count))
    tiles = []
    for tile in range(count):
        mesh, view = meshes_shown[tile], tile % views
        image = Image.fromarray(dataset.read("image", (mesh, view)))
        text = f"mesh {mesh}, {dataset.read('distance', (mesh, view)):.1f} m"
        if "azimuth" in dataset:
            text += f", {dataset.read('azimuth', (mesh, view)):z.0f}\N{DEGREE SIGN}"
        tiles.append(caption(image.resize((TILE, TILE)), text, 13))
    return grid(tiles, COLUMNS)
