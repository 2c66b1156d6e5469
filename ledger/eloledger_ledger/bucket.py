"""Requests to an S3 server, with this project's errors. No credentials are sought beyond those that were given.

Each process takes its endpoint and keys from its own environment, so no secret travels with a store.
"""

import functools
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from obstore import exceptions
from obstore.store import S3Store as Client

from eloledger_ledger.disk import Bytes
from eloledger_model.errors import InputError, StorageError

USE_ROLE = "ELOLEDGER_S3_USE_ROLE"

_WRITE = "eloledger-write"
_RETRIES: Any = {"max_retries": 5, "retry_timeout": timedelta(seconds=15)}


class Object(NamedTuple):
    data: memoryview
    version: str


class Bucket(NamedTuple):
    """The objects under one prefix."""

    name: str
    prefix: str

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix}".rstrip("/")

    @classmethod
    def at(cls, address: str) -> Bucket:
        name, _, prefix = address.partition("://")[2].rstrip("/").partition("/")
        parts = [name, *prefix.split("/")] if prefix else [name]
        if not all(re.fullmatch(r"[\w.=-]+", part, re.ASCII) and part.strip(".") for part in parts):
            raise InputError("An S3 address is s3://BUCKET/PREFIX, made of letters, digits and . _ = - alone.")
        return cls(name, prefix)

    def get(self, key: str) -> Object:
        with self._asking() as client:
            found = client.get(key)
            version = found.meta["e_tag"] or ""
            return Object(memoryview(found.bytes()), version)

    def exists(self, key: str) -> bool:
        try:
            with self._asking() as client:
                client.head(key)
        except FileNotFoundError:
            return False
        return True

    def put(self, key: str, data: Bytes, *, replacing: str | None = None) -> None:
        """Raises `FileExistsError` unless the key is free, or holds the version that this is `replacing`."""
        mode: Any = "create" if replacing is None else {"e_tag": replacing}
        write = uuid.uuid4().hex
        try:
            with self._asking() as client:
                try:
                    client.put(key, data, mode=mode, attributes={_WRITE: write}, use_multipart=False)
                except exceptions.AlreadyExistsError, exceptions.PreconditionError:
                    # A request whose answer was lost is sent again, and then finds its own object in the way.
                    if client.get(key, options={"head": True}).attributes.get(_WRITE) != write:
                        raise FileExistsError(f"{self}/{key}") from None
        except FileNotFoundError:
            raise StorageError(
                f"Cannot write {self}/{key}: another write got in its way, or the bucket is gone."
            ) from None

    def keys(self, folder: str, after: str | None = None) -> Iterator[str]:
        """In order, fetched a page at a time."""
        with self._asking() as client:
            for page in client.list(folder, offset=after, chunk_size=1000):
                yield from (found["path"] for found in page)

    def top_level(self) -> set[str]:
        with self._asking() as client:
            found = client.list_with_delimiter()
        return {*found["common_prefixes"], *(file["path"] for file in found["objects"])} - {""}

    def delete(self, keys: list[str]) -> None:
        with self._asking() as client:
            client.delete(keys)

    @contextmanager
    def _asking(self) -> Iterator[Client]:
        try:
            yield _client(self, endpoint(), tuple(_credentials(self).items()))
        except exceptions.BaseError as error:
            reason = str(error).partition("\n\nDebug source")[0]
            if "NoSuchBucket" in reason:
                raise InputError(f"There is no bucket {self.name}. Create it first.") from None
            if "403 Forbidden" in reason or "401 Unauthorized" in reason:
                raise StorageError(f"{self} refuses these credentials: {reason}") from None
            raise StorageError(f"Cannot use {self}. Every acknowledged attempt is safe. ({reason})") from None


def endpoint() -> str | None:
    names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    return next(filter(None, map(os.environ.get, names)), None)


def _credentials(bucket: Bucket) -> dict[str, str]:
    """Given none, obstore would ask the machine's metadata address for some."""
    keys = {name: os.environ.get(f"AWS_{name.upper()}", "") for name in ("access_key_id", "secret_access_key")}
    if all(keys.values()):
        return keys
    if os.environ.get(USE_ROLE) == "1":
        return {}
    raise InputError(
        f"{bucket} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. To use the role of this machine or pod "
        f"instead, set {USE_ROLE}=1."
    )


@functools.lru_cache(maxsize=32)
def _client(bucket: Bucket, server: str | None, credentials: tuple[tuple[str, str], ...]) -> Client:
    if server and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", server, re.ASCII):
        raise InputError("AWS_ENDPOINT_URL must look like https://HOST or http://HOST:PORT.")
    config: Any = {"conditional_put": "etag", **dict(credentials)}
    options: Any = {"allow_http": bool(server and server.startswith("http:")), "timeout": "5m", "read_timeout": "30s"}
    return Client(
        bucket.name, prefix=bucket.prefix or None, config=config, client_options=options, retry_config=_RETRIES
    )
