"""Writes fastbody/bodies/surveys/{nhanes,ansur2}.json. Run `python -m tools.statistics FOLDER`."""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fastbody
from fastbody.bodies.fit import Fitter, Goals
from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.statistics import SURVEYS, Statistics, site_table
from tools.statistics.fitting import fit_ansur2, fit_nhanes
from tools.statistics.surveys import read_ansur2, read_nhanes

OUT = Path(__file__).parents[2] / "fastbody" / "bodies" / "surveys"
CREDITS = {
    "nhanes": "NHANES 2011-2018, National Center for Health Statistics, CDC; and ANSUR II",
    "ansur2": "ANSUR II, 2012 Anthropometric Survey of U.S. Army Personnel",
}
DRAWS, BODIES, BATCH = 100_000, 2000, 125
UNSURVEYED_SCATTER = 0.015  # of a measure that is known from meshes only, as a share of it


def draw(statistics: Statistics, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    shares = rng.random((count, 4)), rng.random((count, statistics.residual_count))
    return site_table(statistics.draw(*shares))


def with_moments(statistics: Statistics, sex: int, fitter: Fitter, betas: int) -> Statistics:
    """Add the moments of all sites. Those that the survey lacks are learnt from fitted bodies."""
    rng = np.random.default_rng(1)
    people, measured = draw(statistics, DRAWS), []
    for batch in np.split(people[:BODIES], BODIES // BATCH):
        goals = Goals.firm(np.full(BATCH, sex), batch)
        fitted = fitter.solve(goals, rng.standard_normal((BATCH, betas)))
        measured.append(fitter.measure(torch.from_numpy(goals.sex).int(), fitted).numpy())
    logs, lacking = np.log(people), np.isnan(people[0])
    design, found = (
        np.c_[np.ones(DRAWS), logs[:, ~lacking]],
        np.log(np.vstack(measured))[:, lacking],
    )
    slopes = np.linalg.lstsq(design[:BODIES], found)[0]
    left = rng.choice(found - design[:BODIES] @ slopes, DRAWS)
    logs[:, lacking] = design @ slopes + left + rng.normal(0, UNSURVEYED_SCATTER, left.shape)
    return replace(statistics, log_mean=logs.mean(0), log_covariance=np.cov(logs.T))


def fit_all(folder: Path) -> dict[str, str]:
    """Each survey's JSON."""
    nhanes, ansur = (
        [own for _, own in table[~table.held_out].groupby("sex")]
        for table in (read_nhanes(folder), read_ansur2(folder))
    )
    fitted = {
        "nhanes": list(map(fit_nhanes, nhanes, ansur)),
        "ansur2": list(map(fit_ansur2, ansur)),
    }
    averages = np.exp(
        [[np.log(draw(own, DRAWS)).mean(0) for own in fitted[s]] for s in SURVEYS[::-1]]
    )
    model = fastbody.load_body_model("cpu")
    fitter = Fitter(model, averages)

    def rounded(array: np.ndarray) -> Any:
        return np.vectorize(lambda value: float(f"{value:.6g}"))(array).tolist()

    texts = {}
    for survey, sexes in fitted.items():
        content = {"source": CREDITS[survey]} | {
            SEXES[sex]: asdict(with_moments(own, sex, fitter, model.beta_count))
            for sex, own in enumerate(sexes)
        }
        texts[survey] = json.dumps(content, default=rounded, separators=(",", ":")) + "\n"
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.statistics", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds nhanes_dxa.csv and ansur2_{sex}.csv")
    for survey, text in fit_all(parser.parse_args().folder).items():
        (OUT / f"{survey}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
