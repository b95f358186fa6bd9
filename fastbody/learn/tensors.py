"""Files of named tensors. They appear whole or not at all, hold no code, and carry a checksum."""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from fastbody.errors import FastbodyError

Tensors = dict[str, torch.Tensor]

PARTIAL = ".partial"
MOST_BYTES = 1 << 30


def replace_file(path: Path, content: bytes) -> None:
    """Write a file atomically, and flush it to the disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise FastbodyError(
            f"cannot write {path}: {error.strerror}. Once that is mended, the same command resumes."
        ) from error


def check_file(path: Path, most_bytes: int) -> None:
    if not path.is_file():
        raise FastbodyError(f"{path} is missing. Was a copy cut short?")
    if path.stat().st_size > most_bytes:
        raise FastbodyError(f"{path} is larger than the limit of {most_bytes >> 20:,} MB")


def save_tensors(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    replace_file(path, safetensors.torch.save(plain, {"crc32": _checksum(plain)}))


def load_tensors(path: Path, cure: str = "") -> Tensors:
    """Read what `save_tensors` wrote, onto the CPU. `cure` ends the message about any damage."""
    check_file(path, MOST_BYTES)
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if (file.metadata() or {}).get("crc32") != _checksum(tensors):
                raise ValueError("its checksum does not match")
    except (safetensors.SafetensorError, RuntimeError, ValueError) as error:
        raise FastbodyError(f"{path} is truncated or damaged ({error}). {cure}".strip()) from error
    return tensors


def with_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Tensors:
    """Undo `with_prefix`, leaving out all other tensors."""
    start = f"{prefix}."
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def _checksum(tensors: Tensors) -> str:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return f"{value:08x}"
