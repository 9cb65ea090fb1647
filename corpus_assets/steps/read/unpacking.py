"""Opens the files that a raw file stands for: itself or, if it is an archive, each member that is data."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import basename
from typing import IO

from corpus_assets.engine import RawFile
from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.steps.read.decoding import Blocks, blocks_of, stream_of
from corpus_assets.steps.read.files.endings import endings_of
from corpus_assets.steps.read.files.entries import Entry
from corpus_assets.steps.read.files.listing import CODE, describe, why_not
from corpus_assets.steps.read.formats.rows import Format, Member
from corpus_assets.steps.read.records.bad_records import bad_record
from corpus_assets.steps.read.settings import Read
from corpus_resources.files import has_ranges, open_file

FREE_BYTES = 100_000_000  # any archive may expand to this size
MAX_DEPTH = 4  # of archives in archives
_SPOOLED_BYTES = 64_000_000


@dataclass(frozen=True)
class Content:
    """A file with its bytes. Those of a member can be read only until the next member is asked for."""

    file: RawFile
    blocks: Blocks
    stream: IO[bytes] | None = None  # the file as it is stored, unless it is a member

    @property
    def has_ranges(self) -> bool:
        """Whether a worker can read a part of it later."""
        return self.stream is not None and has_ranges(self.file.path)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        if self.stream and not self.file.compression:
            self.stream.seek(0)
            yield self.stream
            return
        with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as copy:
            for block in self.blocks:
                copy.write(block)
            copy.seek(0)
            yield copy


@contextmanager
def naming(file: RawFile, skipped: int = 0) -> Iterator[None]:
    """Give a `BadRecordError` its file and line."""
    try:
        yield
    except BadRecordError as error:
        raise CorpusError(f"{file.path}, line {skipped + error.line + 1}: {error.problem}") from None


@dataclass
class Unpacker:
    """Iterates over the contents of one raw file."""

    file: RawFile
    settings: Read
    formats: Mapping[str, Format]
    passed_over: dict[str, str] = field(default_factory=dict)  # the members that are not data, each with the reason
    _expanded: int = 0  # bytes, at every level: those of a member of a tar count twice

    def __iter__(self) -> Iterator[Content]:
        with open_file(self.file.path, self.file.size) as stream, naming(self.file):
            blocks = Blocks(blocks_of(stream), self.file.compression)
            if self.formats[self.file.format].members or blocks.is_tar:
                blocks.on_block = self._count
            yield from self._contents(Content(self.file, blocks, stream), 0)

    def _contents(self, content: Content, depth: int) -> Iterator[Content]:
        archive, is_told = content.file, False
        kind = self.formats["tar" if content.blocks.is_tar else archive.format]
        if not kind.members:
            yield content
            return
        if depth == MAX_DEPTH:
            raise CorpusError(f"{archive.path}: archives are nested over the limit of {MAX_DEPTH} levels.")
        try:
            with content.seekable() if kind.is_binary else stream_of(content.blocks) as stream:
                for member in kind.members(stream):
                    if inner := self._open(archive, member):
                        yield from self._contents(inner, depth + 1)
                    is_told = bool(inner and inner.blocks.damage)
            damage = b"" if is_told else content.blocks.damage  # an archive that ends in a member is one bad record
        except BadRecordError as error:
            damage = content.blocks.damage or bad_record(error.problem)
        if damage:
            blocks = Blocks([], "")
            blocks.damage = damage
            yield Content(RawFile(archive.name, archive.path, "jsonl", "", 0, ()), blocks)

    def _open(self, archive: RawFile, member: Member) -> Content | None:
        inside = "/".join(part for part in member.name.replace("\\", "/").split("/") if part not in ("", "."))
        entry = Entry(f"{archive.name}/{inside}", f"{archive.path}/{inside}", member.size)
        if reason := member.problem or why_not(entry.name, self._choosing, self.formats):
            pattern = f"{basename(self.file.name)}/*{endings_of(inside)[1]}"
            self.passed_over[entry.name] = f"code; `include` it as {pattern!r}" if reason == CODE else reason
            return None
        self._check(member.size)
        file = describe(entry, self._choosing, self.formats)
        with naming(file):
            return Content(file, Blocks(member.blocks, file.compression, self._count))

    @cached_property
    def _choosing(self) -> Read:
        """The settings that choose members. Only a file that is named as an archive has patterns for them."""
        choosing = self.settings.model_copy(update={"include": [*self.file.include], "exclude": [*self.file.exclude]})
        names_the_archive = self.formats[self.file.format].members and self.settings.format == self.file.format
        return choosing.model_copy(update={"format": "auto"}) if names_the_archive else choosing

    def _count(self, size: int) -> None:
        self._check(size)
        self._expanded += size

    def _check(self, more: int) -> None:
        if self._expanded + more > max(FREE_BYTES, self.settings.max_expansion * self.file.size):
            raise CorpusError(
                f"{self.file.path} expands to over the limit of {self.settings.max_expansion:,} times its size. "
                "If you trust it, raise `max_expansion` under [read]. Otherwise name it in `exclude`."
            )
