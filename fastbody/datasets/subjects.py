"""Who is in a dataset: people drawn from a population, or the rows of a table."""

import hashlib
import json
import logging
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fastbody.bodies.batch import Bodies
from fastbody.bodies.fit import fitter_of
from fastbody.bodies.measured import Fit, check_survey, fit_bodies
from fastbody.bodies.model import BodyModel
from fastbody.bodies.population import beta_count, draw_people, sample_bodies
from fastbody.bodies.skeleton import SEXES
from fastbody.bodies.statistics import REGIONS, SURVEYS, TISSUES, load_statistics, statistics_text
from fastbody.errors import FastbodyError
from fastbody.measure.sites import NAMES, SITES, TABLE_UNITS

if TYPE_CHECKING:
    from fastbody.datasets.people import PeopleTable

TEXT = np.dtypes.StringDType()
MASS_COLUMNS = tuple(f"{t}_{part}_kg" for t in TISSUES for part in ("total", *REGIONS))
SIMULATED = "simulated: drawn from a model of NHANES's DXA scans, not measured"
MOST_REPORTS = 20

_log = logging.getLogger("fastbody")


class Column(NamedTuple):
    """One value a subject."""

    dtype: str
    description: str | None = None


class Subjects(Protocol):
    population: str

    def settings(self) -> dict[str, Any]:
        """All that decides who they are, besides the model and the seed."""

    def columns(self) -> dict[str, Column]: ...

    def prepare(self) -> tuple[int, ...]:
        """Do whatever waits for the device. Returns the table's rows that no body matches."""

    def bodies(self, subjects: range) -> Bodies: ...

    def values(self, subjects: range) -> Mapping[str, np.ndarray]:
        """The content of `columns`."""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _dtype(values: np.ndarray) -> str:
    return "str" if values.dtype == TEXT else str(values.dtype)


class Drawn:
    def __init__(self, model: BodyModel, seed: int, population: str) -> None:
        beta_count(model, population)  # which refuses an unknown one
        self._model, self._seed, self.population = model, seed, population

    def settings(self) -> dict[str, Any]:
        surveyed = self.population in SURVEYS
        return {
            "statistics_hash": _digest(statistics_text(self.population)) if surveyed else None,
            "composition": "simulated" if MASS_COLUMNS[0] in self.columns() else None,
        }

    def columns(self) -> dict[str, Column]:
        return {
            name: Column(_dtype(values), SIMULATED if name in MASS_COLUMNS else None)
            for name, values in self.values(range(0)).items()
        }

    def prepare(self) -> tuple[int, ...]:
        if self.population in SURVEYS:
            fitter_of(self._model)
        return ()

    def bodies(self, subjects: range) -> Bodies:
        return sample_bodies(
            len(subjects),
            seed=self._seed,
            first=subjects.start,
            population=self.population,
            model=self._model,
        )

    def values(self, subjects: range) -> Mapping[str, np.ndarray]:
        if self.population not in SURVEYS:
            return {}
        people = draw_people(self._model, subjects, self._seed, self.population)
        numbers = {
            "age_y": people["age"],
            "height_cm": 100 * people["height"],
            "weight_kg": people["weight"],
        }
        for tissue in (tissue for tissue in TISSUES if f"{tissue}_trunk" in people):
            parts = {f"{tissue}_{region}_kg": people[f"{tissue}_{region}"] for region in REGIONS}
            numbers |= {f"{tissue}_total_kg": np.sum(list(parts.values()), axis=0), **parts}
        groups = np.array(load_statistics(self.population)[0].ethnicities, TEXT)
        columns = {name: values.astype(np.float32) for name, values in numbers.items()}
        return {"ethnicity": groups[people["ethnicity"]], **columns}


class Listed:
    def __init__(
        self, model: BodyModel, table: "PeopleTable", population: str, reserved: Collection[str]
    ) -> None:
        """Labels get names that are not `reserved`."""
        check_survey(population)
        if (others := ~np.isin(table.sex, model.sexes)).any():
            raise FastbodyError(
                f"{table.path}, row {table.rows[others.argmax()]}: this body model is "
                f"{SEXES[model.sexes[0]]} only; for both sexes, name a folder that holds both"
            )
        self._model, self._table, self.population = model, table, population
        self._names = {site: f"{site}_{SITES[site].unit}" for site in table.measures}
        self._given = {"row": np.array(table.rows)}
        self._given |= {self._names[site]: values for site, values in table.measures.items()}
        self._found = {"matched": Column("bool", "whether the body has all of its row's measures")}
        self._found |= {
            f"misfit_{name}": Column("float32", "the body's measure less the table's")
            for name in self._names.values()
        }
        for typed, values in table.labels.items():
            name = _array_name(typed)
            while name in {*reserved, *self._given, *self._found}:
                name = f"label_{name}"
            self._given[name] = np.array(values, TEXT) if isinstance(values, list) else values

    def settings(self) -> dict[str, Any]:
        content = {name: values.tolist() for name, values in self._given.items()}
        return {
            "statistics_hash": _digest(statistics_text(self.population)),
            "composition": "from the table" if set(MASS_COLUMNS) & set(self._given) else None,
            "table_hash": _digest(json.dumps([self._table.sex.tolist(), content])),
            "fitted_measures": list(self._names.values()),
        }

    def columns(self) -> dict[str, Column]:
        return {name: Column(_dtype(values)) for name, values in self._given.items()} | self._found

    def prepare(self) -> tuple[int, ...]:
        table, unmatched = self._table, np.flatnonzero(~self._results["matched"])
        misses = {site: own.cpu().numpy() for site, own in self._fit.misses.items()}
        for index in unmatched[:MOST_REPORTS]:
            gaps = []
            for site in (site for site in misses if misses[site][index]):
                name, unit = self._names[site], SITES[site].unit
                given = self._given[name][index]
                found = given + self._results[f"misfit_{name}"][index]
                gaps.append(
                    f"{table.sources[site]!r} is {given:.1f} {unit}, the body's {found:.1f}"
                )
            _log.warning(
                "%s, row %d: no body matches it; %s.",
                table.path,
                table.rows[index],
                "; ".join(gaps),
            )
        if len(unmatched) > MOST_REPORTS:
            _log.warning("No body matches %d more rows.", len(unmatched) - MOST_REPORTS)
        return tuple(table.rows[index] for index in unmatched)

    def bodies(self, subjects: range) -> Bodies:
        return self._fit.bodies[subjects.start : subjects.stop]

    def values(self, subjects: range) -> Mapping[str, np.ndarray]:
        everything = self._given | self._results
        return {name: values[subjects.start : subjects.stop] for name, values in everything.items()}

    @cached_property
    def _fit(self) -> Fit:
        measures = {site: values / _scale(site) for site, values in self._table.measures.items()}
        return fit_bodies(self._table.sex, measures, population=self.population, model=self._model)

    @cached_property
    def _results(self) -> dict[str, np.ndarray]:
        return {"matched": self._fit.matched.cpu().numpy()} | {
            f"misfit_{name}": self._fit.misfits[site].cpu().numpy() * _scale(site)
            for site, name in self._names.items()
        }


def _scale(site: str) -> float:
    return TABLE_UNITS[NAMES.index(site)]


def _array_name(typed: str) -> str:
    """A name that every file system takes for a folder."""
    from fastbody.datasets.sheet import words

    return "_".join(words(typed))[:60] or "column"
