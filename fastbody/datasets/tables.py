"""Writes and reads the tables of `features` and `measure`, as CSV, Parquet or Zarr."""

import csv
import io
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

import fastbody
from fastbody.datasets.folder import UNFINISHED, discard, read_json
from fastbody.datasets.schema import METADATA
from fastbody.datasets.stores import LOCK, Folder, PathLike, Store, open_store
from fastbody.errors import FastbodyError, UsageError

if TYPE_CHECKING:
    import pandas as pd

    from fastbody.datasets.buckets import Bucket

FORMAT, FORMAT_VERSION = "fastbody-table", 1
SUFFIXES = ".csv", ".parquet", ".zarr"
READERS = 16  # columns at a time, to hide an object store's delay


def check_destination(path: PathLike, overwrite: bool) -> None:
    """Raise if `write_table` would refuse, so that no work is lost."""
    store = open_store(path)
    if _suffix(store) not in SUFFIXES:
        raise UsageError(f"{store} must end in {', '.join(SUFFIXES)}")
    if _suffix(store) == ".zarr":
        _check_group(store, overwrite)
    elif isinstance(store, Folder) and store.exists() and not store.path.is_file():
        raise _foreign(store)
    elif not overwrite and _is_file(store):
        raise _taken(store)
    if isinstance(store, Folder):
        store.path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(store.path.parent, os.W_OK):
            raise FastbodyError(f"cannot write to {store.path.parent}: permission denied")
    else:  # only a write tells whether one is allowed
        with store.locked():
            pass


def write_table(table: "pd.DataFrame", path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table in the format that the suffix names. It appears whole or not at all.

    `path` may be an s3:// or gs:// URL.
    """
    check_destination(path, overwrite)
    store, table = open_store(path), table.copy(deep=False)
    stamp = {"format": FORMAT, "format_version": FORMAT_VERSION}
    table.attrs |= stamp | {"fastbody_version": fastbody.__version__}
    if isinstance(store, Folder):
        _write_local(table, store.path.resolve(), _suffix(store))
    elif _suffix(store) == ".zarr":
        _upload_group(store, dict(_zarr_files(table)), overwrite)
    else:
        content = io.BytesIO()
        _write_file(table, content, _suffix(store))
        if not cast("Bucket", store).put(content.getvalue(), overwrite):
            raise _taken(store)


def _write_local(table: "pd.DataFrame", out: Path, suffix: str) -> None:
    with tempfile.TemporaryDirectory(prefix=".fastbody-", dir=out.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        if suffix == ".zarr":
            for name, content in _zarr_files(table):
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_bytes(content)
            if out.exists():
                out.rename(old)
        else:
            _write_file(table, new, suffix)
        new.replace(out)
        shutil.rmtree(old, ignore_errors=True)


def _write_file(table: "pd.DataFrame", file: Path | IO[bytes], suffix: str) -> None:
    if suffix == ".parquet":
        table.to_parquet(file, index=False)
    else:
        write_csv(table, file)


def _upload_group(store: Store, files: dict[str, bytes], overwrite: bool) -> None:
    """An object store cannot rename, so data go first and the root last, as in a dataset.

    Meanwhile a marker names the arrays that a later run may delete.
    """
    root = files.pop(METADATA)
    with store.locked() as confirm_lock:
        old = _check_group(store, overwrite)
        arrays = sorted(old | {name.partition("/")[0] for name in files})
        store.write({UNFINISHED: json.dumps({"format": FORMAT, "arrays": arrays}).encode()})
        store.delete([METADATA])
        discard(store, old)
        store.write({name: own for name, own in files.items() if not name.endswith(METADATA)})
        confirm_lock()
        store.write({name: own for name, own in files.items() if name.endswith(METADATA)})
        store.write({METADATA: root})
        store.delete([UNFINISHED])


def _check_group(store: Store, overwrite: bool) -> set[str]:
    """Return the arrays of the table that must make way, or raise if it may not."""
    entries = store.entries() - {LOCK}
    finished, begun = _attributes(store), _begun_arrays(store)
    if entries and finished is None and begun is None:
        raise _foreign(store)
    if finished and not overwrite:
        raise _taken(store)
    own = {*(finished or {}).get("columns", {}).values(), *(begun or ())}
    if others := sorted(entries - own - {METADATA, UNFINISHED, ".DS_Store"}):
        raise UsageError(f"{store} also holds {others[0]}, so it is left alone")
    return own


def _begun_arrays(store: Store) -> list[str] | None:
    marker = read_json(store, UNFINISHED)
    return marker.get("arrays") if marker.get("format") == FORMAT else None


def _is_file(store: Store) -> bool:
    return store.exists() if isinstance(store, Folder) else cast("Bucket", store).is_object()


def _foreign(store: Store) -> UsageError:
    return UsageError(f"{store} exists and is not a fastbody table, so it is left alone")


def _taken(store: Store) -> UsageError:
    return UsageError(f"{store} exists; --overwrite replaces it")


def write_csv(table: "pd.DataFrame", file: Path | IO[str] | IO[bytes]) -> None:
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


def table_attributes(path: PathLike) -> dict[str, Any] | None:
    """The attributes of the Zarr table at `path`, if there is one."""
    return _attributes(open_store(path))


def _attributes(store: Store) -> dict[str, Any] | None:
    attributes = read_json(store, METADATA).get("attributes")
    return (
        attributes if isinstance(attributes, dict) and attributes.get("format") == FORMAT else None
    )


def open_table(path: PathLike) -> "pd.DataFrame":
    """Read a table that `write_table` stored in Zarr, with its settings in `attrs`."""
    import pandas as pd

    from fastbody.datasets.groups import open_group

    store = open_store(path)
    if (attributes := _attributes(store)) is None:
        if _begun_arrays(store):
            raise FastbodyError(f"{store} is unfinished; the same command writes it again")
        problem = "is not a fastbody table" if store.exists() else "does not exist"
        raise FastbodyError(f"{store} {problem}")
    if (version := attributes.get("format_version")) != FORMAT_VERSION:
        raise FastbodyError(f"{store} has format version {version}; upgrade fastbody to read it")
    columns = {}
    try:
        group, arrays = open_group(store), attributes.pop("columns")
        for array, files in store.contents(arrays.values()).items():
            if "c.0" not in files:
                raise FastbodyError(f"{store}/{array} has lost its data. Was a copy cut short?")
        with ThreadPoolExecutor(READERS) as pool:
            stored = list(pool.map(lambda array: group[array][:], arrays.values()))
        for name, values in zip(arrays, stored, strict=True):
            text = values.dtype.kind == "T"
            columns[name] = pd.array([v or None for v in values], "string") if text else values
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise FastbodyError(f"{store} is damaged: {error}") from error
    table = pd.DataFrame(columns)
    table.attrs = attributes
    return table


def _suffix(store: Store) -> str:
    return Path(store.path).suffix.lower()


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
