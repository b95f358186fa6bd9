"""Reads a table of people's measurements, from which `synth --from` makes bodies."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastbody.datasets import columns
from fastbody.datasets.labels import Labels, remaining_labels
from fastbody.datasets.sheet import Column, Sheet, read_sheet
from fastbody.errors import FastbodyError
from fastbody.measure.sites import SITES

MOST_COLUMNS = 1000
ANSUR_UNITS = {"cm": (0.1, "mm"), "kg": (0.1, "tenths of a kg")}


@dataclass(frozen=True)
class PeopleTable:
    path: Path
    rows: list[int]  # as a spreadsheet numbers them
    sex: np.ndarray  # 0 for female, 1 for male
    measures: dict[str, np.ndarray]  # by site, in its table unit, with NaN for a blank
    sources: dict[str, str]  # the name of each measure's column
    labels: Labels
    survey: str  # the one that these people most likely resemble

    def __len__(self) -> int:
        return len(self.rows)


def read_people(path: str | os.PathLike[str]) -> PeopleTable:
    """Read a CSV, TSV or Excel table with a sex and some measurements in each row."""
    sheet = read_sheet(path, columns.SEX_COLUMNS)
    if len(sheet.columns) > MOST_COLUMNS:
        raise FastbodyError(f"{path} is over the limit of {MOST_COLUMNS:,} columns")
    column = sheet.find(*columns.SEX_COLUMNS)
    assert column is not None
    sex = columns.read_sex(sheet, column)
    if (sex < 0).any():
        raise sheet.error(column, int(sex.argmin()), "a body needs a sex")

    ansur = _ansur_columns(sheet)
    sheet = sheet.without([column, *ansur.values()])
    measures, sources = {}, {}
    for name, site in SITES.items():
        quantity = columns.site_quantity(name)
        if name in ansur:
            values = columns.read_scaled(sheet, ansur[name], quantity, *ANSUR_UNITS[site.unit])
            measures[name], sources[name] = values, ansur[name].name
            continue
        found, taken = columns.read_quantity(sheet, quantity)
        if found is not None:
            measures[name], sources[name], sheet = found, taken[0].name, sheet.without(taken)
    if not measures:
        raise FastbodyError(
            f"{path}, row {sheet.header_row}: no column holds a measurement. Name them like "
            f"height_cm, weight_lb or waist_in, from: {', '.join(SITES)}"
        )
    survey = "ansur2" if ansur else "nhanes"
    return PeopleTable(
        sheet.path, sheet.rows, sex, measures, sources, remaining_labels(sheet), survey
    )


def _ansur_columns(sheet: Sheet) -> dict[str, Column]:
    """By site. ANSUR II's names have no unit, so one alone, such as `span`, proves nothing."""
    named = {column.name.lower(): column for column in sheet.columns}
    found = {name: named[site.ansur] for name, site in SITES.items() if site.ansur in named}
    return found if len(found) > 1 and "height" in found else {}
