"""The layout of a dataset in Zarr v3."""

import json
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

FORMAT = "fastbody-synthetic"
FORMAT_VERSION = 1
METADATA = "zarr.json"

_FLAT: Any = {"name": "default", "separator": "."}  # shard 3 of an image is the file c.3.0.0.0


@dataclass(frozen=True)
class Array:
    """An array that is stored in shards along its first dimension, one file each."""

    dtype: str
    dimensions: dict[str, int]  # names and sizes, in order
    shard_rows: int | None = None  # None for an array that is written whole
    chunk: tuple[int, ...] | None = None  # what a reader must decode at least; a shard by default
    attributes: dict[str, str] = field(default_factory=dict)


def metadata_files(
    arrays: Mapping[str, Array],
    coordinates: Mapping[str, Iterable[str]],
    attributes: dict[str, Any],
) -> dict[str, bytes]:
    """Return every file of a dataset but its shards, by relative path, with the root's last."""
    files: dict[str, Any] = {}
    group = zarr.create_group(files, attributes=attributes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)  # about consolidated metadata
        for name, array in arrays.items():
            shape = tuple(array.dimensions.values())
            shard = (array.shard_rows or shape[0], *shape[1:])
            group.create_array(
                name,
                shape=shape,
                dtype=array.dtype,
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
    contents = {path: buffer.to_bytes() for path, buffer in sorted(files.items())}
    return contents | {METADATA: json.dumps(root, indent=2, sort_keys=True).encode()}


def stored_shards(array: Path) -> set[int]:
    """The shards in an array's folder. A shard's file appears whole or not at all."""
    matches = (re.fullmatch(r"c\.(\d+)(\.0)*", file.name) for file in array.glob("c.*"))
    return {int(match[1]) for match in matches if match}
