"""The checks of the text, which compare stored rows with what the plain way gives. They run in workers."""

import numpy as np
import pyarrow as pa
import xxhash

from corpus_assets.settings import Clean, Read
from corpus_assets.stages.clean import clean_one
from corpus_assets.stages.documents import document_texts
from corpus_assets.stages.fields import texts_of
from corpus_assets.stages.plain_text import LAYOUTS
from corpus_assets.stages.ragged import Array, offsets_of
from corpus_assets.stages.read import lines_of, parse_json
from corpus_assets.steps.job import Output
from corpus_assets.steps.raw_text import read_piece
from corpus_assets.steps.samples import ROWS, spread
from corpus_assets.steps.sieves import Sifted
from corpus_assets.steps.tables import dropped_key, read_table, side_opens, side_records, write_table
from corpus_assets.store.chunks import Facts, Store


def against_ftfy(
    output: Output, pieces: list[Facts], chunk: Facts, reading: Read, cleaning: Clean, every_row: bool
) -> Facts:
    """Take the raw lines from the start of a record to that of the next, and clean them the plain way."""
    table = read_table(output.store, chunk["key"])
    kept, compared = table["line"].to_numpy(), 0
    dropped = read_table(output.store, dropped_key(chunk["key"]))["line"] if any(chunk["dropped"].values()) else []
    edges = offsets_of(np.array([piece["lines"] for piece in pieces]))
    starts = np.union1d(np.union1d(kept, np.array(dropped, int)), edges)
    for index in range(0, len(pieces), 1 if every_row else len(pieces) // ROWS + 1):
        piece, (low, high) = pieces[index], np.searchsorted(kept, edges[index : index + 2])
        lines, firsts = lines_of(read_piece(output.store, piece)), np.unique(kept[low:high])
        spans = np.stack([firsts, starts[np.searchsorted(starts, firsts, "right")]]) - edges[index]
        for first, end in spans.T[spread(np.diff(lines.offsets[spans], axis=0)[0], ROWS // len(pieces) + 1, every_row)]:
            raw = lines.values[lines.offsets[first] : lines.offsets[end]].tobytes().decode()
            stored = table["text"][slice(*np.searchsorted(kept, edges[index] + first + np.arange(2)))].to_pylist()
            if stored != _plainly_cleaned(raw, piece, reading, cleaning):
                return {"problem": f"{piece['file']}, line {piece['first_line'] + first}, is not as ftfy leaves it."}
            compared += len(stored)
    return {"compared": compared}


def _plainly_cleaned(raw: str, piece: Facts, reading: Read, cleaning: Clean) -> list[str]:
    keeps_lines = piece["format"] in LAYOUTS
    text = "\n".join(line.rstrip() for line in raw.split("\n")) if keeps_lines else raw
    texts = texts_of(parse_json(text), reading.text_column) if piece["format"] == "jsonl" else [text]
    return [*filter(None, (clean_one(text, cleaning, piece["markup"], keeps_lines) for text in texts))]


def hash_side(output: Output, side: Facts) -> Facts:
    """Hash the documents of a side as the later steps read them, and with another function than the split's."""
    records = side_records(output.store, side).to_strings()
    return _write_hashes(output, document_texts(records, side_opens(output.store, side), "\n"))


def hash_signed(output: Output, chunk: Facts) -> Facts:
    """As `hash_side`, for the documents that the filters left of a chunk of another source."""
    texts = Sifted(chunk["clean"], 0, {}).documents(output.store)[1]
    return _write_hashes(output, texts.take(read_table(output.store, chunk["key"])["document"].to_numpy()))


def on_both_sides(output: Output, pairs: list[tuple[list[str], list[str]]]) -> Facts:
    """Compare the hashes of train and of valid, for each pair of lists of them."""
    shared = compared = 0
    for train, valid in pairs:
        held_out = np.unique(np.concatenate([_hashes(output.store, key) for key in valid]))
        for key in train if len(held_out) else ():
            hashes = _hashes(output.store, key)
            shared += int((held_out.take(np.searchsorted(held_out, hashes), mode="clip") == hashes).sum())
            compared += len(hashes)
    return {"problem": f"{shared:,} documents of train are in valid too."} if shared else {"compared": compared}


def _write_hashes(output: Output, texts: pa.Array) -> Facts:
    documents = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    write_table(output, pa.table({"hash": np.sort(np.fromiter(map(xxhash.xxh64_intdigest, documents), np.uint64))}))
    return {}


def _hashes(store: Store, key: str) -> Array:
    hashes: Array = read_table(store, key)["hash"].to_numpy()
    return hashes
