"""Which files of RAW are data, and which source each belongs to."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path

from corpus_assets.errors import EmptyRawError, SettingsError
from corpus_assets.settings import Hub, Place, Read, Settings
from corpus_assets.store.endings import BUILD_FILES, FORMATS, MARKUPS, NOTES, OTHER_FORMATS, STATE_FILES, endings_of
from corpus_assets.store.entries import OUT_NAMES, Entry, in_bucket, is_hidden, on_disk
from corpus_assets.store.identity import digest
from corpus_assets.store.repositories import refuse_a_repository

UNKNOWN_ENDING, CODE, _BUILD_FILE = "not named as data", "code", "a build file"
_FORMAT_HELP = (
    "Data files end in .txt, .md, .jsonl, .json, .csv, .tsv, .parquet or .arrow, then perhaps .gz, .zst, .bz2 or .xz."
)


@dataclass(frozen=True)
class RawFile:
    name: str  # its path in RAW
    path: str  # or URL
    format: str
    compression: str
    size: int
    signature: tuple[int | str, ...]

    @property
    def markup(self) -> str:
        """If it is plain text: "none", "code", or a language of `stages.markup`."""
        return MARKUPS.get(endings_of(self.name)[1], "code" if BUILD_FILES.fullmatch(Path(self.name).name) else "none")

    @property
    def likely_text_bytes(self) -> int:
        return self.size * (4 if self.compression or self.format == "parquet" else 1)


@dataclass(frozen=True)
class Listing:
    sources: dict[str, list[RawFile]]  # sorted, as are the files of each
    passed_over: dict[str, str]  # with the reason
    revision: str | None = None  # the commit of a dataset on the Hub

    def signature(self, source: str) -> str:
        return self._signatures.get(source, "")

    @cached_property
    def _signatures(self) -> dict[str, str]:
        return {source: digest([(f.name, f.signature) for f in files]) for source, files in self.sources.items()}


def raw_digest(raw: Place) -> str:
    """Return a name for the place of RAW. Another revision of a dataset on the Hub is the same place."""
    return digest(re.sub(r"^(hf://[^@]*)@(refs/\w+/)?[^/]*", r"\1", str(raw)))


def list_raw(settings: Settings) -> Listing:
    out = settings.out
    places = [settings.raw, out, *(out / name if isinstance(out, Path) else f"{out}/{name}" for name in OUT_NAMES)]
    raw, top, *written = (f"{place.resolve() if isinstance(place, Path) else place}/" for place in places)
    if raw == top or raw.startswith(tuple(written)):
        raise SettingsError(f"A build would write over the raw data in {settings.raw}. Choose another output folder.")
    advice = "Give one as RAW, or set `raw` in corpus.toml."
    return list_files(settings.raw, settings.read, settings.hub, settings.out, advice)


def list_files(place: Place, settings: Read, hub: Hub | None, out: Place, advice: str) -> Listing:
    entries, revision = _entries(place, hub, out, advice)
    if entries and not entries[0].name:
        entry, main = replace(entries[0], name=entries[0].path.rpartition("/")[2]), settings.of("main")
        if entry.problem or (endings_of(entry.name)[1] in OTHER_FORMATS and main.format == "auto"):
            raise SettingsError(f"{place} is not a file that can be read. {_FORMAT_HELP}")
        return Listing({"main": [_describe(entry, main)]}, {}, revision)

    sources, passed_over, settings_of = defaultdict(list), {}, cache(settings.of)
    for entry in entries:
        source = _source_of(entry.name, settings)
        if reason := entry.problem or _why_not(entry.name, settings_of(source)):
            passed_over[entry.name] = reason
        else:
            sources[source].append(_describe(entry, settings_of(source)))
    if hub is not None:  # evaluation files have none, and no `include` either
        code = {entry.name: entry.size for entry in entries if passed_over.get(entry.name) == CODE}
        data = {file.name: file.size for files in sources.values() for file in files}
        refuse_a_repository(place, code, data, passed_over, lambda name: settings_of(_source_of(name, settings)))
    if not sources:
        others = "".join(f" Passed over {name}: {reason}." for name, reason in list(passed_over.items())[:3])
        raise EmptyRawError(f"{place} holds no data file.{others} {_FORMAT_HELP}")
    in_order = {source: sorted(files, key=lambda file: file.name) for source, files in sorted(sources.items())}
    return Listing(in_order, passed_over, revision)


def _entries(place: Place, hub: Hub | None, out: Place, advice: str) -> tuple[list[Entry], str | None]:
    if isinstance(place, Path):
        if not place.exists():
            raise SettingsError(f"There is no file or folder {place}. {advice}")
        return on_disk(place, out if isinstance(out, Path) else None), None
    if place.startswith("s3://"):
        return in_bucket(place, out if isinstance(out, str) else None), None
    from corpus_assets.store.hub_files import on_hub

    return on_hub(place, hub)


def _why_not(name: str, settings: Read) -> str | None:
    file, ending = name.rpartition("/")[2], endings_of(name)[1]
    if is_hidden(name):
        return "hidden"
    if STATE_FILES.fullmatch(file):
        return "a note"
    patterns = (pattern.rpartition("/")[2] for pattern in settings.include)
    if not _matches(file, [pattern for pattern in patterns if pattern.strip("*")]):
        if NOTES.fullmatch(file):
            return "a note"
        if BUILD_FILES.fullmatch(file):
            return _BUILD_FILE
    if _matches(name, settings.exclude):
        return "it matches `exclude`"
    if settings.include and not _matches(name, settings.include):
        return "it does not match `include`"
    named = ending and ending not in OTHER_FORMATS and any(ending in pattern.lower() for pattern in settings.include)
    if ending in FORMATS or named:
        return None
    return CODE if MARKUPS.get(ending) == "code" else UNKNOWN_ENDING


def _matches(name: str, patterns: list[str]) -> bool:
    """A pattern may fit any run of the path's parts, so it can name a file or a folder at any depth."""
    forms = {form.strip("/").lower() for one in patterns for form in (one, one.replace("**/", ""))}
    return any(fnmatchcase(f"/{name.lower()}/", f"*/{form.removeprefix('./')}/*") for form in forms)


def _source_of(name: str, settings: Read) -> str:
    first, *below = os.fsencode(name).decode(errors="backslashreplace").split("/")
    if below:
        return first
    return endings_of(first)[0] if settings.sources == "files" else "main"


def _describe(entry: Entry, settings: Read) -> RawFile:
    _, ending, compression = endings_of(entry.name)
    kind = FORMATS.get(ending, "text") if settings.format == "auto" else settings.format
    return RawFile(entry.name, entry.path, kind, compression, entry.size, entry.signature)
