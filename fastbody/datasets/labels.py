"""Reads a label table: who was scanned, and what a DXA report says of them."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from fastbody.bodies.skeleton import SEXES
from fastbody.datasets import columns
from fastbody.datasets.columns import AGE, HEIGHT, SEX_COLUMNS, WEIGHT, Quantity
from fastbody.datasets.sheet import Sheet, read_sheet

if TYPE_CHECKING:
    import pandas as pd

Labels = dict[str, np.ndarray | list[str]]  # floats with NaN, or text with "", for a blank

SCAN_COLUMNS = ("scan", "scan_name", "scan_id", "scan_file", "file", "file_name")
SUBJECT_COLUMNS = ("subject", "subject_id", "participant", "participant_id")
# Kilograms that no adult is below or above: in the whole body, and in any one part.
RANGES = {
    "lean": ((10, 200), (0.1, 120)),
    "fat": ((0.5, 300), (0.02, 180)),
    "bmc": ((0.3, 10), (0.01, 4)),
}
PARTS = ("total", "head", "trunk", "left_arm", "right_arm", "left_leg", "right_leg")
MASSES = tuple(
    Quantity((f"{tissue}_{part}", f"{part}_{tissue}"), "kg", *ranges[part != "total"])
    for tissue, ranges in RANGES.items()
    for part in PARTS
)


def read_labels(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """Return a label table, indexed by `row`: the number that a spreadsheet shows for it.

    It has `scan` and those of these that the file has: `subject`, `sex` ("female" or "male"),
    `ethnicity` (in lower case), `age_y`, `height_cm`, `weight_kg` and
    `{lean,fat,bmc}_{total or part}_kg`. Other columns follow under their own names, as floats or
    as text. Blank cells are missing values.
    """
    import pandas as pd  # `synth` uses this module too, and must start quickly

    sheet = read_sheet(path, SCAN_COLUMNS)
    labels: Labels = {}
    for names in (SCAN_COLUMNS, SUBJECT_COLUMNS):
        if column := sheet.find(*names):
            labels[names[0]], sheet = column.cells, sheet.without([column])
    if column := sheet.find(*SEX_COLUMNS):
        labels["sex"] = [(*SEXES, "")[sex] for sex in columns.read_sex(sheet, column)]
        sheet = sheet.without([column])
    table: dict[str, Any] = labels | remaining_labels(sheet, HEIGHT, WEIGHT)
    for name, values in table.items():
        if isinstance(values, list):
            table[name] = pd.array([cell or None for cell in values], dtype="string")
    return pd.DataFrame(table, index=pd.Index(sheet.rows, name="row"))


def remaining_labels(sheet: Sheet, *quantities: Quantity) -> Labels:
    """Every column: the known ones under their usual names and in their usual units."""
    labels: Labels = {}
    if column := sheet.find("ethnicity"):
        labels["ethnicity"] = ["" if columns.is_blank(c) else c.lower() for c in column.cells]
        sheet = sheet.without([column])
    for quantity in (AGE, *quantities, *MASSES):
        values, sources = columns.read_quantity(sheet, quantity)
        if values is not None:
            labels[f"{quantity.names[0]}_{quantity.unit}"], sheet = values, sheet.without(sources)
    return labels | {column.name: columns.plain_values(sheet, column) for column in sheet.columns}
