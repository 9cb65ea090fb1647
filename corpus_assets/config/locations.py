"""Locations of data: a path, an S3 address or a dataset on the Hub. None may hold a secret."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from corpus_resources.repos import URL

PLUG_IN = r"(.+\.py|\w[\w.]*):[\w.]+"  # a function of the user's: `file.py:function` or `module:function`
_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)


def as_location(value: Any) -> Any:
    """Return a URL as a checked string, and a path as a `Path`.

    >>> as_location("S3://bucket/raw/"), as_location("raw/")
    ('s3://bucket/raw', PosixPath('raw'))
    """
    if not (isinstance(value, str) and (scheme := _SCHEME.match(value))):
        return Path(value) if isinstance(value, str) else value
    refuse_password(value)
    url = scheme[0].lower() + value[scheme.end() :].rstrip("/")
    if url.startswith("s3://") and ("//" in url[5:] or re.search(r"\?.*=", url)):
        raise ValueError("an S3 address may hold no `//` and no query; keys and tokens come from the environment")
    if not (URL.fullmatch(url) or re.fullmatch(r"s3://[\w.-]+(/.*)?", url, re.ASCII | re.DOTALL)):
        raise ValueError(f"should be a path, s3://bucket/folder or hf://datasets/owner/name, not {url.split('?')[0]!r}")
    return url


Location = Annotated[Path | str, BeforeValidator(as_location)]


def refuse_password(url: str) -> None:
    if re.match(r"[^/]*@|[^/]*:.*@", url.split("://", 1)[-1]):
        raise ValueError("a URL may hold no key or password; those come from the environment")


def absolute_path(folder: Path, path: Path | str) -> Path:
    # Unlike resolve(), this keeps the name of a symbolic link, whose ending tells the format.
    # And Path.expanduser() would fail on a name that only looks like a home folder.
    return Path(os.path.normpath(folder.absolute() / os.path.expanduser(path)))  # noqa: PTH111


def absolute_location(folder: Path, location: Location) -> Location:
    return absolute_path(folder, location) if isinstance(location, Path) else location


def as_folder(location: Location) -> str:
    """Return a location with a slash after it and no symbolic link in it, so that all inside it begin with that."""
    return f"{location if '://' in str(location) else Path(location).resolve()}/"


def absolute_plug_in(folder: Path, name: str) -> str:
    """Return `file.py:function` with an absolute path. So too for a module in the folder; any other stays as it is."""
    location, _, function = name.rpartition(":")
    if location.endswith(".py"):
        return f"{absolute_path(folder, location)}:{function}"
    module = location.replace(".", "/")
    for file in (f"{module}/__init__.py", f"{module}.py") if module else ():
        if (folder / file).is_file():
            return f"{absolute_path(folder, file)}:{function}"
    return name


def absolute_tokenizer(folder: Path, name: str) -> str:
    """Return the absolute path of a tokenizer's folder. Any other name is a Hub id, and stays as it is."""
    path = absolute_path(folder, name)
    return str(path) if name and path.is_dir() else name
