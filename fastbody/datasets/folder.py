"""What a store holds: nothing, an unfinished dataset, a finished one, or something else."""

import json
import re
from collections.abc import Iterable
from typing import Any

from fastbody.datasets.schema import FORMAT, METADATA, SHARD
from fastbody.datasets.stores import LOCK, PARTIAL, Store

UNFINISHED = "fastbody-unfinished.json"

Attributes = dict[str, Any]


def finished_attributes(store: Store) -> Attributes | None:
    """The attributes of the finished dataset in `store`, if there is one."""
    attributes = read_json(store, METADATA).get("attributes")
    return attributes if _is_ours(attributes) and attributes.get("complete") is True else None


def unfinished_attributes(store: Store) -> Attributes | None:
    """The attributes of the dataset that a run began in `store`, if there is one."""
    attributes = read_json(store, UNFINISHED)
    return attributes if _is_ours(attributes) else None


def is_vacant(store: Store) -> bool:
    """Whether `store` is missing, or empty but for what a run leaves before its first write."""
    return store.entries() <= {LOCK, UNFINISHED + PARTIAL}


def discard(store: Store, arrays: Iterable[str]) -> None:
    """Delete the files of some arrays and no others; all metadata first, so none reads as zeros."""
    contents = store.contents(filter(is_array_name, arrays))
    own = [
        f"{array}/{name}"
        for array, names in contents.items()
        for name in names
        if re.fullmatch(f"({METADATA}|{SHARD})({PARTIAL})?", name)
    ]
    store.delete([name for name in own if name.endswith(METADATA)])
    store.delete([name for name in own if not name.endswith(METADATA)])


def is_array_name(name: Any) -> bool:
    """Names come from files, and must not lead out of the store."""
    return isinstance(name, str) and re.fullmatch(r"[^./\\:][^/\\:]*", name) is not None


def read_json(store: Store, name: str) -> Any:
    """The object in a file, or an empty one."""
    stored = store.read(name)
    try:
        content = json.loads(stored or b"")
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _is_ours(attributes: Any) -> bool:
    return (
        isinstance(attributes, dict)
        and attributes.get("format") == FORMAT
        and isinstance(attributes.get("arrays"), list)
    )
