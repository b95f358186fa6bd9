"""What a table's columns mean: numbers in either notation, quantities in any unit, and sexes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastbody.datasets.sheet import Column, Sheet, words
from fastbody.measure.sites import SITES


def _sizes(*units: tuple[float, str]) -> dict[str, float]:
    return {name: size for size, names in units for name in names.split()}


# Each kind's usual spellings come first; errors list those of two letters or fewer.
UNITS = (
    _sizes(
        (0.001, "mm millimetres millimeters"),
        (0.01, "cm centimetres centimeters"),
        (0.1, "dm"),
        (1.0, "m metres meters"),
        (0.0254, "in inch inches"),
        (0.3048, "ft feet"),
    ),
    _sizes(
        (1.0, "kg kgs kilograms"),
        (0.001, "g grams"),
        (0.45359237, "lb lbs pounds"),
        (6.35029318, "st stone"),
    ),
    _sizes((1.0, "y yr yrs year years"), (1 / 12, "mo months")),
)
# Endings that make a column something else than the quantity with which its name begins.
NOT_UNITS = {"pct", "percent", "percentile", "ratio", "z", "score", "flag", "flagged", "group"}
NOT_UNITS |= {"bmd", "code", "category", "class", "id"}
BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "na", "n/a", "n.a.", "#n/a"}
BLANKS |= {"nan", "null", "none", "missing"}
SEX_COLUMNS = ("sex", "gender")
SEX_WORDS = {
    **dict.fromkeys(("f", "w", "fem", "female", "woman", "women", "weiblich", "femme"), 0),
    **dict.fromkeys(("m", "male", "man", "men", "männlich", "homme"), 1),
}
AGREEMENT = 0.02  # two columns for one quantity may differ by this share, as rounding makes them

_GROUPING = re.compile("(?<=[0-9])[ '\u2019\u00a0\u202f](?=[0-9]{3})")
_NOTATIONS = {
    point: re.compile(
        rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}(\{group}[0-9]{{3}})+)(\{point}[0-9]*)?|\{point}[0-9]+)"
        r"([eE][+-]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}


class Quantity(NamedTuple):
    """Something that a column may hold, such as `height_cm` or `Stature (in)`."""

    names: tuple[str, ...]  # without a unit, the usual one first
    unit: str  # the one that is wanted
    low: float  # the range of adults, in that unit
    high: float
    implied: bool = False  # whether a name without a unit means that unit


def site_quantity(name: str) -> Quantity:
    site = SITES[name]
    return Quantity((name, *site.others.split()), site.unit, site.low, site.high)


HEIGHT, WEIGHT = site_quantity("height"), site_quantity("weight")
AGE = Quantity(("age",), "y", 0, 125, implied=True)


def is_blank(cell: str) -> bool:
    return cell.casefold() in BLANKS


def _readings(cell: str) -> dict[str, float]:
    """The cell's value with each decimal mark that suits it. Both suit 1,234."""
    cell = _GROUPING.sub("", cell).replace("\N{MINUS SIGN}", "-")
    return {
        point: float(cell.replace(group, "").replace(point, "."))
        for point, group in (".,", ",.")
        if _NOTATIONS[point].fullmatch(cell)
    }


def _decimal_mark(readings: Iterable[dict[str, float]]) -> str | None:
    """The mark of the first number that can be read in one way only."""
    return next((next(iter(ways)) for ways in readings if len(ways) == 1), None)


def _numbers(sheet: Sheet, cells: list[str]) -> tuple[np.ndarray, int | None]:
    """The cells' values, NaN where blank, and the index of the first that is no number."""
    readings = {cell: _readings(cell) for cell in dict.fromkeys(cells) if not is_blank(cell)}
    if wrong := [cell for cell, ways in readings.items() if not ways]:
        return np.empty(0), cells.index(wrong[0])
    mark = "."
    if any(len(set(ways.values())) > 1 for ways in readings.values()):
        everywhere = (_readings(cell) for column in sheet.all_columns for cell in column.cells)
        usual = "," if sheet.separator == ";" else "."
        mark = _decimal_mark(readings.values()) or _decimal_mark(everywhere) or usual
    values = {cell: ways.get(mark, next(iter(ways.values()))) for cell, ways in readings.items()}
    return np.array([values.get(cell, np.nan) for cell in cells]), None


