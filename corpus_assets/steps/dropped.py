"""Reading dropped records back, with their file, line and reason."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from heapq import merge

from corpus_assets.stages.documents import document_edges
from corpus_assets.steps.origins import Pieces, lineage, place_of, places_of
from corpus_assets.steps.tables import dropped_key, read_table
from corpus_assets.store.boxes import SIEVES, Partition
from corpus_assets.store.chunks import Facts, Store
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.manifests import Manifest

Numbered = Iterator[tuple[int, Facts]]  # by line of the chunk


def dropped_records(corpus: Corpus, split: Manifest) -> Iterator[Facts]:
    """Of the source of this split_corpus manifest, in the order of the raw files."""
    made_from = lineage(corpus, split)
    cleaned, sieves = made_from["clean_corpus"], [made_from[box] for box in SIEVES if box in made_from]
    origins_of = cache(partial(_signed_origins, corpus, made_from.get("duplicates")))
    for index, (chunk, pieces) in enumerate(zip(cleaned.parts, cleaned.about["origins"], strict=True)):
        tables = [sieve.about["tables"][index] for sieve in sieves]
        found = [_sifted(corpus.store, chunk["key"], table, origins_of) for table in tables]
        records = list(merge(_unread(corpus.store, chunk), *found, key=lambda record: record[0]))
        for place, (_, record) in zip(places_of((line for line, _ in records), pieces), records, strict=True):
            yield {"source": split.partition.source, **place, **record}


def _unread(store: Store, chunk: Facts) -> Numbered:
    for row in read_table(store, dropped_key(chunk["key"])).to_pylist() if any(chunk["dropped"].values()) else ():
        if row["problem"]:
            yield row["line"], {"reason": "bad_record", "problem": row["problem"]}
        else:
            yield row["line"], {"reason": row.get("reason", "empty")}


def _sifted(store: Store, clean: str, table: str, origins_of: Callable[[str], list[Pieces]]) -> Numbered:
    records = read_table(store, clean)
    edges = document_edges(records["opens"].to_numpy())
    for drop in read_table(store, table).to_pylist():
        about = {"reason": drop["reason"]}
        if drop.get("of_source") and (origins := origins_of(drop["of_source"])):
            about["duplicate_of"] = place_of(drop["of_line"], origins[drop["of_chunk"]])
        for row in range(edges[drop["document"]], edges[drop["document"] + 1]):
            yield records["line"][row].as_py(), about | {"text": records["text"][row].as_py()}


def _signed_origins(corpus: Corpus, duplicates: Manifest | None, source: str) -> list[Pieces]:
    """None at all if that source has been built anew since."""
    signed, cleaned = (corpus.manifests.get(Partition(box, source)) for box in ("signatures", "clean_corpus"))
    if not (duplicates and signed and cleaned and signed.version == duplicates.about["signatures"][source]):
        return []
    return list(cleaned.about["origins"]) if signed.inputs["clean_corpus"] == cleaned.version else []
