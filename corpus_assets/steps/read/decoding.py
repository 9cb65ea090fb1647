"""Decompresses and decodes a file into UTF-8 with line feeds, block by block."""

import bz2
import codecs
import io
import lzma
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from isal import igzip_lib

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.records.bad_records import CUT_SHORT, bad_record
from corpus_assets.steps.read.zstd_dictionary import dictionary_frame_size, dictionary_in

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 1 << 16
_TAR_HEADER_BYTES = 512
_MEMBERS_KEPT = 10_000  # more than a reader is ever ahead by
_HOLE, _MOST_PADDING = bytes(128), 1024
_POINTERS = (b"version https://git-lfs.github.com/spec/", b"/annex/objects/")
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    ".zst": partial(zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31}),  # for --long
    ".bz2": bz2.BZ2Decompressor,
    ".xz": lzma.LZMADecompressor,
}
_BOMS = {  # longest first: UTF-32's begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

# What cannot be decoded becomes a byte that UTF-8 never has, so that the reader names its line.
codecs.register_error("corpus-assets", lambda error: ("\udcff", error.end))


def blocks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, BLOCK_BYTES), b"")


class Blocks:
    """A file's decompressed blocks. If the file is damaged, they end early and `damage` is a bad-record marker."""

    def __init__(self, stored: Iterable[bytes], compression: str, on_block: Callable[[int], object] = int) -> None:
        self._compression, self.on_block = compression, on_block  # which is told the size of each block
        self.damage, self._bytes_read = b"", 0
        self._member_ends = deque([(0, 0)], _MEMBERS_KEPT)  # positions in the content, and in the file
        rest = self._until_damage(stored)
        head = next(rest, b"")
        if head.startswith(_POINTERS) and len(head) < 1024:
            cure = "git annex get" if b"annex" in head[:20] else "git lfs pull"
            raise BadRecordError(0, f"it is only a pointer to the data, which git keeps elsewhere. Run `{cure}`.")
        content, start = self._decompressed(chain([head], rest)), b""
        while len(start) < _TAR_HEADER_BYTES and (block := next(content, None)) is not None:
            start += block
        self.is_tar = start[257:262] == b"ustar" and b"\0" in start[:157]
        self._content = chain([start], content)

    def __iter__(self) -> Iterator[bytes]:
        for block in self._content:
            self.on_block(len(block))
            yield block

    def position_in_file(self, position: int) -> int | None:
        """Return where reading can start to get the content from a position that was just passed, if anywhere."""
        return dict(self._member_ends).get(position) if self._compression else position

    def text(self) -> Iterator[bytes]:
        """Yield the content up to any long run of NULs, which an unfinished download leaves in place of data."""
        is_first = True
        for block in filter(None, self):
            hole = block.find(_HOLE) if b"\0" in block else -1
            if hole >= 0 or (is_first and not (block[0] or block.strip(b"\0"))):
                yield block[: max(hole, 0)]
                self.damage = bad_record(CUT_SHORT.format("it has a long run of NUL bytes"))
                return
            is_first = False
            yield block

    def _until_damage(self, stored: Iterable[bytes]) -> Iterator[bytes]:
        try:
            for block in stored:
                self._bytes_read += len(block)
                yield block
        except BadRecordError as error:  # from the archive that holds the file
            self.damage = bad_record(error.problem)

    def _decompressed(self, stored: Iterator[bytes]) -> Iterator[bytes]:
        """Yield the blocks, member by member: the libraries' readers take a damaged second member for the end."""
        if not self._compression:
            yield from stored
            return
        data, member, padding, size = next(stored), None, 0, 0
        new_member = _DECOMPRESSORS[self._compression]
        if self._compression == ".zst":
            while len(data) < dictionary_frame_size(data) and (block := next(stored, b"")):
                data += block
            new_member = partial(new_member, zstd_dict=dictionary_in(data))
        while data := data or next(stored, b""):
            padding += len(data) - len(data := data.lstrip(b"\0"))  # members may be padded a little
            if padding > _MOST_PADDING:
                break
            if not data:
                continue
            member, padding = new_member(), 0
            while not member.eof:
                ended = member.needs_input and not (data := data or next(stored, b""))
                try:
                    block, data = member.decompress(data, BLOCK_BYTES), b""
                    if ended and not (block or member.eof):
                        raise EOFError("it ends too soon")
                except (EOFError, OSError, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError) as error:
                    self.damage = self.damage or bad_record(CUT_SHORT.format(error))
                    return
                size += len(block)
                yield block
            data = member.unused_data
            self._member_ends.append((size, self._bytes_read - len(data)))
        if not member or padding > _MOST_PADDING:
            cause = "it has NUL bytes in place of data" if padding else "it has 0 bytes"
            self.damage = self.damage or bad_record(CUT_SHORT.format(cause))


def as_utf8(blocks: Iterable[bytes], encoding: str) -> tuple[Iterator[bytes], int | None]:
    """Return the blocks as UTF-8, and the length of the BOM that was left out, or None if they were transcoded."""
    rest, head = iter(blocks), b""
    while len(head) < BLOCK_BYTES and (block := next(rest, None)) is not None:
        head += block
    encoding = next((name for bom, name in _BOMS.items() if head.startswith(bom)), encoding)
    if head.count(0) > 3 + len(head) / 5 and not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        raise BadRecordError(0, "it is full of NUL bytes. If it is UTF-16, set `encoding = 'utf-16-le'` under [read].")
    carriage_returns_only = b"\r" in head[:BLOCK_BYTES][:-4] and b"\n" not in head[:BLOCK_BYTES]
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and not carriage_returns_only:
        body = head.removeprefix(codecs.BOM_UTF8)
        return chain([body], rest), len(head) - len(body)
    return _transcoded(chain([head], rest), encoding, carriage_returns_only), None


def _transcoded(blocks: Iterable[bytes], encoding: str, carriage_returns_only: bool) -> Iterator[bytes]:
    characters = codecs.getincrementaldecoder(encoding)("corpus-assets")
    decoder = io.IncrementalNewlineDecoder(characters, carriage_returns_only)
    try:
        for block in chain(filter(None, blocks), [b""]):
            yield decoder.decode(block, final=not block).encode(errors="surrogateescape")
    except UnicodeError:  # other decoding errors are found line by line
        problem = f"it has no byte-order mark. Name the order in `encoding`, such as '{encoding}-le'."
        raise BadRecordError(0, problem) from None


def stream_of(blocks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_BlockReader(blocks), BLOCK_BYTES)


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._held = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(held))
        buffer[:size], self._held = held[:size], held[size:]
        return size
