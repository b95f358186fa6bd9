"""Writes and reads the tables of `features` and `measure`, as CSV, Parquet or Zarr."""

import csv
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

import fastbody
from fastbody.errors import FastbodyError, UsageError

if TYPE_CHECKING:
    import pandas as pd

FORMAT, FORMAT_VERSION = "fastbody-table", 1
SUFFIXES = ".csv", ".parquet", ".zarr"
METADATA = "zarr.json"

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike, overwrite: bool) -> None:
    """Raise if `write_table` would refuse, so that no work is lost."""
    out = Path(path)
    if out.suffix.lower() not in SUFFIXES:
        raise UsageError(f"{out} must end in {', '.join(SUFFIXES)}")
    if out.exists() and not (out.is_dir() and _is_zarr(out) and not any(out.iterdir())):
        if not (table_attributes(out) if _is_zarr(out) else out.is_file()):
            raise UsageError(f"{out} exists and is not a fastbody table, so it is left alone")
        if not overwrite:
            raise UsageError(f"{out} exists; --overwrite replaces it")
        if _is_zarr(out) and (others := _foreign_entries(out)):
            raise UsageError(f"{out} also holds {others[0]}, so it is left alone")
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise FastbodyError(f"cannot write to {out.parent}: permission denied")


def write_table(table: "pd.DataFrame", path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table in the format that the suffix names. It appears whole or not at all."""
    check_destination(path, overwrite)
    out, table = Path(path).resolve(), table.copy(deep=False)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION}
    table.attrs |= stamp | {"fastbody_version": fastbody.__version__}
    with tempfile.TemporaryDirectory(prefix=".fastbody-", dir=out.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        if _is_zarr(Path(path)):
            for name, content in _zarr_files(table):
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_bytes(content)
            if out.exists():
                out.rename(old)
        elif Path(path).suffix.lower() == ".parquet":
            table.to_parquet(new, index=False)
        else:
            write_csv(table, new)
        new.replace(out)
        shutil.rmtree(old, ignore_errors=True)


def write_csv(table: "pd.DataFrame", file: Path | IO[str]) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def as_text(cell: Any) -> Any:
        formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
        return f"'{cell}" if formula else cell

    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude="number"):
        safe[name] = table[name].map(as_text)
    safe.rename(columns=as_text).to_csv(
        file, index=False, lineterminator="\n", quoting=_quoting(safe)
    )


def _quoting(table: "pd.DataFrame") -> int:
    """Where a semicolon or a tab separates cells, text after one would start a cell of its own."""
    texts = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()]
    risky = any(isinstance(text, str) and re.search(r"[;\t\r]\s*[=+\-@]", text) for text in texts)
    return csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL


def table_attributes(folder: Path) -> dict[str, Any] | None:
    """The attributes of the Zarr table in `folder`, if there is one."""
    try:
        attributes = json.loads((folder / METADATA).read_bytes())["attributes"]
        return attributes if attributes["format"] == FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def open_table(path: PathLike) -> "pd.DataFrame":
    """Read a table that `write_table` stored in Zarr, with its settings in `attrs`."""
    import pandas as pd
    import zarr

    folder = Path(path)
    if (attributes := table_attributes(folder)) is None:
        problem = "is not a fastbody table" if folder.exists() else "does not exist"
        raise FastbodyError(f"{folder} {problem}")
    if (version := attributes.get("format_version")) != FORMAT_VERSION:
        raise FastbodyError(f"{folder} has format version {version}; upgrade fastbody to read it")
    columns = {}
    try:
        group: Any = zarr.open_group(folder, mode="r")
        for name, array in attributes.pop("columns").items():
            if not (folder / array / "c.0").is_file():
                raise FastbodyError(f"{folder / array} has lost its data. Was a copy cut short?")
            values = group[array][:]
            text = values.dtype.kind == "T"
            columns[name] = pd.array([v or None for v in values], "string") if text else values
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise FastbodyError(f"{folder} is damaged: {error}") from error
    table = pd.DataFrame(columns)
    table.attrs = attributes
    return table


def _is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _foreign_entries(folder: Path) -> list[str]:
    own = {METADATA, *(table_attributes(folder) or {}).get("columns", {}).values()}
    return sorted(e.name for e in folder.iterdir() if e.name not in own and e.name != ".DS_Store")


def _zarr_files(table: "pd.DataFrame") -> Iterator[tuple[str, bytes]]:
    """An array a column, along the dimension `scan`.

    zarr-python takes milliseconds an array, so it writes one of each type as a pattern.
    """
    import zarr
    from numcodecs import VLenUTF8

    patterns: dict[np.dtype, Any] = {}
    names: dict[str, str] = {}
    metadata = {}
    for column, series in table.items():
        name = re.sub(r"[^\w\- ]", "_", str(column))[:100].strip(" _") or "column"
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[str(column)] = name
        numeric = series.dtype.kind in "fiub"
        if numeric:  # only floats can be missing
            gaps = series.dtype.kind != "f" and series.hasnans
            values = series.to_numpy(float, na_value=np.nan) if gaps else series.to_numpy()
        else:
            values = series.astype("string").fillna("").to_numpy(object)
        if values.dtype not in patterns:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
                patterns[values.dtype] = {}
                zarr.create_array(
                    patterns[values.dtype],
                    shape=values.shape,
                    chunks=values.shape,
                    dtype=values.dtype if numeric else str,
                    compressors=None,
                    chunk_key_encoding={"name": "default", "separator": "."},
                    dimension_names=["scan"],
                )
        pattern = patterns[values.dtype][METADATA].to_bytes()
        metadata[name] = json.loads(pattern)
        yield f"{name}/{METADATA}", pattern
        yield f"{name}/c.0", values.tobytes() if numeric else bytes(VLenUTF8().encode(values))
    root = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": table.attrs | {"columns": names},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": metadata},
    }
    yield METADATA, json.dumps(root).encode()
