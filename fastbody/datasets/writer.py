"""Writes a dataset shard by shard, so that it can be resumed and never looks finished too early.

A missing shard reads as zeros. So no array gets its metadata until every shard exists, and the
root gets its own last. Until then a marker file holds the settings.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
import tensorstore as ts

from fastbody.datasets import folder as state
from fastbody.datasets.schema import (
    METADATA,
    SCRATCH,
    Array,
    encode_column,
    metadata_files,
    stored_shards,
)
from fastbody.datasets.stores import PARTIAL, Store, StoreError
from fastbody.errors import FastbodyError, UsageError


class Writer:
    """Use it through `writing`. `write_shard` may be called from many threads, and repeated."""

    def __init__(
        self,
        store: Store,
        arrays: Mapping[str, Array],
        files: Mapping[str, bytes],
        attributes: state.Attributes,
        threads: int,
    ) -> None:
        self.store, self._arrays, self._files, self._attributes = store, arrays, files, attributes
        context = ts.Context({"data_copy_concurrency": {"limit": threads}})
        with store.explained():
            root = store.kvstore()
        self._targets = {
            name: ts.open(
                {
                    "driver": "zarr3",
                    "metadata": json.loads(files[f"{name}/{METADATA}"]),
                    "store_data_equal_to_fill_value": True,
                },
                kvstore=root / f"{name}/",
                context=context,
                open=True,
                assume_metadata=True,
            ).result()
            for name, array in arrays.items()
            if not array.is_column
        }

    def portable(self) -> Callable[[int], "Writer"]:
        """What makes this writer again in another process, given a number of threads."""
        return partial(Writer, self.store.absolute(), self._arrays, self._files, self._attributes)

    def has_claim(self) -> bool:
        """Whether the store still holds an unfinished dataset with this writer's settings."""
        return state.unfinished_attributes(self.store) == self._attributes

    def missing_shards(self) -> list[int]:
        """Columns do not count: they are written last, by every run."""
        missing: set[int] = set()
        for name, files in self.store.contents(self._targets).items():
            if rows := self._arrays[name].shard_rows:
                count = -(-self._targets[name].shape[0] // rows)
                missing |= set(range(count)) - stored_shards(files)
        return sorted(missing)

    def write_shard(self, shard: int, values: Mapping[str, np.ndarray]) -> None:
        self._require_claim()
        writes = []
        with self.store.explained():
            for name, rows in values.items():
                first = shard * (self._arrays[name].shard_rows or 0)
                target = self._targets[name][first : first + len(rows)]
                writes.append(target.write(rows, can_reference_source_data_indefinitely=True))
            self.store.finish([write.commit for write in writes])

    def read_scratch(self, rows: range) -> np.ndarray:
        with self.store.explained("read"):
            if rows.start == 0:
                self._require_shards()
            return self._targets[SCRATCH][rows.start : rows.stop].read().result()

    def write_columns(self, shard: int, columns: Mapping[str, np.ndarray]) -> None:
        self._require_claim()
        self.write_files(
            {
                f"{name}/c.{shard}": encode_column(self._arrays[name], v)
                for name, v in columns.items()
            }
        )

    def write_files(self, files: Mapping[str, bytes]) -> None:
        self.store.write(files)

    def publish(self) -> None:
        self._require_shards()
        last = METADATA, f"{SCRATCH}/{METADATA}"
        self.write_files({name: own for name, own in self._files.items() if name not in last})
        self.write_files({METADATA: self._files[METADATA]})
        state.discard(self.store, [SCRATCH])

    def _require_shards(self) -> None:
        if missing := self.missing_shards():
            raise FastbodyError(f"{self.store} lost shard {missing[0]} while it was being written")

    def _require_claim(self) -> None:
        """A worker can outlive its run, and a run its lease. Neither may spoil a later dataset."""
        if not self.has_claim():
            raise FastbodyError(f"another run has taken {self.store} over, so this one stops")


def check_output(store: Store, overwrite: bool) -> None:
    """Raise if `store` may not be written to, whatever the settings."""
    if state.unfinished_attributes(store):
        return
    if state.finished_attributes(store):
        if not overwrite:
            raise _taken(store)
    elif not state.is_vacant(store):
        raise _foreign(store)


@contextmanager
def writing(
    store: Store,
    arrays: Mapping[str, Array],
    coordinates: Mapping[str, Iterable[str]],
    settings: state.Attributes,
    *,
    overwrite: bool,
    threads: int,
) -> Iterator[Writer]:
    """Claim `store`, keeping any shards made with the same settings, and finish it on success.

    Call `check_output` first, so that not even a lock is put among other people's files.
    """
    names = [name for name in (*arrays, *coordinates) if name != SCRATCH]
    attributes = json.loads(json.dumps(settings | {"arrays": names}))
    files = metadata_files(arrays, coordinates, attributes | {"complete": True})
    writer = Writer(store, arrays, files, attributes, threads)
    with store.locked() as confirm_lock:
        try:
            if not writer.has_claim():
                if old := _replaceable(store, attributes, overwrite):
                    marker = json.dumps(old | {"discarded": True}).encode()
                    writer.write_files({state.UNFINISHED: marker})
                    store.delete([METADATA])
                    state.discard(store, [*old["arrays"], SCRATCH])
                confirm_lock()
                writer.write_files({state.UNFINISHED: json.dumps(attributes, indent=2).encode()})
            yield writer
            confirm_lock()
            _clear_partial_files(store, names)  # of workers that were killed
            writer.publish()
            store.delete([state.UNFINISHED])
        except StoreError as error:
            raise StoreError(f"{error} Once that is mended, the same command resumes.") from None


def _clear_partial_files(store: Store, arrays: list[str]) -> None:
    contents = store.contents(arrays).items()
    store.delete(f"{a}/{name}" for a, names in contents for name in names if name.endswith(PARTIAL))


def _foreign(store: Store) -> UsageError:
    return UsageError(
        f"{store} exists and is not a fastbody dataset, so it is left alone; choose another --out"
    )


def _taken(store: Store) -> UsageError:
    return UsageError(f"{store} already holds a dataset; --overwrite replaces it")


def _replaceable(
    store: Store, wanted: state.Attributes, overwrite: bool
) -> state.Attributes | None:
    """Return the attributes of the dataset that must make way, or raise if it may not."""
    if old := state.finished_attributes(store):
        if not overwrite:
            raise _taken(store)
    elif old := state.unfinished_attributes(store):
        if not (overwrite or old.get("discarded")):
            changes = ", ".join(
                "another table" if key == "table_hash" else f"{key} {old.get(key)}, not {value}"
                for key, value in wanted.items()
                if old.get(key) != value and key != "arrays"
            )
            raise UsageError(
                f"{store} holds an unfinished dataset with other settings ({changes}). "
                "Its own settings resume it; --overwrite replaces it."
            )
    elif state.is_vacant(store):
        return None
    else:
        raise _foreign(store)
    added = store.contents(name for name in wanted["arrays"] if name not in old["arrays"])
    if others := [name for name, files in added.items() if files]:
        raise UsageError(
            f"{store} also holds {others[0]}, which is no part of its dataset and has the name of "
            "a new array; move it, or choose another --out"
        )
    return old
