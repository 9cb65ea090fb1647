"""Which files of RAW are data, and which source each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from corpus_assets.config import Hub, Location, Settings
from corpus_assets.config.locations import as_folder
from corpus_assets.description import DESCRIPTION, SNAPSHOT, parse_description
from corpus_assets.engine import Listing, RawFile
from corpus_assets.errors import EmptyRawError, SettingsError
from corpus_assets.steps.read.files.endings import (
    BINARY_FORMATS,
    BUILD_FILES,
    MARKED_UP_FORMATS,
    MARKUPS,
    NOTES,
    STATE_FILES,
    companions,
    endings_of,
)
from corpus_assets.steps.read.files.entries import OUT_NAMES, Entry, in_bucket, is_hidden, on_disk
from corpus_assets.steps.read.files.repositories import refuse_a_repository
from corpus_assets.steps.read.formats import FORMATS, formats_by_name
from corpus_assets.steps.read.formats.rows import Format
from corpus_assets.steps.read.pinned import only_pinned
from corpus_assets.steps.read.settings import Read
from corpus_assets.storage import Disk, digest, open_store, version_of

UNKNOWN_ENDING, CODE = "not named as data", "code"


def raw_digest(raw: Location) -> str:
    """Return a name for the location of RAW. Another revision of a dataset on the Hub is the same location."""
    return digest(re.sub(r"^(hf://[^@]*)@(refs/\w+/)?[^/]*", r"\1", str(raw)))


def list_raw(settings: Settings) -> Listing:
    out = settings.out
    raw, top, *written = map(as_folder, [settings.raw, out, *(f"{out}/{name}" for name in OUT_NAMES)])
    if raw == top or raw.startswith(tuple(written)):
        raise SettingsError(f"A build would write over the raw data in {settings.raw}. Choose another output folder.")
    _refuse_a_snapshot(out)
    advice = "Give one as RAW, or set `raw` in corpus.toml."
    listing = list_files(settings.raw, settings[Read], settings.hub, settings.out, advice)
    return only_pinned(listing, Path(settings.raw_files)) if settings.raw_files else listing


def list_files(location: Location, settings: Read, hub: Hub | None, out: Location, advice: str) -> Listing:
    (entries, revision), formats = _entries(location, hub, out, advice), formats_by_name()
    if entries and not entries[0].name:
        entry, main = replace(entries[0], name=entries[0].path.rpartition("/")[2]), settings.of("main")
        if entry.problem:
            raise SettingsError(f"{location} is not a file that can be read. {_format_help()}")
        if main.format == "auto" and not _format_of(endings_of(entry.name)[1], formats):
            _refuse_another_format(location, entry.name, main, is_for_training=hub is not None)
        return Listing({"main": [describe(entry, main, formats)]}, {}, revision)

    sources, passed_over, settings_of = defaultdict(list), {}, cache(settings.of)
    beside_others = companions([entry.name for entry in entries])
    for entry in entries:
        source = _source_of(entry.name, settings)
        if (
            reason := entry.problem
            or beside_others.get(entry.name)
            or why_not(entry.name, settings_of(source), formats)
        ):
            passed_over[entry.name] = reason
        else:
            sources[source].append(describe(entry, settings_of(source), formats))
    if hub is not None:  # evaluation files have none, and no `include` either
        code = {entry.name: entry.size for entry in entries if passed_over.get(entry.name) == CODE}
        data = {file.name: file.size for files in sources.values() for file in files}
        refuse_a_repository(location, code, data, passed_over, lambda name: settings_of(_source_of(name, settings)))
    if not sources:
        others = "".join(f" Passed over {name}: {reason}." for name, reason in list(passed_over.items())[:3])
        raise EmptyRawError(f"{location} holds no data file.{others} {_format_help()}")
    in_order = {source: sorted(files, key=lambda file: file.name) for source, files in sorted(sources.items())}
    return Listing(in_order, passed_over, revision)


def _refuse_a_snapshot(out: Location) -> None:
    for folder in map(Disk, [out, *out.parents]) if isinstance(out, Path) else [open_store(out)]:
        if folder.stat(SNAPSHOT) and parse_description(folder.read(DESCRIPTION)):
            raise SettingsError(f"{folder.out} is a snapshot, which no build changes. Choose another output folder.")


def _refuse_another_format(location: Location, name: str, settings: Read, is_for_training: bool) -> None:
    """Fail if a file that would be read as plain text is known to be none. Markup does no harm to an evaluation set."""
    ending = endings_of(name)[1].partition("-")[0]  # the parts of a Wikipedia dump end like .xml-p1p41242.bz2
    if kind := BINARY_FORMATS.get(ending):
        raise SettingsError(f"{location} is not a file that can be read: it is {kind}. {_format_help()}")
    if is_for_training and (kind := MARKED_UP_FORMATS.get(ending)) and not _includes_ending(ending, settings):
        raise SettingsError(
            f"{location} is {kind} ({ending}), and there is no reader for that. Convert it to plain text or JSON "
            'lines. To train on it as it is, markup and all, set `format = "text"` under [read].'
        )


def _entries(location: Location, hub: Hub | None, out: Location, advice: str) -> tuple[list[Entry], str | None]:
    if isinstance(location, Path):
        if not location.exists():
            raise SettingsError(f"There is no file or folder {location}. {advice}")
        return on_disk(location, out if isinstance(out, Path) else None), None
    if location.startswith("s3://"):
        return in_bucket(location, out if isinstance(out, str) else None), None
    from corpus_assets.steps.read.files.hub import on_hub

    return on_hub(location, hub)


def why_not(name: str, settings: Read, formats: Mapping[str, Format]) -> str | None:
    """Return the reason to pass a file over, or None if it is data."""
    file, ending = name.rpartition("/")[2], endings_of(name)[1]
    if is_hidden(name):
        return "hidden"
    if file.startswith("~$"):
        return "a lock file of Word"
    patterns = [pattern.rpartition("/")[2] for pattern in settings.include]
    # "*.arrow" is meant for the data of a saved dataset, and not for its cache.
    if STATE_FILES.fullmatch(file) and not _matches(file, [pattern for pattern in patterns if pattern[:1] != "*"]):
        return "a note"
    if not _matches(file, [pattern for pattern in patterns if pattern.strip("*")]):
        if NOTES.fullmatch(file):
            return "a note"
        if BUILD_FILES.fullmatch(file):
            return "a build file"
    if _matches(name, settings.exclude):
        return "it matches `exclude`"
    # A pattern such as "a.zip/train/*" also takes the archive that it leads into.
    leads_into = any(f"/{file}/".lower() in f"/{pattern}".lower() for pattern in settings.include)
    is_archive = (kind := _format_of(ending, formats)) and kind.members
    if settings.include and not (_matches(name, settings.include) or (is_archive and leads_into)):
        return "it does not match `include`"
    if kind or (ending not in BINARY_FORMATS and _includes_ending(ending, settings)):
        return None
    return CODE if MARKUPS.get(ending) == "code" else UNKNOWN_ENDING


def _includes_ending(ending: str, settings: Read) -> bool:
    return bool(ending) and any(ending in pattern.lower() for pattern in settings.include)


def _matches(name: str, patterns: list[str]) -> bool:
    """Return whether a pattern fits any run of the path's parts, so that it can name a file or folder at any depth."""
    forms = {form.strip("/").lower() for one in patterns for form in (one, one.replace("**/", ""))}
    return any(fnmatchcase(f"/{name.lower()}/", f"*/{form.removeprefix('./')}/*") for form in forms)


