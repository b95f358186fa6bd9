"""A prefix in Amazon S3, an S3-compatible server or Google Cloud Storage, through tensorstore.

Credentials never pass through here: tensorstore finds them, in each process.
"""

import functools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import tensorstore as ts

from fastbody.datasets import relay, stores
from fastbody.datasets.lease import leased
from fastbody.datasets.stores import LOCK, WHOLE, Store, StoreError
from fastbody.errors import UsageError

DRIVERS = {"s3": "s3", "gs": "gcs"}
# tensorstore's own 32 retries take a quarter of an hour. These take about a minute.
RETRIES = {"max_retries": 8, "initial_delay": "0.5s", "max_delay": "16s"}
FIRST_RETRIES = {"max_retries": 2, "initial_delay": "0.2s", "max_delay": "1s"}
PATIENCE = 20.0  # seconds, for the first answer, and then between warnings

_log = logging.getLogger("fastbody")


@dataclass(frozen=True)
class Bucket(Store):
    scheme: str
    bucket: str
    prefix: str  # without a slash at either end
    endpoint: str | None = None
    region: str | None = None

    @classmethod
    def at(cls, url: str) -> Self:
        """Errors do not repeat a URL that may hold a secret."""
        scheme, _, rest = url.partition(":")
        if (scheme := scheme.lower()) not in DRIVERS:
            raise UsageError(f"{scheme}:// is not supported: give a path, or an s3:// or gs:// URL")
        bucket, *parts = [part for part in rest.split("/") if part] or [""]
        if not re.fullmatch(r"[A-Za-z0-9][\w.\-]{1,220}[A-Za-z0-9]", bucket) or "?" in rest:
            raise UsageError(
                f"a URL must be {scheme}://BUCKET/PATH, with a bucket's name and no user, key, "
                "port or query. Credentials and the endpoint come from the environment."
            )
        if {".", ".."} & set(parts):
            raise UsageError(
                f"{url} has . or .. in its path, which an object store does not follow"
            )
        return cls(scheme, bucket, "/".join(parts), *(_s3_server() if scheme == "s3" else ()))

    @property
    def path(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.prefix}".rstrip("/")

    @property
    def server(self) -> str:
        return self.endpoint or ("Amazon S3" if self.scheme == "s3" else "Google Cloud Storage")

    def is_object(self) -> bool:
        """Whether the URL names an object, and not only a prefix."""
        above, name = self._split()
        return above.read(name) is not None

    def put(self, content: bytes, overwrite: bool) -> bool:
        """Write the object that the URL names. False if it exists and may not be replaced."""
        above, name = self._split()
        with self.explained():
            root, absent = above.kvstore(), None
            if not overwrite:
                [found] = self.finish([root.read(name)])
                if found.state == "value":
                    return False
                absent = found.stamp.generation
            return bool(self.finish([root.write(name, content, if_equal=absent)])[0].generation)

    def _split(self) -> tuple[Self, str]:
        above, _, name = self.prefix.rpartition("/")
        if not name:
            raise UsageError(f"{self} is a whole bucket; add the name of a file")
        return replace(self, prefix=above), name

    def exists(self) -> bool:
        return bool(self.entries())

    def read(self, name: str, span: slice = WHOLE) -> bytes | None:
        if stores.forked:
            return relay.call(self.read, name, span)
        with self.explained("read"):
            [found] = self.finish([self.kvstore().read(name, byte_range=span)])
        return found.value if found.state == "value" else None

    def entries(self) -> set[str]:
        return {key.partition("/")[0] or key for key in self.contents([""])[""]}

    def contents(self, folders: Iterable[str]) -> dict[str, set[str]]:
        folders = list(folders)
        if stores.forked:
            return relay.call(self.contents, folders)
        with self.explained("read"):
            root = self.kvstore()
            lists = self.finish([(root / f"{own}/" if own else root).list() for own in folders])
        # A web console stands for an empty folder with an object of no name.
        return {
            folder: {key.decode(errors="replace") for key in keys if key}
            for folder, keys in zip(folders, lists, strict=True)
        }

    def size(self) -> None:
        return None

    def absolute(self) -> Self:
        return self

    @contextmanager
    def locked(self) -> Iterator[Callable[[], None]]:
        with leased(self) as confirm:
            # tensorstore takes Google's refusal to list for an empty list. A prefix full of other
            # people's objects would then seem vacant.
            with self.explained("read"):
                near = ts.KvStore.KeyRange(LOCK[:-1], f"{LOCK}0")
                [listed] = self.finish([self.kvstore().list(near)])
            if LOCK.encode() not in listed:
                raise StoreError(f"cannot list {self}: the credentials lack the right to.")
            yield confirm

    def kvstore(self) -> Any:
        return _connect(self)

    def delete(self, names: Iterable[str]) -> None:
        self.write(dict.fromkeys(names))

    def finish(self, futures: Sequence[Any]) -> list[Any]:
        for future in futures:
            while not _answers(future):
                _log.warning("Still waiting for %s.", self)
        return super().finish(futures)

    def reason(self, message: str) -> str:
        """Made of codes alone, because a server's own words may quote a key."""
        server = self.server
        status = re.search(r"http_response_code='(\d+)'", message)
        named = re.search(r"<Code>([A-Za-z]{1,40})</Code>", message)
        code = f"HTTP {status[1]}" + (f", {named[1]}" if named else "") if status else ""
        if curl := re.search(r"CURL error ([A-Za-z ',]+)", message):
            return f"{server} cannot be reached ({curl[1].strip()})"
        if "Failed to resolve aws_region" in message or (status and status[1] == "404"):
            return f"{server} has no bucket named {self.bucket}"
        if status and status[1] == "301":
            return f"the bucket is not in the region {self.region}; set AWS_REGION to its own"
        if status and status[1] in ("401", "403"):
            where = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            where = where if self.scheme == "s3" else "GOOGLE_APPLICATION_CREDENTIALS"
            return f"access is denied ({code}). Check the credentials ({where}) and their rights"
        kind = re.match(r"[A-Z_]*", message)
        return f"the request to {server} failed ({code or (kind and kind[0]) or 'no answer'})"


