"""Input formats that hold other files: zip and tar. Members are read as streams, and no name is ever used as a path.

`max_expansion` counts the bytes at every level, so a member of a tar archive counts twice. A zip member that is
encrypted, or compressed by a method that Python lacks, such as Deflate64, is a bad record.
"""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, Self

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.formats.rows import Format, Member
from corpus_assets.steps.read.records.bad_records import CUT_SHORT

_BLOCK_BYTES = 1 << 16
_ENCRYPTED = 0x1  # a flag of a zip member
_MOST_TAR_PADDING = 100_000  # NUL bytes between archives that were joined; more are a hole in a download
_NOT_A_FILE = "not a regular file"
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, OSError, ValueError, NotImplementedError, lzma.LZMAError, zlib.error)


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    from corpus_assets.steps.read.formats.zip_names import member_names  # not at the top, since `status` imports this

    try:
        archive = zipfile.ZipFile(stream)
    except _ZIP_ERRORS as error:
        raise _damaged(error) from None
    for info, name in zip(archive.infolist(), member_names(archive.infolist()), strict=True):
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
        with tarfile.open(
            fileobj=stream, mode="r|", tarinfo=_StrictTarInfo, encoding="utf-8", ignore_zeros=True
        ) as archive:
            end = 0  # of the last member
            for info in archive:
                if info.offset - end > _MOST_TAR_PADDING:
                    raise tarfile.ReadError("it has NUL bytes in place of members")
                end = archive.offset
                if info.isfile():
                    # At a cut, tarfile's own reader discards all that its last read has got.
                    member = archive.extractfile(info) if info.issparse() else archive.fileobj
                    yield Member(info.name, info.size, blocks(member, info.size))
                elif not info.isdir():
                    yield Member(info.name, 0, iter(()), _NOT_A_FILE)
            if archive.offset == end:
                raise tarfile.ReadError("it has no end mark")
    except tarfile.TarError as error:
        if not is_reported:
            raise _damaged(error) from None


class _StrictTarInfo(tarfile.TarInfo):
    """Fails at a damaged header, which tarfile would pass over or take for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError | tarfile.EmptyHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


def _damaged(error: Exception) -> Exception:
    if getattr(error, "errno", None):  # the disk failed, not the file
        return error
    return BadRecordError(0, CUT_SHORT.format(str(error) or "it ends too soon"))


ARCHIVES = [
    Format("zip", [".zip"], "zip", None, is_binary=True, revision=2, members=zip_members),
    Format("tar", [".tar"], "tar", None, revision=2, members=tar_members),
]
