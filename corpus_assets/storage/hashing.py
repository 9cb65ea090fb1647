"""The hashes that name what is stored, and the library versions that go into them."""

import hashlib
import json
from functools import cache
from importlib import metadata
from typing import IO

import xxhash


def digest(*parts: object) -> str:
    """Hash JSON-like values. The result is the same on every machine."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def content_digest(file: IO[bytes]) -> str:
    """Hash a file from its start."""
    file.seek(0)
    return str(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())  # type: ignore[call-overload]


@cache
def version_of(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
