"""Opens a Zarr group in any store, for reading."""

import asyncio
from typing import Any

import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import MemoryStore

from fastbody.datasets.stores import WHOLE, Folder, Store


def open_group(store: Store) -> Any:
    return zarr.open_group(
        store.path if isinstance(store, Folder) else _Remote(store), mode="r", zarr_format=3
    )


class _Remote(MemoryStore):
    """With consolidated metadata, zarr-python needs only `get` to read."""

    def __init__(self, store: Store) -> None:
        super().__init__(read_only=True)
        self._source = store

    def __str__(self) -> str:
        return str(self._source)

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        match byte_range:
            case RangeByteRequest(start, end):
                span = slice(start, end)
            case OffsetByteRequest(offset):
                span = slice(offset, None)
            case SuffixByteRequest(suffix):
                span = slice(-suffix, None)
            case _:
                span = WHOLE
        content = await asyncio.to_thread(self._source.read, key, span)
        buffer = (prototype or default_buffer_prototype()).buffer
        return None if content is None else buffer.from_bytes(content)
