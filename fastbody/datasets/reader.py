"""Opens a finished dataset, and refuses any other."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from fastbody.bodies.skeleton import SEXES
from fastbody.datasets import folder as state
from fastbody.datasets.groups import open_group
from fastbody.datasets.schema import FORMAT_VERSION, PERSON, stored_shards
from fastbody.datasets.shards import read_shards
from fastbody.datasets.stores import PathLike, Store, open_store
from fastbody.errors import FastbodyError
from fastbody.measure.names import DIMENSIONS

if TYPE_CHECKING:
    import pandas as pd


class Dataset(Mapping[str, zarr.Array]):
    """A dataset's arrays by name. They are read when indexed: `dataset["image"][0, 1]`.

    It can be pickled, and read from threads and from forked or spawned processes.
    """

    def __init__(
        self, store: Store, attributes: dict[str, Any], arrays: dict[str, zarr.Array]
    ) -> None:
        self._store, self.attributes, self._arrays = store, attributes, arrays
        self.path = store.path  # a `Path`, or a URL as text

    def __getitem__(self, name: str) -> zarr.Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def read(self, name: str, index: Any = slice(None)) -> np.ndarray:
        """Read `self[name][index]`; a damaged file gets an error that names the array.

        Whole images and meshes come many times faster than by indexing. Their first index may
        also be a list of rows, in any order.
        """

        def fetch(file: str, span: slice) -> bytes:
            if (content := self._store.read(f"{name}/{file}", span)) is None:
                raise ValueError(f"it has lost {file}")
            return content

        try:
            values = read_shards(self[name], index, fetch)
            return np.asarray(self[name][index]) if values is None else values
        except (RuntimeError, ValueError) as error:
            raise FastbodyError(f"{self.path}/{name} is damaged: {error}") from error

    @property
    def columns(self) -> list[str]:
        """The names of the arrays that hold one value a subject."""
        return [
            name
            for name, array in self.items()
            if getattr(array.metadata, "dimension_names", None) == (PERSON,)
        ]

    @property
    def person_column(self) -> str | None:
        """The column that says who a subject is: a table's rows may be visits of one person."""
        from fastbody.datasets.labels import SUBJECT_COLUMNS

        names = "label_subject", *SUBJECT_COLUMNS[1:]
        return next((name for name in names if name in self.columns), None)

    def people(self) -> np.ndarray:
        """For each subject, the first one that is the same person."""
        subjects = self.read("subject")[self.read("pose") == 0]
        if (column := self.person_column) is None:
            return subjects
        names = self.read(column)
        _, firsts, kinds = np.unique(names, True, True, equal_nan=False)
        return np.where(names.astype(object) == "", subjects, firsts[kinds])

    def subjects(self) -> "pd.DataFrame":
        """One row a subject: `subject`, `sex` ("female" or "male") and all `columns`.

        Its `attrs` are the dataset's: "composition" is "simulated", "from the table" or None.
        """
        import pandas as pd

        firsts = self.read("pose") == 0
        columns: dict[str, Any] = {
            "subject": self.read("subject")[firsts],
            "sex": pd.array(np.array(SEXES)[self.read("sex")[firsts]], "string"),
        }
        for name in self.columns:
            values = self.read(name)
            text = values.dtype.kind == "T"
            columns[name] = pd.array([v or None for v in values], "string") if text else values
        table = pd.DataFrame(columns)
        table.attrs = {key: value for key, value in self.attributes.items() if key != "arrays"}
        return table

    def summary(self) -> dict[str, Any]:
        """What `fastbody info` prints, as plain values."""
        firsts = self.read("pose") == 0
        labels, sex = self.read("dimensions")[firsts], self.read("sex")[firsts]
        statistics: dict[str, Any] = {
            "mean": np.nanmean,
            "sd": np.nanstd,
            "min": np.nanmin,
            "max": np.nanmax,
        }
        meshes, views, *_ = self["image"].shape
        return {
            "path": str(self.path),
            "meshes": meshes,
            "images": meshes * views,
            "women": int((sex == 0).sum()),
            "men": int((sex == 1).sum()),
            "bytes": self._store.size(),
            "arrays": {
                name: {
                    "shape": list(array.shape),
                    "dtype": str(array.dtype).replace("StringDType()", "str"),
                }
                for name, array in self.items()
            },
            "dimensions_m": {
                name: {key: float(find(column.astype(float))) for key, find in statistics.items()}
                for name, column in zip(DIMENSIONS, labels.T, strict=True)
            },
            "columns": self.columns,
            "unmatched_rows": self.read("row")[~self.read("matched")].tolist()
            if "table_hash" in self.attributes
            else [],
            "settings": self.attributes,
        }


def open_dataset(path: PathLike) -> Dataset:
    """Open a dataset after checking that it is finished, of a known format, and has every shard.

    `path` is a folder, or an s3:// or gs:// URL.
    """
    store = open_store(path)
    attributes = state.finished_attributes(store)
    if attributes is None:
        if begun := state.unfinished_attributes(store):
            size = "--from its table" if "table_hash" in begun else f"--n {begun.get('n')}"
            raise FastbodyError(
                f"{store} is unfinished. Unless `fastbody synth` is still writing it, the same "
                f"command resumes it ({size} --seed {begun.get('seed')})."
            )
        problem = "is not a fastbody dataset" if store.exists() else "does not exist"
        raise FastbodyError(f"{store} {problem}")
    if (version := attributes.get("format_version")) != FORMAT_VERSION:
        raise FastbodyError(f"{store} has format version {version}; upgrade fastbody to read it")
    try:
        found = dict(open_group(store).arrays())
        arrays = {name: found[name] for name in attributes["arrays"]}
    except (KeyError, TypeError, ValueError) as error:
        raise FastbodyError(f"{store} has damaged metadata: {error}") from error
    contents = store.contents(arrays)
    for name, array in arrays.items():
        count = -(-array.shape[0] // (array.shards or array.chunks)[0])
        if missing := set(range(count)) - stored_shards(contents[name]):
            raise FastbodyError(
                f"{store}/{name} lacks {len(missing)} of its {count} files, which would read as "
                "zeros. Was a copy cut short?"
            )
    return Dataset(store, attributes, arrays)
