"""`corpus-assets find`. It never prints the phrase, since its output may go into a log."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial

from corpus_assets.cli.lock import locked
from corpus_assets.config.record import read_record
from corpus_assets.description import DESCRIPTION
from corpus_assets.engine import Corpus
from corpus_assets.errors import CorpusError, SettingsError, some_of
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import Request, saved_settings
from corpus_assets.search.elsewhere import Remains, SearchElsewhere
from corpus_assets.search.find import Places, Search
from corpus_assets.search.published import Published, in_out, in_snapshot
from corpus_assets.snapshots.snapshot import Snapshot, snapshot_in
from corpus_assets.snapshots.take import taken_of
from corpus_assets.steps.base.drop import Tell
from corpus_assets.steps.base.sections import section_at, section_in_words, without_empty_sections
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.deny.lists import forms_of
from corpus_assets.storage import Store
from corpus_resources.pool import Pool

_MOST_NAMED = 20
_UNKNOWN_ORIGIN = "(its origin is no longer known)"
_NO_STORE = "OUT has no store, so nothing tells where RAW is, and it was not searched."


def show_found(phrase: str, folder: str | None, as_json: bool) -> None:
    if phrase != phrase.encode(errors="replace").decode():
        raise SettingsError("The phrase is not valid UTF-8.")
    tell = partial(print, file=sys.stderr if as_json else sys.stdout)
    snapshot = snapshot_in(folder) if folder else None
    unsearched = _in_snapshot(snapshot, phrase, as_json, tell) if snapshot else _in_out(folder, phrase, as_json, tell)
    if unsearched:
        places = "".join(f"\n{name}: {why}." for name, why in unsearched.items())
        cure = "" if snapshot else " `build --prune` makes them anew, or removes them."
        raise CorpusError(f"These could not be searched, so they may hold the phrase.{cure}{places}")


def _in_snapshot(snapshot: Snapshot, phrase: str, as_json: bool, tell: Tell) -> dict[str, str]:
    published, forms = in_snapshot(snapshot), _forms(phrase, snapshot.cleanings())
    search = Search(snapshot.store, published, phrase, forms, Pool(None, _useful_workers(snapshot.store, published)))
    _print_hits(search.in_snapshot(snapshot), search, as_json, tell)
    return search.unsearched


def _in_out(folder: str | None, phrase: str, as_json: bool, tell: Tell) -> dict[str, str]:
    corpus, has_store = _open(folder)
    with locked(corpus) if has_store else nullcontext():
        published, forms = in_out(corpus), _forms(phrase, corpus.settings[Clean].variants())
        workers = Pool(corpus.settings.compute.workers, _useful_workers(corpus.store, published))
        search = Search(corpus.store, published, phrase, forms, workers)
        elsewhere = SearchElsewhere(corpus, forms, workers) if has_store else None
        is_found = _print_hits(search.in_out(corpus), search, as_json, tell)
        for note in _notes(corpus, elsewhere.result(), is_found) if elsewhere else [_NO_STORE]:
            tell(note)
    return search.unsearched


def _open(folder: str | None) -> tuple[Corpus, bool]:
    """Return the corpus of an OUT, and whether it has its store. Its datasets outlive that."""
    settings = Request.from_flags(out=folder, look_here=not folder).settings()
    corpus = open_corpus(settings)
    if corpus.store.stat(DESCRIPTION):
        raise SettingsError(
            f"{folder} is a dataset, and no snapshot. Search its OUT, with any copy put under datasets/."
        )
    if not read_record(corpus.store)["request"] and corpus.store.names("datasets"):
        return corpus, False
    return open_corpus(saved_settings(folder)), True


def _forms(phrase: str, cleanings: list[Clean]) -> list[bytes]:
    forms = forms_of([phrase], cleanings)["phrase"].to_list()
    if not forms:
        raise SettingsError("The phrase is empty.")
    return forms


def _useful_workers(store: Store, published: Published) -> int:
    """One for each MB, as in a build."""
    stats = store.each(store.stat, [path for split in published.splits for path in split.paths])
    return int(sum(stat[0] for stat in stats if stat)) // 10**6 + 1


def _print_hits(found: Places, search: Search, as_json: bool, tell: Tell) -> bool:
    """Print the hits and where there are none, and return whether there were any."""
    counts, in_doubt = Counter[str](), set[str]()
    for split, hits in found:
        counts[split.dataset] += len(hits)
        if not search.unsearched.keys().isdisjoint([split.dataset, *split.paths]):
            in_doubt.add(split.dataset)
        for origin in hits.iter_rows(named=True):
            hit = {"dataset": split.dataset, "split": split.title, **without_empty_sections(origin)}
            place = f"{hit['file']}:{hit['line']}{section_in_words(hit)}" if hit["file"] else _UNKNOWN_ORIGIN
            print(json.dumps(hit) if as_json else "{dataset} {split} {row}  ".format(**hit) + place)
    holding = [*+counts]
    clear = [name for name in counts if name not in {*holding, *in_doubt}]
    if holding:
        tell(f"It is in: {some_of(holding, _MOST_NAMED)}.")
    if clear:
        tell(f"It is not in: {some_of(clear, _MOST_NAMED)}.")
    return bool(holding)


def _notes(corpus: Corpus, remains: Remains, is_found: bool) -> Iterator[str]:
    if remains.in_raw:
        yield f"RAW still holds it: {_listed(corpus, remains)}."
    elif not remains.problems:
        yield "RAW does not hold it."
    yield from (f"Not all of RAW was searched. {problem}" for problem in remains.problems[:_MOST_NAMED])
    if remains.in_raw or remains.is_in_store:
        holds = "still holds" if remains.is_in_store else "may hold"
        cure = "Delete its text from RAW, and run `build --prune`."
        yield f"The store, {corpus.store.out}/store, {holds} it. {cure}"
    else:
        yield "The store's text does not hold it."
        if is_found and not remains.problems:
            yield "A block may join it from two documents, or a tokenizer spell other text so. `deny` needs that text."
    if snapshots := taken_of(corpus):
        yield f"Each snapshot needs a search of its own: {some_of(snapshots, _MOST_NAMED)}."


def _listed(corpus: Corpus, remains: Remains) -> str:
    def named(file: str, line: int) -> str:
        return f"{line}{section_in_words(corpus.shown(section_at(line, remains.books.get(file))))}"

    places = [
        f"{file}:{some_of([named(file, line) for line in sorted(lines)])}" if lines else file
        for file, lines in sorted(remains.in_raw.items())
    ]
    more = [f"{len(places) - _MOST_NAMED:,} more files"] if len(places) > _MOST_NAMED else []
    return "; ".join(places[:_MOST_NAMED] + more)
