"""From the bytes of a file to UTF-8 with line feeds, block by block."""

import bz2
import codecs
import io
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from isal import igzip_lib

from corpus_assets.errors import BadRecordError
from corpus_assets.stages.faults import fault

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 1 << 16
CUT_SHORT = "the file is damaged or cut short ({}); nothing after this can be read. Copy it again."
_HOLE, _MOST_PADDING = bytes(128), 1024
_POINTERS = (b"version https://git-lfs.github.com/spec/", b"/annex/objects/")
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    ".gz": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    ".zst": lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),  # for --long
    ".bz2": bz2.BZ2Decompressor,
    ".xz": lzma.LZMADecompressor,
}
_MARKS = {  # longest first: UTF-32's begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

# What cannot be decoded becomes a byte that UTF-8 never has, so that the reader names its line.
codecs.register_error("corpus-assets", lambda error: ("\udcff", error.end))


class Blocks:
    """A file's content. If an archive is damaged, they end early, and `damage` then holds the fault."""

    def __init__(self, file: IO[bytes], compression: str) -> None:
        self._compression = compression
        self.damage = b""
        head = file.read(BLOCK_BYTES)
        if head.startswith(_POINTERS) and len(head) < 1024:
            cure = "git annex get" if b"annex" in head[:20] else "git lfs pull"
            raise BadRecordError(0, f"it is only a pointer to the data, which git keeps elsewhere. Run `{cure}`.")
        self._blocks = chain([head], iter(partial(file.read, BLOCK_BYTES), b""))

    def text(self) -> Iterator[bytes]:
        """Yield the content up to any long run of NULs, which a download leaves where it has not got to."""
        seen = b""
        for block in filter(None, self):
            if len(seen) < 512 and (seen := seen + block[:512])[257:262] == b"ustar" and b"\0" in seen[:100]:
                raise BadRecordError(0, "it is a tar archive, and those are not read. Unpack it into RAW.")
            hole = block.find(_HOLE) if b"\0" in block else -1
            if hole >= 0 or not (block[0] or block.strip(b"\0") or len(seen) > len(block)):
                yield block[: max(hole, 0)]
                self.damage = fault(CUT_SHORT.format("it has a long run of NUL bytes"))
                return
            yield block

    def __iter__(self) -> Iterator[bytes]:
        """The libraries' own file readers take a damaged second member for the end of the file."""
        if not self._compression:
            yield from self._blocks
            return
        data, member, padding = next(self._blocks), None, 0
        while data := data or next(self._blocks, b""):
            padding += len(data) - len(data := data.lstrip(b"\0"))  # members may be padded a little
            if padding > _MOST_PADDING:
                break
            if not data:
                continue
            member, padding = _DECOMPRESSORS[self._compression](), 0
            while not member.eof:
                ended = member.needs_input and not (data := data or next(self._blocks, b""))
                try:
                    block, data = member.decompress(data, BLOCK_BYTES), b""
                    if ended and not (block or member.eof):
                        raise EOFError("it ends too soon")
                except (EOFError, OSError, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError) as error:
                    self.damage = fault(CUT_SHORT.format(error))
                    return
                yield block
            data = member.unused_data
        if not member or padding > _MOST_PADDING:
            self.damage = fault(CUT_SHORT.format("it has NUL bytes in place of data" if padding else "it has 0 bytes"))


def as_utf8(blocks: Iterable[bytes], encoding: str) -> tuple[Iterator[bytes], int | None]:
    """The blocks and, if they are the same bytes as before, how many were left out at the start."""
    rest, head = iter(blocks), b""
    while len(head) < BLOCK_BYTES and (block := next(rest, None)) is not None:
        head += block
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), encoding)
    if head.count(0) > 3 + len(head) / 5 and not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        raise BadRecordError(0, "it is full of NUL bytes. If it is UTF-16, set `encoding = 'utf-16-le'` under [read].")
    carriage_returns_only = b"\r" in head[:BLOCK_BYTES][:-4] and b"\n" not in head[:BLOCK_BYTES]
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and not carriage_returns_only:
        body = head.removeprefix(codecs.BOM_UTF8)
        return chain([body], rest), len(head) - len(body)
    return _transcoded(chain([head], rest), encoding, carriage_returns_only), None


def _transcoded(blocks: Iterable[bytes], encoding: str, carriage_returns_only: bool) -> Iterator[bytes]:
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(encoding)("corpus-assets"), carriage_returns_only
    )
    try:
        for block in chain(filter(None, blocks), [b""]):
            yield decoder.decode(block, final=not block).encode(errors="surrogateescape")
    except UnicodeError:  # other faults of decoding are found line by line
        problem = f"it has no byte-order mark. Name the order in `encoding`, such as '{encoding}-le'."
        raise BadRecordError(0, problem) from None


def stream_of(blocks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Raw(blocks), BLOCK_BYTES)


class _Raw(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._held = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(held))
        buffer[:size], self._held = held[:size], held[size:]
        return size
