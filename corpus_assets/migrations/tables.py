"""The columns that `dropped` and `trace` now need. Version 1 can still read a table that has gained them."""

import io
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from corpus_assets.storage import Store, chunk_path, digest

if TYPE_CHECKING:
    import pyarrow as pa

from corpus_assets.migrations.manifests import Json, place_of, step_of

Tables = dict[str, Callable[[], bytes | None]]  # each gives a file's new content when it is asked


def new_tables(store: Store, manifests: dict[str, Json]) -> Tables:
    return _dropped_lists(store, manifests) | _outlines(store, manifests)


def _dropped_lists(store: Store, manifests: dict[str, Json]) -> Tables:
    """Release 0.1 did not store why cleaning dropped a line."""

    def with_reasons(table: "pa.Table") -> Json:
        return {"reason": ["bad_record" if problem else "empty" for problem in table["problem"].to_pylist()]}

    cleaned = [
        part for manifest in manifests.values() if step_of(manifest) == "clean_corpus" for part in manifest["parts"]
    ]
    keys = [
        digest(part["key"], "dropped") for part in cleaned if "has_lines" not in part and any(part["dropped"].values())
    ]
    return {chunk_path(f"{key}.arrow"): partial(_with_columns, store, key, with_reasons) for key in keys}


def _outlines(store: Store, manifests: dict[str, Json]) -> Tables:
    """The outline of a chunk of documents now says where each row lies among its tokens."""
    traits = {place_of(old): old["about"]["profile"] for old in manifests.values() if step_of(old) == "block_shards"}
    tables: Tables = {}
    for plan in manifests.values():
        if step_of(plan) == "packed_blocks" and "records_cut" not in plan["counts"] and place_of(plan) in traits:
            for chunk in (chunk for shard in plan["parts"] for chunk in shard["sides"]):
                spans = partial(_row_spans, store, chunk, traits[place_of(plan)])
                tables[chunk_path(f"{chunk['outline']}.arrow")] = partial(_with_columns, store, chunk["outline"], spans)
    return tables


def _row_spans(store: Store, chunk: Json, traits: Json, outline: "pa.Table") -> Json:
    """Version 1 had the tokens of rows. A document swapped those of its first word, or had a column of its own."""
    import numpy as np
    import pyarrow.compute as pc

    if "opens" in outline.column_names:
        opens = outline["opens"].to_numpy()
    else:
        mask = _table(store, chunk["split_table"])
        is_chosen = mask["kept"].to_numpy() & (mask["valid"].to_numpy() == (chunk["split"] == "valid"))
        opens = mask["opens"].to_numpy()[is_chosen]
    first_words = outline["first_word"].to_numpy()
    if "document" in outline.column_names:
        counts = pc.list_value_length(outline["document"]).to_numpy()
        has_own, overlaps = opens | (counts > 0), np.where(opens, 0, first_words)
        has_own[0] = True
    else:
        swapped = pc.list_value_length(outline["opening"]).to_numpy() - first_words
        counts = outline["count"].to_numpy() + opens * swapped
        has_own, overlaps = np.ones(len(opens), bool), np.zeros(len(opens), int)
    closes = np.append(opens[has_own][1:], not chunk.get("goes_on"))
    closing = len(traits["suffix"]) + len(traits["end"] or ())
    offsets = np.append(0, np.cumsum(counts[has_own] + opens[has_own] * len(traits["prefix"]) + closes * closing))
    owners = np.cumsum(has_own) - 1
    document_starts = np.maximum.accumulate(offsets[owners] * opens)
    starts = np.maximum(offsets[owners] - overlaps * has_own, document_starts)
    return {"start": starts.astype(np.int32), "end": offsets[owners + 1].astype(np.int32)}


def _table(store: Store, key: str) -> "pa.Table":
    import pyarrow as pa

    with store.open(chunk_path(f"{key}.arrow")) as file:
        return pa.ipc.open_file(file.read()).read_all()


def _with_columns(store: Store, key: str, columns_for: Callable[["pa.Table"], Json]) -> bytes | None:
    import pyarrow as pa

    try:
        table = _table(store, key)
        columns = columns_for(table)
    except (FileNotFoundError, pa.ArrowInvalid):  # it was lost already
        return None
    for name, values in columns.items():
        if name not in table.column_names:
            table = table.append_column(name, [values])
    file = io.BytesIO()
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()
