"""Reads a label table: who was scanned, and what a DXA report says of them."""

import os
from typing import Any

import pandas as pd

from fastbody.bodies.skeleton import SEXES
from fastbody.datasets import columns
from fastbody.datasets.columns import AGE, HEIGHT, SEX_COLUMNS, WEIGHT, Quantity
from fastbody.datasets.sheet import Column, read_sheet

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


def read_labels(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Return a label table, indexed by `row`: the number that a spreadsheet shows for it.

    It has `scan` and those of these that the file has: `subject`, `sex` ("female" or "male"),
    `ethnicity` (in lower case), `age_y`, `height_cm`, `weight_kg` and
    `{lean,fat,bmc}_{total or part}_kg`. Other columns follow under their own names, as floats or
    as text. Blank cells are missing values.
    """
    sheet = read_sheet(path, SCAN_COLUMNS)
    table: dict[str, Any] = {}
    used: list[Column] = []

    def text(cells: list[str]) -> Any:
        return pd.array([cell or None for cell in cells], dtype="string")

    for names in (SCAN_COLUMNS, SUBJECT_COLUMNS):
        if column := sheet.find(*names):
            table[names[0]] = text(column.cells)
            used.append(column)
    if column := sheet.find(*SEX_COLUMNS):
        table["sex"] = text([(*SEXES, "")[sex] for sex in columns.read_sex(sheet, column)])
        used.append(column)
    if column := sheet.find("ethnicity"):
        table["ethnicity"] = text(["" if columns.is_blank(c) else c.lower() for c in column.cells])
        used.append(column)
    for quantity in (AGE, HEIGHT, WEIGHT, *MASSES):
        values, sources = columns.read_quantity(sheet, quantity)
        if sources:
            table[f"{quantity.names[0]}_{quantity.unit}"] = values
            used += sources
    for column in sheet.columns:
        if column not in used:
            plain = columns.plain_values(sheet, column)
            table[column.name] = text(plain) if isinstance(plain, list) else plain
    return pd.DataFrame(table, index=pd.Index(sheet.rows, name="row"))