def _s3_server() -> tuple[str | None, str | None]:
    """The endpoint and the region, from the variables that Amazon's own tools read."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not endpoint:
        return None, region
    if not re.fullmatch(r"https?://[\w.\-\[\]:]+(/[\w.\-/]*)?", endpoint):
        raise UsageError("AWS_ENDPOINT_URL must be http(s)://HOST[:PORT], with no user or query")
    return endpoint.rstrip("/"), region or "us-east-1"


def _answers(future: Any) -> bool:
    try:
        future.exception(timeout=PATIENCE)
    except TimeoutError:
        return False
    return True


@functools.cache
def _connect(place: Bucket) -> Any:
    """A first request with little patience tells a wrong address from a passing fault."""
    driver = DRIVERS[place.scheme]
    spec: dict[str, Any] = {
        "driver": driver,
        "bucket": place.bucket,
        "path": f"{place.prefix}/".lstrip("/"),
    }
    spec |= {k: v for k, v in (("endpoint", place.endpoint), ("aws_region", place.region)) if v}
    if driver == "s3" and os.environ.get("AWS_ACCESS_KEY_ID"):
        # The whole chain would end there too, after logging an error for each file that it misses.
        spec["aws_credentials"] = {"type": "environment"}

    def opened(retries: dict[str, Any]) -> Any:
        return ts.KvStore.open(spec | {f"{driver}_request_retries": retries}).result()

    # In S3, reading from a missing bucket looks like reading a missing file; listing does not.
    first = (opened(FIRST_RETRIES) / f"{LOCK}/").list()
    if not _answers(first):
        first.cancel()
        raise StoreError(f"cannot reach {place}: no answer from {place.server} in {PATIENCE:g} s.")
    first.result()
    return opened(RETRIES)