def plain_values(sheet: Sheet, column: Column) -> np.ndarray | list[str]:
    """A column of no known meaning: floats if that loses nothing, or else its text."""
    codes = any(re.fullmatch(r"0[0-9]+|[0-9]{16,}", cell) for cell in set(column.cells))
    values, wrong = _numbers(sheet, column.cells)
    return column.cells if codes or wrong is not None else values


def read_sex(sheet: Sheet, column: Column) -> np.ndarray:
    """0 for female, 1 for male and -1 for a blank."""
    sexes = []
    for index, cell in enumerate(column.cells):
        sex = -1 if is_blank(cell) else SEX_WORDS.get(cell.casefold().rstrip("."))
        if sex is None:
            why = " Studies number the sexes in different ways." * cell.isdigit()
            raise sheet.error(column, index, f"{cell!r} is not female, male, F or M.{why}")
        sexes.append(sex)
    return np.array(sexes)


def read_scaled(
    sheet: Sheet, column: Column, quantity: Quantity, scale: float, unit: str
) -> np.ndarray:
    """A column's numbers, which are in `unit`, times `scale`. Each must be in an adult's range."""
    cells = [cell.lower().removesuffix(unit).rstrip() or cell for cell in column.cells]
    values, wrong = _numbers(sheet, cells)
    if wrong is not None:
        raise sheet.error(column, wrong, f"{column.cells[wrong]!r} is not a number")
    # Rounded, so that 1.72 m and 172 cm are the same number.
    converted = (values * scale).round(9)
    for index in np.flatnonzero((converted < quantity.low) | (converted > quantity.high)).tolist():
        raise sheet.error(
            column,
            index,
            f"{values[index]:g} {unit} is outside the range of {quantity.low / scale:.4g} to "
            f"{quantity.high / scale:.4g} {unit}. Is the unit right? Leave unknown values blank.",
        )
    return converted


def read_quantity(sheet: Sheet, quantity: Quantity) -> tuple[np.ndarray | None, list[Column]]:
    """A quantity's values in its own unit, NaN where blank, and the columns that they come from.

    A column that is named after the quantity with an unknown unit, or none, is an error, unless
    another one gives the quantity: `height_source` may stand beside `height_cm`.
    """
    sizes = next(kind for kind in UNITS if quantity.unit in kind)
    stems = ["".join(words(name)) for name in quantity.names]
    units = {stem + joint + u: u for stem in stems for u in sizes for joint in ("", "in")}
    if quantity.implied:
        units |= dict.fromkeys(stems, quantity.unit)
    found = [column for column in sheet.columns if column.key in units]
    merged = None
    for column in found:
        unit = units[column.key]
        values = read_scaled(sheet, column, quantity, sizes[unit] / sizes[quantity.unit], unit)
        merged = values if merged is None else np.where(np.isnan(merged), values, merged)
        for index in np.flatnonzero(np.abs(values - merged) > AGREEMENT * merged).tolist():
            raise sheet.error(column, index, f"it disagrees with column {found[0].name!r}")
    if not found:
        _refuse_unknown_units(sheet, quantity, stems, [unit for unit in sizes if len(unit) <= 2])
    return merged, found


def _refuse_unknown_units(
    sheet: Sheet, quantity: Quantity, stems: list[str], units: list[str]
) -> None:
    for column in sheet.columns:
        *start, last = column.words or [""]
        if column.key in stems:
            problem = "it has no unit"
        elif "".join(start) in stems and last not in NOT_UNITS:
            problem = f"{last!r} is not a known unit"
        else:
            continue
        # Words, or only noughts and ones, as in `chest_pain`, are no measurement.
        if any(_readings(cell.split(" ")[0]) for cell in set(column.cells) - {"0", "1"}):
            raise sheet.error(
                column,
                None,
                f"{problem}. Name it like {quantity.names[0]}_{quantity.unit}, with one of "
                f"{', '.join(units)}; if it holds something else, give it another name.",
            )