def _source_of(name: str, settings: Read) -> str:
    first, *below = os.fsencode(name).decode(errors="backslashreplace").split("/")
    if below:
        return first
    return endings_of(first)[0] if settings.sources == "files" else "main"


def describe(entry: Entry, settings: Read, formats: Mapping[str, Format]) -> RawFile:
    _, ending, compression = endings_of(entry.name)
    kind = _format_of(ending, formats) or formats["text"]
    if settings.format != "auto" and not (kind.members or kind.parser):
        kind = formats[settings.format]
    signature = (*entry.signature, kind.name, kind.revision)
    if kind.cut or kind.members:
        signature += (extraction_key(settings),)
    if kind.parser:
        signature += (parsing_key(kind),)
    if not kind.members:
        return RawFile(entry.name, entry.path, kind.name, compression, entry.size, signature)
    patterns = tuple(settings.include), tuple(settings.exclude)
    signature += (digest(patterns, [one.revision for one in formats.values()]),)
    signature += tuple(parsing_key(known) for known in formats.values() if known.parser)
    return RawFile(entry.name, entry.path, kind.name, compression, entry.size, signature, *patterns)


def extraction_key(settings: Read) -> str:
    """Return what decides the text of a web page, besides its bytes and its format."""
    libraries = ["fastwarc", "turbohtml", "trafilatura" if settings.extractor == "trafilatura" else "mathml-to-latex"]
    return " ".join(f"{library} {version_of(library)}" for library in libraries)


def parsing_key(kind: Format) -> str:
    """Return what decides the text of a book, besides its bytes. Chapters are laid out as web pages are."""
    assert kind.parser
    libraries = [f"{library} {version_of(library)}" for library in kind.parser.libraries]
    return " ".join([f"{kind.name} {kind.revision}", *libraries, _html_key()])


@cache
def _html_key() -> str:
    return f"html {formats_by_name()['html'].revision} {extraction_key(Read())}"


def _format_of(ending: str, formats: Mapping[str, Format]) -> Format | None:
    return next((known for known in formats.values() if ending in known.endings), None)


def _format_help() -> str:
    *endings, last = (ending for known in FORMATS for ending in known.endings if ending)
    return f"Data files end in {', '.join(endings)} or {last}, then perhaps .gz, .zst, .bz2 or .xz."
