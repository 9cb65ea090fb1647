"""The commands that only look: `corpus-assets status` and `dropped`."""

import json
import sys
from contextlib import suppress
from functools import cache
from itertools import chain
from posixpath import normpath
from typing import Any

from corpus_assets.engine import Corpus, Listing, Partition
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.inspection.sections import Books
from corpus_assets.inspection.status import built_sources, status
from corpus_assets.pipeline import open_corpus
from corpus_assets.publish.verify import changed_files
from corpus_assets.request import saved_settings
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.read.settings import Read, shard_name
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.steps.write.conversations import dropped_conversations
from corpus_assets.steps.write.step import BlockShards


def show_status(out: str | None, as_json: bool, verify: bool) -> None:
    corpus = open_corpus(saved_settings(out))
    changed = changed_files(corpus) if verify else []
    report = _status(corpus) | ({"changed_files": changed} if verify else {})
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        from corpus_assets.cli.summary import print_status

        print_status(report)
    if changed:
        files = "".join(f"\n{corpus.store.out}/{name}" for name in changed)
        raise CorpusError(f"These files are not as they were written. The next build makes them again.{files}")


def show_dropped(
    out: str | None, sources: list[str], reasons: list[str], file: str, line: int, where: list[str]
) -> None:
    from corpus_assets.inspection.dropped import Query, dropped_records
    from corpus_assets.inspection.left_out import left_out_conversations

    corpus = open_corpus(saved_settings(out, as_built=True))
    query = Query(reasons, file and normpath(file), line, _column_values(where, corpus.settings[Read]))
    built = {manifest.partition.source: manifest for manifest in corpus.manifests.of(SplitCorpus)}
    blocks = [
        manifest for manifest in corpus.manifests.of(BlockShards) if dropped_conversations(corpus, manifest.partition)
    ]
    blocks.sort(key=lambda manifest: manifest.partition.dataset)
    counts = [manifest.counts["dropped"] for manifest in built.values()]
    counts += (dropped_conversations(corpus, manifest.partition) for manifest in blocks)
    known = sorted({*chain(*counts)})
    if unknown := sorted({*sources} - built.keys()):
        raise SettingsError(
            f"No source {unknown[0]!r} has been built. These have: {', '.join(sorted(built)) or 'none'}."
        )
    for reason in sorted({*reasons}.difference(known)):
        print(f"Nothing was dropped as {reason!r}. The reasons are: {', '.join(known) or 'none'}.", file=sys.stderr)
    with suppress(CorpusError, OSError):  # OUT may have been copied to a machine that has no RAW
        now = open_corpus(saved_settings(out))
        split = now.graph.step(SplitCorpus)
        asked = [Partition(split, source) for source in now.listing.sources if not sources or source in sources]
        if stale := ", ".join(partition.source for partition in now.stale(asked, thorough=False)):
            print(f"Warning: this is stale for {stale}. It answers for the last build; run `build`.", file=sys.stderr)
    tell, is_found = cache(lambda note: print(f"Warning: {note}", file=sys.stderr)), False  # each note once
    books = Books(corpus, corpus.manifests.of(CleanCorpus))
    for source in sorted({*sources} or built):
        of_source = (manifest for manifest in blocks if manifest.partition.source == source)
        left_out = (left_out_conversations(corpus, manifest, query) for manifest in of_source)
        for record in chain(dropped_records(corpus, built[source], query, tell), *left_out):
            shown = json.dumps(books.placed(record) if books else record, ensure_ascii=False)
            sys.stdout.buffer.write(shown.encode(errors="backslashreplace") + b"\n")
            is_found = True
    if is_found or (reasons and not {*reasons} & {*known}):
        return
    texts = corpus.manifests.of(CleanCorpus)
    if file and not any(query.names(one[0]) for text in texts for chunk in text.about["origins"] for one in chunk):
        print(f"The last build read no file {file!r}. Give its path in RAW.", file=sys.stderr)
    elif sources or query != Query([]):
        print("No dropped record matches.", file=sys.stderr)


def _column_values(where: list[str], reading: Read) -> dict[str, str]:
    """Return the values that `--where` asks for, by the names of their columns in the shards."""
    values: dict[str, str] = {}
    for name, equals, value in (one.partition("=") for one in where):
        if not equals:
            raise SettingsError(f"--where should be NAME=VALUE, not {name!r}.")
        if shard_name(name) not in reading.shard_columns:
            raise SettingsError(
                f"No column {name!r} was kept. These were: {', '.join(reading.shard_columns) or 'none'}. "
                "Add it to `keep_columns` under [read], and build again."
            )
        if values.setdefault(shard_name(name), value) != value:
            raise SettingsError(f"--where gives {name!r} two values, and a record must have all that it gives.")
    return values


def _status(corpus: Corpus) -> dict[str, Any]:
    try:
        corpus.listing  # noqa: B018
    except (CorpusError, OSError) as error:  # OUT may have been copied to a machine that has no RAW
        listing = Listing({source: [] for source in sorted(built_sources(corpus))}, {})
        return status(corpus.with_listing(listing), has_raw=False) | {"raw_problem": str(error)}
    return status(corpus)
