"""Reads descriptors and labels from a synthetic dataset, or from a table of `fastbody features`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastbody.bodies.skeleton import SEXES
from fastbody.datasets import columns
from fastbody.datasets.labels import SCAN_COLUMNS, SUBJECT_COLUMNS, remaining_labels
from fastbody.datasets.reader import open_dataset
from fastbody.datasets.schema import METADATA
from fastbody.datasets.sheet import WORKBOOKS, Column, Sheet, read_sheet, words
from fastbody.datasets.stores import PathLike, is_url, open_store
from fastbody.datasets.tables import open_table, table_attributes
from fastbody.errors import FastbodyError, UsageError
from fastbody.learn.composition.names import DEMOGRAPHICS, TARGETS
from fastbody.scans.joining import join_labels
from fastbody.scans.names import FEATURES, OK

FILE_SUFFIXES = (".parquet", ".csv", ".tsv", ".txt", *WORKBOOKS)
MOST_ROWS = 200_000
MOST_COLUMNS = 2_000
LARGEST = 1e3  # no descriptor comes near it
NUMBERS = (*DEMOGRAPHICS[1:4], *TARGETS)
LABELS = ("subject", *DEMOGRAPHICS, *TARGETS)


def holds_features(path: PathLike) -> bool:
    """Whether `path` is for `read_features`, and not a scan or a folder of scans."""
    named = Path(path).suffix.lower() in (*FILE_SUFFIXES, ".zarr")
    return named or is_url(path) or Path(path, METADATA).is_file()


def read_features(path: PathLike, labels: PathLike | None = None) -> pd.DataFrame:
    """Return `scan`, `status`, FEATURES and those of LABELS that there are.

    Its `attrs` hold whatever settings the file does. A table of `labels` replaces the file's own.
    """
    store = open_store(path)
    file = Path(store.path)
    if not (is_url(path) or store.exists()):
        raise FastbodyError(f"{file} does not exist")
    if is_url(path) and file.suffix.lower() in FILE_SUFFIXES:
        raise UsageError(f"{store}: only a .zarr is read from an object store; download this one")
    if file.suffix.lower() == ".parquet":
        table = _from_frame(file, _parquet(file))
    elif file.suffix.lower() in FILE_SUFFIXES:
        table = _from_text(file)
    elif table_attributes(path) is not None:
        table = _from_frame(file, open_table(path))
    elif holds_features(path):
        table = _from_frame(file, _synthetic(path))
    else:
        raise UsageError(
            f"{file} is no .zarr, .csv or .parquet of descriptors. `fastbody features` makes one "
            "from scans, and `fastbody synth --features` from synthetic bodies."
        )
    if labels is None:
        return table
    joined = join_labels(labels, list(dict.fromkeys(table["scan"])))
    joined = joined.iloc[pd.factorize(table["scan"])[0]].reset_index(drop=True)
    relabelled = pd.concat([table[["scan", "status", *FEATURES]], joined.filter(LABELS)], axis=1)
    relabelled.attrs = table.attrs | {"composition": None}
    return relabelled


def _check_size(file: PathLike, rows: int, width: int) -> None:
    if rows > MOST_ROWS or width > MOST_COLUMNS:
        raise FastbodyError(
            f"{file} is over the limit of {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns"
        )


def _parquet(file: Path) -> pd.DataFrame:
    import pyarrow
    import pyarrow.parquet

    try:
        shape = pyarrow.parquet.read_metadata(file)
        _check_size(file, shape.num_rows, shape.num_columns)
        return pd.read_parquet(file)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise FastbodyError(f"{file} is not a readable Parquet file: {error}") from error


def _synthetic(file: PathLike) -> pd.DataFrame:
    dataset = open_dataset(file)
    if not dataset.attributes.get("features"):
        raise FastbodyError(f"{file} has no descriptors; make it with `fastbody synth --features`")
    _check_size(file, dataset["subject"].shape[0] // 2, 0)
    people = dataset.subjects()
    table = people.filter([*FEATURES, *LABELS]).copy()
    table["scan"] = people["subject"]
    if column := dataset.person_column:
        table["subject"] = people[column]
    if "matched" in people:
        table["status"] = np.where(people["matched"], OK, "no body matches its measures")
    table.attrs = people.attrs
    return table


def _from_frame(file: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """The labels go through the checks that a text gets, since anyone may have edited them."""
    _check_size(file, *frame.shape)
    _check_columns(file, [name for name in FEATURES if name not in frame])
    values = frame[list(FEATURES)].apply(pd.to_numeric, errors="coerce")

    def text(cell: Any) -> str:
        if pd.isna(cell) is True:
            return ""
        return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()

    others = frame.drop(columns=list(FEATURES))
    cells = [Column(str(name), list(map(text, own.tolist()))) for name, own in others.items()]
    sheet = Sheet(file, 1, list(range(2, len(frame) + 2)), cells, None, cells)
    table = _table(sheet, values.to_numpy(float, na_value=np.nan))
    table.attrs = dict(frame.attrs)
    return table


def _from_text(file: Path) -> pd.DataFrame:
    sheet = read_sheet(file, FEATURES[1:2])
    _check_size(file, len(sheet.rows), len(sheet.columns))
    by_key = {column.key: column for column in sheet.columns}
    found = {name: by_key.get("".join(words(name))) for name in FEATURES}
    _check_columns(file, [name for name, column in found.items() if column is None])
    taken = [column for column in found.values() if column]
    return _table(sheet.without(taken), np.column_stack([_numbers(sheet, own) for own in taken]))


def _numbers(sheet: Sheet, column: Column) -> np.ndarray:
    """Exactly as written, so that a scan is known again in any format."""
    if isinstance(values := columns.plain_values(sheet, column), np.ndarray):
        return values
    anything = columns.Quantity((), "", -np.inf, np.inf)
    return columns.read_scaled(sheet, column, anything, 1, "")  # which names the cell at fault


def _check_columns(file: Path, missing: list[str]) -> None:
    if missing:
        more = f" and {len(missing) - 1} more descriptors" * (len(missing) > 1)
        raise FastbodyError(
            f"{file} lacks the column {missing[0]}{more}. `fastbody features` writes them all."
        )


def _table(sheet: Sheet, values: np.ndarray) -> pd.DataFrame:
    """Put the descriptors beside what the sheet's columns say."""
    found: dict[str, Any] = {"scan": [f"row {row}" for row in sheet.rows], "status": OK}
    for names in (SCAN_COLUMNS, ("status",), SUBJECT_COLUMNS):
        if column := sheet.find(*names):
            found[names[0]], sheet = column.cells, sheet.without([column])
    if column := sheet.find(*columns.SEX_COLUMNS):
        found["sex"] = [(*SEXES, "")[sex] for sex in columns.read_sex(sheet, column)]
    labels = remaining_labels(sheet, columns.HEIGHT, columns.WEIGHT)
    table = pd.DataFrame(found | {k: labels[k] for k in (*NUMBERS, "ethnicity") if k in labels})

    usable = np.abs(values) < LARGEST
    ok = table["status"].str.lower().isin([OK, ""])
    gaps = "its " + pd.Series(np.array(FEATURES)[usable.argmin(1)]) + " is blank or absurd"
    table["status"] = table["status"].mask(ok, gaps.mask(usable.all(1), OK))
    descriptors = pd.DataFrame(np.where(usable, values, np.nan).astype("f4"), columns=FEATURES)
    return pd.concat([table, descriptors], axis=1)
