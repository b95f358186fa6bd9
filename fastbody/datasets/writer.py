"""Writes a dataset shard by shard, so that it can be resumed and never looks finished too early.

A missing shard reads as zeros. So no array gets its metadata until every shard exists, and the
root gets its own last. Until then a marker file holds the settings.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts
from filelock import FileLock, Timeout

from fastbody.datasets import folder as state
from fastbody.datasets.schema import (
    METADATA,
    SCRATCH,
    Array,
    encode_column,
    metadata_files,
    stored_shards,
)
from fastbody.errors import FastbodyError, UsageError


class Writer:
    """Use it through `writing`. `write_shard` may be called from many threads, and repeated."""

    def __init__(
        self, folder: Path, arrays: Mapping[str, Array], files: Mapping[str, bytes], threads: int
    ) -> None:
        self._folder, self._arrays, self._files = folder, arrays, files
        context = ts.Context({"data_copy_concurrency": {"limit": threads}})
        location = {"driver": "file", "path": f"{folder.resolve()}/"}
        with self._explained():
            self._store = ts.KvStore.open(location, context=context).result()
        self._targets = {
            name: ts.open(
                {
                    "driver": "zarr3",
                    "metadata": json.loads(files[f"{name}/{METADATA}"]),
                    "store_data_equal_to_fill_value": True,
                },
                kvstore=self._store / f"{name}/",
                context=context,
                open=True,
                assume_metadata=True,
            ).result()
            for name, array in arrays.items()
            if not array.is_column
        }

    def missing_shards(self) -> list[int]:
        """Columns do not count: they are written last, by every run."""
        missing: set[int] = set()
        for name, target in self._targets.items():
            if rows := self._arrays[name].shard_rows:
                missing |= set(range(-(-target.shape[0] // rows))) - stored_shards(
                    self._folder / name
                )
        return sorted(missing)

    def write_shard(self, shard: int, values: Mapping[str, np.ndarray]) -> None:
        writes = []
        with self._explained():
            for name, rows in values.items():
                first = shard * (self._arrays[name].shard_rows or 0)
                target = self._targets[name][first : first + len(rows)]
                writes.append(target.write(rows, can_reference_source_data_indefinitely=True))
            _finish(writes)

    def read_scratch(self, rows: range) -> np.ndarray:
        self._require_shards()
        with self._explained():
            return self._targets[SCRATCH][rows.start : rows.stop].read().result()

    def write_columns(self, shard: int, columns: Mapping[str, np.ndarray]) -> None:
        self.write_files(
            {
                f"{name}/c.{shard}": encode_column(self._arrays[name], v)
                for name, v in columns.items()
            }
        )

    def write_files(self, files: Mapping[str, bytes]) -> None:
        """Replace each file atomically, in any order, and flush it to the disk."""
        with self._explained():
            _finish([self._store.write(name, content) for name, content in files.items()])

    def publish(self) -> None:
        self._require_shards()
        last = METADATA, f"{SCRATCH}/{METADATA}"
        self.write_files({name: own for name, own in self._files.items() if name not in last})
        self.write_files({METADATA: self._files[METADATA]})
        shutil.rmtree(self._folder / SCRATCH, ignore_errors=True)

    def _require_shards(self) -> None:
        if missing := self.missing_shards():
            raise FastbodyError(
                f"{self._folder} lost shard {missing[0]} while it was being written"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tensorstore's only exception, with the system's reason inside
            code = re.search(r"os_error_code='(\d+)'", str(error))
            reason = os.strerror(int(code[1])) if code else error
            raise FastbodyError(
                f"cannot write to {self._folder}: {reason}. "
                "Once that is mended, the same command resumes."
            ) from error


def _finish(writes: Sequence[Any]) -> None:
    for write in writes:
        write.exception()  # on failure too, nothing may outlive the folder's lock
    for write in writes:
        write.result()


@contextmanager
def writing(
    folder: Path,
    arrays: Mapping[str, Array],
    coordinates: Mapping[str, Iterable[str]],
    settings: state.Attributes,
    *,
    overwrite: bool,
    threads: int,
) -> Iterator[Writer]:
    """Claim `folder`, keeping any shards made with the same settings, and finish it on success."""
    names = [name for name in (*arrays, *coordinates) if name != SCRATCH]
    attributes = json.loads(json.dumps(settings | {"arrays": names}))
    files = metadata_files(arrays, coordinates, attributes | {"complete": True})
    writer = Writer(folder, arrays, files, threads)
    with _locked(folder):
        if state.unfinished_attributes(folder) != attributes:
            if old := _replaceable(folder, attributes, overwrite):
                writer.write_files(
                    {state.UNFINISHED: json.dumps(old | {"discarded": True}).encode()}
                )
                _discard(folder, old["arrays"])
            writer.write_files({state.UNFINISHED: json.dumps(attributes, indent=2).encode()})
        for name in attributes["arrays"]:
            for partial in (folder / name).glob(f"*{state.PARTIAL}"):
                partial.unlink()
        yield writer
        writer.publish()
        (folder / state.UNFINISHED).unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a lock that the system frees when the process dies."""
    if not (
        state.is_vacant(folder)
        or state.unfinished_attributes(folder)
        or state.finished_attributes(folder)
    ):
        raise _foreign(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / state.LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FastbodyError(f"another run is writing to {folder}") from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows the release removes it
            (folder / state.LOCK).unlink()
        lock.release()


def _foreign(folder: Path) -> UsageError:
    return UsageError(
        f"{folder} exists and is not a fastbody dataset, so it is left alone; choose another --out"
    )


def _replaceable(
    folder: Path, wanted: state.Attributes, overwrite: bool
) -> state.Attributes | None:
    """Return the attributes of the dataset that must make way, or raise if it may not."""
    if old := state.finished_attributes(folder):
        if not overwrite:
            raise UsageError(f"{folder} already holds a dataset; --overwrite replaces it")
    elif old := state.unfinished_attributes(folder):
        if not (overwrite or old.get("discarded")):
            changes = ", ".join(
                "another table" if key == "table_hash" else f"{key} {old.get(key)}, not {value}"
                for key, value in wanted.items()
                if old.get(key) != value and key != "arrays"
            )
            raise UsageError(
                f"{folder} holds an unfinished dataset with other settings ({changes}). "
                "Its own settings resume it; --overwrite replaces it."
            )
    elif not state.is_vacant(folder):
        raise _foreign(folder)
    return old


def _discard(folder: Path, arrays: list[str]) -> None:
    """Delete a dataset's own arrays only; all metadata first, so none reads as zeros."""
    own = [entry for entry in folder.iterdir() if entry.name in (*arrays, SCRATCH)]
    for owner in (folder, *own):
        (owner / METADATA).unlink(missing_ok=True)
    for entry in own:
        shutil.rmtree(entry)
