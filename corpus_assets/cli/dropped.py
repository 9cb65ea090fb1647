"""`corpus-assets dropped`."""

import json
import sys
from contextlib import suppress

from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.steps.dropped import dropped_records
from corpus_assets.store.boxes import Partition
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.memory import last_request


def show_dropped(out: str | None, sources: list[str], reasons: list[str]) -> None:
    corpus = Corpus(last_request(out, as_built=True).settings())
    built = {manifest.partition.source: manifest for manifest in corpus.manifests.of("split_corpus")}
    known = {reason for manifest in built.values() for reason in manifest.counts["dropped"]}
    for source in {*sources} - built.keys():
        raise SettingsError(f"No source {source!r} has been built. These have: {', '.join(sorted(built)) or 'none'}.")
    for reason in {*reasons} - known:
        print(
            f"Nothing was dropped as {reason!r}. The reasons are: {', '.join(sorted(known)) or 'none'}.",
            file=sys.stderr,
        )
    with suppress(CorpusError, OSError):  # OUT may have been copied to a machine that has no RAW
        now = Corpus(last_request(out).settings())
        asked = [
            Partition("split_corpus", source) for source in now.listing.sources if not sources or source in sources
        ]
        if stale := ", ".join(partition.source for partition in now.stale(asked, thorough=False)):
            print(f"Warning: this is stale for {stale}. It answers for the last build; run `build`.", file=sys.stderr)
    for source in sorted({*sources} or built):
        for record in dropped_records(corpus, built[source]):
            if not reasons or record["reason"] in reasons:
                sys.stdout.buffer.write(
                    json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
                )
