"""Input formats that hold other files: zip and tar. Members are read as streams, and no name is ever used as a path."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, Self

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.formats.rows import Format, Member
from corpus_assets.steps.read.records.bad_records import CUT_SHORT

_BLOCK_BYTES = 1 << 16
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # flags of a zip member
_NOT_A_FILE = "not a regular file"
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, OSError, ValueError, NotImplementedError, lzma.LZMAError, zlib.error)


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    try:
        archive = zipfile.ZipFile(stream)
    except _ZIP_ERRORS as error:
        raise _damaged(error) from None
    for info in archive.infolist():
        name = info.filename
        if not info.flag_bits & _UTF8_NAME:
            with suppress(UnicodeError):  # macOS and Linux write UTF-8 without the flag
                name = name.encode("cp437").decode()
        if not name.endswith(("/", "\\")):
            problem = _NOT_A_FILE if stat.S_ISLNK(info.external_attr >> 16) else None
            yield Member(name, info.file_size, _zip_blocks(archive, info), problem)


def _zip_blocks(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise BadRecordError(0, "it is encrypted. Unpack it into RAW with its password.")
    try:
        with archive.open(info) as member:
            yield from iter(partial(member.read, _BLOCK_BYTES), b"")
    except NotImplementedError:
        method = zipfile.compressor_names.get(info.compress_type, info.compress_type)  # type: ignore[attr-defined]
        raise BadRecordError(0, f"its compression method ({method}) cannot be read. Unpack it into RAW.") from None
    except _ZIP_ERRORS as error:
        raise _damaged(error) from None


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    is_reported = False

    def blocks(member: Any, size: int) -> Iterator[bytes]:
        nonlocal is_reported
        try:
            while size:
                if not (block := member.read(min(size, _BLOCK_BYTES))):
                    raise tarfile.ReadError("unexpected end of data")
                size -= len(block)
                yield block
        except tarfile.TarError as error:
            is_reported = True
            raise _damaged(error) from None

    try:
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictTarInfo, encoding="utf-8") as archive:
            for info in archive:
                if info.isfile():
                    # At a cut, tarfile's own reader discards all that its last read has got.
                    member = archive.extractfile(info) if info.issparse() else archive.fileobj
                    yield Member(info.name, info.size, blocks(member, info.size))
                elif not info.isdir():
                    yield Member(info.name, 0, iter(()), _NOT_A_FILE)
            if any(block.strip(b"\0") for block in iter(partial(archive.fileobj.read, _BLOCK_BYTES), b"")):
                raise tarfile.ReadError("there is data after its end mark")
    except tarfile.TarError as error:
        if not is_reported:
            raise _damaged(error) from None


class _StrictTarInfo(tarfile.TarInfo):
    """Fails at a header that is missing or damaged, which tarfile would take for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


def _damaged(error: Exception) -> Exception:
    if getattr(error, "errno", None):  # the disk failed, not the file
        return error
    return BadRecordError(0, CUT_SHORT.format(str(error) or "it ends too soon"))


ARCHIVES = [
    Format("zip", [".zip"], "zip", None, is_binary=True, members=zip_members),
    Format("tar", [".tar"], "tar", None, members=tar_members),
]
