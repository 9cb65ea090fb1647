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
from corpus_assets.store.entries import Entry, in_bucket, is_hidden, on_disk
from corpus_assets.store.identity import digest

# By ending, a reader in `stages.read` or a converter in `stages.convert`.
FORMATS = {
    **dict.fromkeys(["", ".txt", ".text", ".md"], "text"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow"),
    **{f".{name}": name for name in ("json", "csv", "tsv")},
}
_COMPRESSIONS = {".zstd": ".zst"} | {ending: ending for ending in (".gz", ".zst", ".bz2", ".xz")}
_OTHER_FORMATS = {".zip", ".tar", ".tgz", ".7z", ".rar", ".xlsx", ".xls", ".docx", ".pdf"}
_NOTES = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|(dataset_infos?|dataset_dict|state)\.json|cache-[0-9a-f]{16}\w*\.arrow|_success",
    re.IGNORECASE,
)
UNKNOWN_ENDING = "not named as data"
_FORMAT_HELP = (
    "Data files end in .txt, .jsonl, .json, .csv, .tsv, .parquet or .arrow, then perhaps .gz, .zst, .bz2 or .xz."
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


def list_raw(settings: Settings) -> Listing:
    raw, out = (f"{place.resolve() if isinstance(place, Path) else place}/" for place in (settings.raw, settings.out))
    if raw == out or raw.startswith((f"{out}datasets/", f"{out}store/")):
        raise SettingsError(f"A build would write over the raw data in {settings.raw}. Choose another output folder.")
    advice = "Give one as RAW, or set `raw` in corpus.toml."
    return list_files(settings.raw, settings.read, settings.hub, settings.out, advice)


def list_files(place: Place, settings: Read, hub: Hub | None, out: Place, advice: str) -> Listing:
    entries, revision = _entries(place, hub, out, advice)
    if entries and not entries[0].name:
        entry, main = replace(entries[0], name=entries[0].path.rpartition("/")[2]), settings.of("main")
        if entry.problem or (_endings(entry.name)[1] in _OTHER_FORMATS and main.format == "auto"):
            raise SettingsError(f"{place} is not a file that can be read. {_FORMAT_HELP}")
        return Listing({"main": [_describe(entry, main)]}, {}, revision)

    sources, passed_over, settings_of = defaultdict(list), {}, cache(settings.of)
    for entry in entries:
        source = _source_of(entry.name, settings)
        if reason := entry.problem or _why_not(entry.name, settings_of(source)):
            passed_over[entry.name] = reason
        else:
            sources[source].append(_describe(entry, settings_of(source)))
    if not sources:
        others = "".join(f" Passed over {name}: {reason}." for name, reason in list(passed_over.items())[:3])
        raise EmptyRawError(f"{place} holds no data file.{others} {_FORMAT_HELP}")
    in_order = {source: sorted(files, key=lambda file: file.name) for source, files in sorted(sources.items())}
    return Listing(in_order, passed_over, revision)


def _entries(place: Place, hub: Hub | None, out: Place, advice: str) -> tuple[list[Entry], str | None]:
    if isinstance(place, Path):
        if not place.exists():
            raise SettingsError(f"There is no file or folder {place}. {advice}")
        return on_disk(place, out.resolve() if isinstance(out, Path) else None), None
    if place.startswith("s3://"):
        return in_bucket(place), None
    from corpus_assets.store.hub_files import on_hub

    return on_hub(place, hub)


def _why_not(name: str, settings: Read) -> str | None:
    if is_hidden(name):
        return "hidden"
    if _NOTES.fullmatch(name.rpartition("/")[2]):
        return "a note"
    if _matches(name, settings.exclude):
        return "it matches `exclude`"
    if settings.include and not _matches(name, settings.include):
        return "it does not match `include`"
    ending = _endings(name)[1]
    named = ending and ending not in _OTHER_FORMATS and any(ending in pattern.lower() for pattern in settings.include)
    return None if ending in FORMATS or named else UNKNOWN_ENDING


def _matches(name: str, patterns: list[str]) -> bool:
    """A pattern may fit any run of the path's parts, so it can name a file or a folder at any depth."""
    forms = {form.strip("/").lower() for one in patterns for form in (one, one.replace("**/", ""))}
    return any(fnmatchcase(f"/{name.lower()}/", f"*/{form.removeprefix('./')}/*") for form in forms)


def _endings(name: str) -> tuple[str, str, str]:
    """The stem, the ending of the format, and that of the compression."""
    path = Path(name)
    if compression := _COMPRESSIONS.get(path.suffix.lower(), ""):
        path = Path(path.stem)
    return path.stem, path.suffix.lower(), compression


def _source_of(name: str, settings: Read) -> str:
    first, *below = os.fsencode(name).decode(errors="backslashreplace").split("/")
    if below:
        return first
    return _endings(first)[0] if settings.sources == "files" else "main"


def _describe(entry: Entry, settings: Read) -> RawFile:
    _, ending, compression = _endings(entry.name)
    kind = FORMATS.get(ending, "text") if settings.format == "auto" else settings.format
    return RawFile(entry.name, entry.path, kind, compression, entry.size, entry.signature)
