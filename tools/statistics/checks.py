"""Sets fitted and drawn bodies against the surveys. The docs and the tests share these figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import fastbody
from fastbody.bodies.batch import Bodies
from fastbody.bodies.measured import fit_bodies, survey_bodies
from fastbody.bodies.model import BodyModel
from fastbody.bodies.population import draw_people
from fastbody.bodies.statistics import REGIONS, TISSUES
from fastbody.measure.sites import NAMES

SEVEN = ("height", "weight", "chest", "waist_navel", "hip", "thigh", "crotch_height")
MAIN = {"ansur2": SEVEN, "nhanes": ("height", "weight", "waist", "hip", "arm_circumference")}


def measured(bodies: Bodies) -> pd.DataFrame:
    """What a surveyor reads off the meshes."""
    columns = {"sex": bodies.sex, **survey_bodies(bodies)}
    return pd.DataFrame({name: values.cpu().numpy() for name, values in columns.items()})


def fit_errors(
    people: pd.DataFrame, given: Sequence[str], survey: str, model: BodyModel
) -> pd.DataFrame:
    """The body's measure less the person's, for all that the survey has, after a fit to `given`."""
    fit = fit_bodies(people.sex, {n: people[n] for n in given}, population=survey, model=model)
    sites = [name for name in NAMES if name in people]
    return measured(fit.bodies)[sites] - people[sites].to_numpy()


def regression_errors(
    known: pd.DataFrame, people: pd.DataFrame, given: Sequence[str]
) -> pd.DataFrame:
    """The same for a least-squares line a sex, which needs no body."""
    sites, errors = [name for name in NAMES if name in people], []
    for sex, own in people.groupby("sex"):
        same = known[known.sex == sex]
        inputs, asked = (np.c_[np.ones(len(t)), t[list(given)]] for t in (same, own))
        errors.append(asked @ np.linalg.lstsq(inputs, same[sites])[0] - own[sites])
    return pd.concat(errors)


def drawn(survey: str, count: int, model: BodyModel, seed: int = 0) -> pd.DataFrame:
    """Subjects as their meshes measure, with their stored age, weight and masses."""
    table = measured(fastbody.sample_bodies(count, seed=seed, population=survey, model=model))
    people = draw_people(model, range(count), seed, survey)
    stored = {name if name not in NAMES else f"stored_{name}": v for name, v in people.items()}
    return table.assign(**stored)


def with_totals(table: pd.DataFrame) -> pd.DataFrame:
    totals = {t: sum(table[f"{t}_{r}"] for r in REGIONS) for t in TISSUES if f"{t}_head" in table}
    return table.assign(bmi=table.weight / table.height**2, **totals)


def gaps(ours: pd.DataFrame, theirs: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """By sex and measure: the mean's and the SD's relative gap, and the worst correlation's."""
    rows = {}
    for sex in (0, 1):
        own, real = (table.loc[table.sex == sex, list(names)] for table in (ours, theirs))
        rows[sex] = pd.DataFrame(
            {
                "mean": own.mean() / real.mean() - 1,
                "sd": own.std() / real.std() - 1,
                "correlation": (own.corr() - real.corr()).abs().max(),
            }
        )
    return pd.concat(rows)


def at_equal_size(survey: pd.DataFrame, name: str) -> pd.DataFrame:
    """Scale a measure that only some people have, from their height and weight to everyone's.

    NHANES took hips in one cycle, whose women are 3 kg lighter than all.
    """
    scaled = []
    for _, own in survey.groupby("sex"):
        design, known = np.c_[np.ones(len(own)), own.height, own.weight], own[name].notna()
        expected = design @ np.linalg.lstsq(design[known], own[name][known])[0]
        scaled.append(own[name] * expected.mean() / expected[known].mean())
    return survey.assign(**{name: pd.concat(scaled)})


def unexplained(table: pd.DataFrame, inputs: Sequence[str], name: str) -> float:
    """The RMS that a least-squares line a sex leaves of one measure."""
    squares = count = 0
    for _, own in table.dropna(subset=[*inputs, name]).groupby("sex"):
        squares += np.linalg.lstsq(np.c_[np.ones(len(own)), own[list(inputs)]], own[name])[1][0]
        count += len(own)
    return float(np.sqrt(squares / count))
