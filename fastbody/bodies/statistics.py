"""What a survey says of one sex: enough to draw its people, and to guess a person's other measures.

No matrix product mixes people here, so a person's numbers do not depend on the batch.
"""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch

from fastbody.bodies.skeleton import SEXES
from fastbody.measure.sites import HEIGHT, NAMES, WEIGHT

SURVEYS = ("nhanes", "ansur2")
TISSUES = ("lean", "fat", "bmc")
REGIONS = ("head", "trunk", "left_arm", "right_arm", "left_leg", "right_leg")
MASSES = tuple(f"{tissue}_{region}" for tissue in TISSUES for region in REGIONS)
SCORES = np.linspace(-3.25, 3.25, 53)  # the normal scores at which quantiles are kept
FARTHEST = 3.25  # standard deviations, of a drawn residual
ODDEST = 6.0  # standard deviations, of a given measure beside a person's others
BMI_RANGE = (12.0, 75.0)

People = dict[str, np.ndarray]  # columns in metres, kilograms and years; "ethnicity" is an index


def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    total = np.zeros((len(rows), matrix.shape[1]))
    for column, weights in zip(rows.T, matrix, strict=True):
        total += column[:, None] * weights
    return total


def normal_scores(shares: np.ndarray, limit: float) -> np.ndarray:
    """Turn uniform numbers into normal ones that are cut off at -limit and limit."""
    tail = torch.special.ndtr(torch.tensor(-limit, dtype=torch.float64))
    return torch.special.ndtri(tail + (1 - 2 * tail) * torch.from_numpy(shares)).numpy()


def terms(people: People, centres: Mapping[str, float], groups: int, curved: bool) -> np.ndarray:
    """[people, terms]: one for each ethnicity, the inputs' logarithms and maybe their products."""
    logs = [np.log(people[name] / centre) for name, centre in centres.items()]
    products = [a * b for a, b in combinations_with_replacement(logs, 2)] if curved else []
    return np.column_stack([np.eye(groups)[people["ethnicity"]], *logs, *products])


@dataclass(frozen=True)
class Regression:
    """The logarithms of some measures, given others, with the scatter that those leave."""

    centres: dict[str, float]  # of the inputs
    outputs: list[str]
    curved: bool
    means: np.ndarray  # [terms, outputs]
    spreads: np.ndarray  # [1 + inputs, outputs]: the logarithm of each residual's size
    mixing: np.ndarray  # [outputs, outputs]: turns independent scores into correlated ones

    def draw(self, people: People, groups: int, scores: np.ndarray) -> People:
        inputs = terms(people, self.centres, groups, self.curved)
        logs = inputs[:, groups : groups + len(self.centres)]
        sizes = np.exp(self.spreads[0] + _product(logs, self.spreads[1:]))
        drawn = np.exp(_product(inputs, self.means) + sizes * _product(scores, self.mixing))
        return dict(zip(self.outputs, drawn.T, strict=True))


@dataclass(frozen=True)
class Statistics:
    """`python -m tools.statistics` fits these."""

    ethnicities: list[str]
    shares: np.ndarray  # [groups]
    centres: np.ndarray  # [groups, 3], of the normal scores of age, height and BMI
    mixings: np.ndarray  # [groups, 3, 3]
    quantiles: np.ndarray  # [3, SCORES]
    regressions: list[Regression]  # the survey's own measures first; each uses those before it
    log_mean: np.ndarray  # [sites]
    log_covariance: np.ndarray  # [sites, sites]

    @property
    def residual_count(self) -> int:
        return sum(len(regression.outputs) for regression in self.regressions)

    @property
    def average(self) -> np.ndarray:
        """[sites]: the geometric mean of each measure that is drawn; NaN for the others."""
        drawn = {"height", "weight"}.union(*(step.outputs for step in self.regressions))
        return np.where([name in drawn for name in NAMES], np.exp(self.log_mean), np.nan)

    def draw(self, core: np.ndarray, residuals: np.ndarray) -> People:
        """Make people from uniform numbers, `core` [n, 4] and `residuals` [n, residual_count]."""
        group = np.searchsorted(self.shares.cumsum()[:-1], core[:, 0], side="right")
        free = normal_scores(core[:, 1:], 4.0)
        scores = self.centres[group] + sum(free[:, [k]] * self.mixings[group, k] for k in range(3))
        age, height, bmi = map(np.interp, scores.T, [SCORES] * 3, self.quantiles)
        people = {
            "ethnicity": group,
            "age": np.floor(age),
            "height": height,
            "weight": bmi * height**2,
        }
        left = normal_scores(residuals, FARTHEST)
        for regression in self.regressions:
            own, left = np.hsplit(left, [len(regression.outputs)])
            people |= regression.draw(people, len(self.ethnicities), own)
        if "scanned_share" in people:  # the masses are shares of what a DXA scanner weighs
            scale = people.pop("scanned_share") * people["weight"] / sum(people[m] for m in MASSES)
            people |= {name: people[name] * scale for name in MASSES}
        return people

    def complete(self, measures: np.ndarray) -> np.ndarray:
        """Fill the NaNs of `measures` [n, sites] with their most probable values.

        A value that is out of all proportion to those before it is moved to the edge of what is
        human, so that one slip cannot deform the whole body.
        """
        completed = np.empty_like(measures)
        patterns, which = np.unique(np.isnan(measures), axis=0, return_inverse=True)
        for number, blank in enumerate(patterns):
            rows, order = which == number, np.argsort(blank, kind="stable")
            factor = np.linalg.cholesky(self.log_covariance[np.ix_(order, order)])
            given, logs = np.log(measures[rows]), np.tile(self.log_mean, (rows.sum(), 1))
            for step, site in enumerate(order[: np.sum(~blank)]):
                wanted = given[:, site]
                if site == WEIGHT:
                    wanted = wanted.clip(*(np.log(BMI_RANGE)[:, None] + 2 * logs[:, HEIGHT]))
                score = ((wanted - logs[:, site]) / factor[step, step]).clip(-ODDEST, ODDEST)
                logs[:, order] += score[:, None] * factor[:, step]
            completed[rows] = np.exp(logs)
        return completed


def site_table(people: People) -> np.ndarray:
    """[people, sites], with NaN for the sites that they lack."""
    blank = np.full(len(people["height"]), np.nan)
    return np.column_stack([people.get(name, blank) for name in NAMES])


def parse_statistics(text: str) -> tuple[Statistics, ...]:
    """Each sex's statistics, from the JSON in which they are kept."""

    def build(kind: Any, fields: dict[str, Any]) -> Any:
        arrays = {name for name, type_ in kind.__annotations__.items() if type_ is np.ndarray}
        return kind(**{k: np.array(v) if k in arrays else v for k, v in fields.items()})

    content = json.loads(text)
    return tuple(
        build(Statistics, own | {"regressions": [build(Regression, r) for r in own["regressions"]]})
        for own in (content[sex] for sex in SEXES)
    )


def statistics_text(survey: str) -> str:
    return (resources.files(__package__) / "surveys" / f"{survey}.json").read_text("utf-8")


@functools.cache
def load_statistics(survey: str) -> tuple[Statistics, ...]:
    """The women's and the men's statistics of one of `SURVEYS`."""
    return parse_statistics(statistics_text(survey))
