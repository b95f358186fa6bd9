"""The layout of a dataset in Zarr v3."""

import json
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FORMAT = "fastbody-synthetic"
FORMAT_VERSION = 1
METADATA = "zarr.json"
PERSON = "person"  # the dimension of a column, which has one value a subject
SHARD = r"c\.(\d+)(\.0)*"  # the name of a shard's file
SCRATCH = "fastbody-scratch"  # an array that holds columns side by side until all are known

_FLAT: Any = {"name": "default", "separator": "."}  # shard 3 of an image is the file c.3.0.0.0


@dataclass(frozen=True)
class Array:
    """An array that is stored in shards along its first dimension, one file each."""

    dtype: str
    dimensions: dict[str, int]  # names and sizes, in order
    shard_rows: int | None = None  # None for an array that is written whole
    chunk: tuple[int, ...] | None = None  # what a reader must decode at least; a shard by default
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def is_column(self) -> bool:
        return list(self.dimensions) == [PERSON]


def encode_column(array: Array, values: np.ndarray) -> bytes:
    """The file of one of a column's shards. tensorstore cannot write text, and zarr is slow."""
    from numcodecs import VLenUTF8, Zstd

    text = array.dtype == "str"
    padded = np.full(array.shard_rows or 0, "" if text else 0, object if text else array.dtype)
    padded[: len(values)] = values
    return bytes(Zstd(level=1, checksum=True).encode(VLenUTF8().encode(padded) if text else padded))


def metadata_files(
    arrays: Mapping[str, Array],
    coordinates: Mapping[str, Iterable[str]],
    attributes: dict[str, Any],
) -> dict[str, bytes]:
    """Return every file of a dataset but its shards, by relative path, with the root's last."""
    import zarr
    from zarr.codecs import ZstdCodec

    files: dict[str, Any] = {}
    group = zarr.create_group(files, attributes=attributes)
    firsts: dict[str, str] = {}  # zarr takes milliseconds an array, and most columns are alike
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)  # about consolidated metadata
        for name, array in arrays.items():
            if firsts.setdefault(repr(array), name) != name:
                continue
            shape = tuple(array.dimensions.values())
            shard = (array.shard_rows or shape[0], *shape[1:])
            group.create_array(
                name,
                shape=shape,
                dtype=str if array.dtype == "str" else array.dtype,
                chunks=array.chunk or shard,
                shards=shard if array.chunk else None,
                compressors=ZstdCodec(level=1, checksum=True),
                chunk_key_encoding=_FLAT,
                dimension_names=list(array.dimensions),
                attributes=dict(array.attributes),
            )
        for name, labels in coordinates.items():
            values = np.array(list(labels), np.dtypes.StringDType())
            group.create_array(name, data=values, dimension_names=[name], chunk_key_encoding=_FLAT)
        zarr.consolidate_metadata(group.store)
    root = json.loads(files.pop(METADATA).to_bytes())
    listed = root["consolidated_metadata"]["metadata"]
    for name, array in arrays.items():
        first = firsts[repr(array)]
        listed[name], files[f"{name}/{METADATA}"] = listed[first], files[f"{first}/{METADATA}"]
    listed.pop(SCRATCH, None)
    contents = {path: buffer.to_bytes() for path, buffer in sorted(files.items())}
    return contents | {METADATA: json.dumps(root, indent=2, sort_keys=True).encode()}


def stored_shards(files: Iterable[str]) -> set[int]:
    """The shards among an array's files. A shard's file appears whole or not at all."""
    return {int(match[1]) for file in files if (match := re.fullmatch(SHARD, file))}
