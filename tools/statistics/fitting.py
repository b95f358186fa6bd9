"""Fits one sex's statistics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import norm

from fastbody.bodies.statistics import MASSES, SCORES, People, Regression, Statistics, terms
from tools.statistics.surveys import ANSUR_SITES, NHANES_SITES

BASICS = ("age", "height", "weight")
LIMBS = {"upper_arm_length": "upper_arm", "upper_leg_length": "upper_leg"}  # NHANES's, ANSUR's


def _people(table: pd.DataFrame, groups: list[str]) -> People:
    columns = {name: column.to_numpy() for name, column in table.items()}
    return columns | {"ethnicity": table.ethnicity.map(groups.index).to_numpy()}


def _groups(table: pd.DataFrame) -> list[str]:
    return sorted(table.ethnicity.unique())


def regress(
    table: pd.DataFrame, inputs: Sequence[str], outputs: Sequence[str], curved: bool
) -> Regression:
    groups = _groups(table)
    centres = {name: float(f"{table[name].median():.3g}") for name in inputs}
    design = terms(_people(table, groups), centres, len(groups), curved)
    logs = np.log(table[list(outputs)].to_numpy())
    means = np.linalg.lstsq(design, logs)[0]
    residuals = logs - design @ means
    linear = np.c_[np.ones(len(table)), design[:, len(groups) : len(groups) + len(inputs)]]
    spreads = np.linalg.lstsq(linear, np.log(np.abs(residuals) + 0.5 * residuals.std(0)))[0]
    spreads[0] += np.log((residuals / np.exp(linear @ spreads)).std(0))
    mixing = np.linalg.cholesky(np.corrcoef((residuals / np.exp(linear @ spreads)).T)).T
    return Regression(centres, list(outputs), curved, means, spreads, mixing)


def _core(table: pd.DataFrame, regressions: list[Regression]) -> Statistics:
    """A Gaussian copula of age, height and BMI for each ethnicity, over common quantiles."""
    groups, rng = _groups(table), np.random.default_rng(0)
    ages = table.age + rng.uniform(0, 0.999, len(table))
    core = pd.concat([ages, table.height, table.weight / table.height**2], axis=1)
    scores = norm.ppf((core.rank() - 0.5) / len(core))
    members = [scores[table.ethnicity == group] for group in groups]
    return Statistics(
        groups,
        np.array([len(own) / len(table) for own in members]),
        np.array([own.mean(0) for own in members]),
        np.array([np.linalg.cholesky(np.cov(own.T)).T for own in members]),
        core.quantile(norm.cdf(SCORES)).to_numpy().T,
        regressions,
        np.empty(0),
        np.empty(0),
    )


def fit_ansur2(ansur: pd.DataFrame) -> Statistics:
    others = [name for name in ANSUR_SITES if name not in BASICS]
    return _core(ansur, [regress(ansur, BASICS, others, curved=False)])


def fit_nhanes(nhanes: pd.DataFrame, ansur: pd.DataFrame) -> Statistics:
    """NHANES's own measures, then DXA's masses, then what only ANSUR II measured."""
    common = [name for name in NHANES_SITES if name != "hip"]
    whole = _with_hips(nhanes.dropna(subset=common), [*BASICS, *common])
    regressions = [
        regress(whole, BASICS, NHANES_SITES, curved=True),
        regress(whole, [*BASICS, *NHANES_SITES], [*MASSES, "scanned_share"], curved=True),
        _borrowed(whole, ansur),
    ]
    return _core(nhanes, regressions)


def _with_hips(nhanes: pd.DataFrame, inputs: list[str]) -> pd.DataFrame:
    """Hips were measured in one cycle only. Draw the others', given all else that is known."""
    people, groups = _people(nhanes, _groups(nhanes)), len(_groups(nhanes))
    centres = {name: nhanes[name].median() for name in inputs}
    design = np.c_[terms(people, centres, groups, curved=True), np.log(nhanes[list(MASSES)])]
    known = nhanes.hip.notna().to_numpy()
    slopes, squares, rank, _ = np.linalg.lstsq(design[known], np.log(people["hip"][known]))
    noise = np.random.default_rng(1).normal(0, np.sqrt(squares / (known.sum() - rank)), len(known))
    return nhanes.assign(hip=np.where(known, nhanes.hip, np.exp(design @ slopes + noise)))


def _borrowed(nhanes: pd.DataFrame, ansur: pd.DataFrame) -> Regression:
    """ANSUR II's other measures, given those of NHANES, for which its nearest ones stand in."""
    linked = ansur.assign(waist=ansur.waist_navel)
    rng = np.random.default_rng(2)

    def trend(table: pd.DataFrame, name: str, at: pd.DataFrame) -> np.ndarray:
        known, asked = (np.c_[np.ones(len(t)), np.log(t[list(BASICS)])] for t in (table, at))
        return asked @ np.linalg.lstsq(known, np.log(table[name]))[0]

    # A soldier's long bone becomes as long a tape in NHANES, blurred to that survey's scatter.
    for tape, bone in LIMBS.items():
        own = np.log(ansur[bone]) - trend(ansur, bone, ansur)
        scatter = np.std(np.log(nhanes[tape]) - trend(nhanes, tape, nhanes))
        blurred = own / own.std() * 0.8 + rng.normal(0, 0.6, len(own))
        linked[tape] = np.exp(trend(nhanes, tape, ansur) + scatter * blurred)
    inputs = [*BASICS, "waist", "hip", *LIMBS]
    outputs = [name for name in ANSUR_SITES if name not in (*inputs, "waist_navel")]
    regression = regress(linked, inputs, outputs, curved=False)
    theirs = _groups(ansur)
    rows = [theirs.index(group if group in theirs else "hispanic") for group in _groups(nhanes)]
    return replace(regression, means=np.r_[regression.means[rows], regression.means[len(theirs) :]])
