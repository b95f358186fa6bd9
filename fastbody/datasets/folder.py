"""What a folder holds: nothing, an unfinished dataset, a finished one, or something else."""

import json
from pathlib import Path
from typing import Any

from fastbody.datasets.schema import FORMAT, METADATA

UNFINISHED = "fastbody-unfinished.json"
LOCK = "fastbody.lock"
PARTIAL = ".__lock"  # the ending of a file that tensorstore is still writing

Attributes = dict[str, Any]


def finished_attributes(folder: Path) -> Attributes | None:
    """The attributes of the finished dataset in `folder`, if there is one."""
    attributes = _read(folder / METADATA).get("attributes")
    return attributes if _is_ours(attributes) and attributes.get("complete") is True else None


def unfinished_attributes(folder: Path) -> Attributes | None:
    """The attributes of the dataset that a run began in `folder`, if there is one."""
    attributes = _read(folder / UNFINISHED)
    return attributes if _is_ours(attributes) else None


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is missing, or empty but for what a run leaves before its first write."""
    ours = LOCK, UNFINISHED + PARTIAL
    return not folder.exists() or (
        folder.is_dir() and all(e.name in ours for e in folder.iterdir())
    )


def _is_ours(attributes: Any) -> bool:
    return (
        isinstance(attributes, dict)
        and attributes.get("format") == FORMAT
        and isinstance(attributes.get("arrays"), list)
    )


def _read(file: Path) -> Any:
    try:
        content = json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
