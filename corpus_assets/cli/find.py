"""`corpus-assets find`. It never prints the phrase, since its output may go into a log."""

import json
import sys
from collections.abc import Iterable, Iterator

import polars as pl

from corpus_assets.cli.snapshot import locked
from corpus_assets.engine import Corpus
from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.pipeline import open_corpus
from corpus_assets.publish.cards import SPLIT_NAMES
from corpus_assets.request import saved_settings
from corpus_assets.search.elsewhere import Remains, SearchElsewhere
from corpus_assets.search.find import Search, search_out
from corpus_assets.search.published import Split, in_out, in_snapshot
from corpus_assets.snapshots.snapshot import Snapshot, snapshot_in
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.deny.lists import spellings
from corpus_assets.storage import Store
from corpus_resources.pool import Pool

_FILES_NAMED = 20


def show_found(phrase: str, folder: str | None, as_json: bool) -> None:
    snapshot = snapshot_in(folder) if folder else None
    if snapshot:
        unsearched = _in_snapshot(snapshot, phrase, as_json)
    else:
        corpus = open_corpus(saved_settings(folder))
        with locked(corpus):
            unsearched = _in_out(corpus, phrase, as_json)
    if unsearched:
        places = "".join(f"\n{name}: {why}." for name, why in unsearched.items())
        cure = "" if snapshot else " `build --prune` makes them anew, or removes them."
        raise CorpusError(f"These could not be searched, so they may hold the phrase.{cure}{places}")


def _in_snapshot(snapshot: Snapshot, phrase: str, as_json: bool) -> dict[str, str]:
    published = in_snapshot(snapshot)
    workers = Pool(None, _useful_workers(snapshot.store, published.splits))
    search = Search(snapshot.store, phrase, _spellings(phrase, [Clean()]), workers, published.unreadable)
    started = [*map(search.start, published.splits)]
    _print_hits(((one.split, search.in_dataset(one, snapshot)) for one in started), as_json)
    return search.unsearched


def _in_out(corpus: Corpus, phrase: str, as_json: bool) -> dict[str, str]:
    published, wanted = in_out(corpus), _spellings(phrase, corpus.settings[Clean].variants())
    workers = Pool(corpus.settings.compute.workers, _useful_workers(corpus.store, published.splits))
    search = Search(corpus.store, phrase, wanted, workers, published.unreadable)
    started, elsewhere = [*map(search.start, published.splits)], SearchElsewhere(corpus, wanted, workers)
    _print_hits(search_out(search, corpus, started), as_json)
    for note in _notes(corpus, elsewhere.result()):
        _tell(note, as_json)
    return search.unsearched


def _spellings(phrase: str, cleanings: list[Clean]) -> list[bytes]:
    found = spellings([phrase], cleanings)["phrase"].to_list()
    if not found:
        raise SettingsError("The phrase is empty.")
    return found


def _useful_workers(store: Store, splits: list[Split]) -> int:
    """One for each MB, as in a build."""
    stats = store.each(store.stat, [path for split in splits for path in split.paths])
    return int(sum(stat[0] for stat in stats if stat)) // 10**6 + 1


def _print_hits(found: Iterable[tuple[Split, pl.DataFrame]], as_json: bool) -> None:
    counts: dict[str, int] = {}
    for split, hits in found:
        counts[split.dataset] = counts.get(split.dataset, 0) + len(hits)
        for row, file, line in hits.iter_rows():
            hit = {"dataset": split.dataset, "split": SPLIT_NAMES[split.name], "row": row, "file": file, "line": line}
            place = f"{file}:{line}" if file else "(its origin is no longer known)"
            print(json.dumps(hit) if as_json else "{dataset} {split} {row}  ".format(**hit) + place)
    holding, others = [name for name in counts if counts[name]], [name for name in counts if not counts[name]]
    if holding:
        _tell(f"It is in: {some_of(holding, _FILES_NAMED)}.", as_json)
    if others:
        _tell(f"It is not in: {some_of(others, _FILES_NAMED)}.", as_json)


def _notes(corpus: Corpus, remains: Remains) -> Iterator[str]:
    places = [
        f"{file}:{some_of([*map(str, sorted(lines))])}" if lines else file
        for file, lines in sorted(remains.in_raw.items())
    ]
    if places:
        more = [f"{len(places) - _FILES_NAMED:,} more files"] if len(places) > _FILES_NAMED else []
        yield f"RAW still holds it: {'; '.join(places[:_FILES_NAMED] + more)}."
    elif not remains.problems:
        yield "RAW does not hold it."
    yield from (f"Not all of RAW was searched. {problem}" for problem in remains.problems[:_FILES_NAMED])
    if remains.in_raw or remains.is_in_store:
        holds = "still holds" if remains.is_in_store else "may hold"
        yield f"The store, {corpus.store.out}/store, {holds} it, until it has left RAW and `build --prune` has run."
    else:
        yield "The store's text does not hold it."


def _tell(note: str, as_json: bool) -> None:
    print(note, file=sys.stderr if as_json else sys.stdout)
