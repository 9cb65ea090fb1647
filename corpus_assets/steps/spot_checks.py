"""The checks that read stored rows, and compare them with what the plain way gives. They run in workers."""

from itertools import islice

import numpy as np

from corpus_assets.settings import Clean, Read, Split
from corpus_assets.stages.clean import clean_one
from corpus_assets.stages.fields import texts_of
from corpus_assets.stages.joined import Joined
from corpus_assets.stages.plain_text import LAYOUTS
from corpus_assets.stages.ragged import Array, offsets_of
from corpus_assets.stages.read import lines_of, parse_json
from corpus_assets.stages.split import is_valid
from corpus_assets.stages.words import is_seam
from corpus_assets.steps.engines import load_engine, load_vocabulary
from corpus_assets.steps.job import Output
from corpus_assets.steps.plans import Shape
from corpus_assets.steps.raw_text import read_piece
from corpus_assets.steps.shards import first_rows
from corpus_assets.steps.streams import documents_of
from corpus_assets.steps.tables import dropped_key, read_table, side_text
from corpus_assets.store.chunks import Facts, Store

_ROWS, _SAMPLE_BYTES = 16, 1 << 15
_START_BYTES = 1 << 12  # of a long document, so much is compared
_ENGINE_ADVICE = 'Set `engine = "transformers"` for this tokenizer.'


def against_ftfy(output: Output, pieces: list[Facts], chunk: Facts, reading: Read, cleaning: Clean) -> Facts:
    """Take the raw lines from the start of a record to that of the next, and clean them the plain way."""
    table = read_table(output.store, chunk["key"])
    kept = table["line"].to_numpy()
    dropped = read_table(output.store, dropped_key(chunk["key"]))["line"] if any(chunk["dropped"].values()) else []
    edges = offsets_of(np.array([piece["lines"] for piece in pieces]))
    starts = np.union1d(np.union1d(kept, np.array(dropped, int)), edges)
    for index in range(0, len(pieces), len(pieces) // _ROWS + 1):
        piece, (low, high) = pieces[index], np.searchsorted(kept, edges[index : index + 2])
        lines, firsts = lines_of(read_piece(output.store, piece)), np.unique(kept[low:high])
        spans = np.stack([firsts, starts[np.searchsorted(starts, firsts, "right")]]) - edges[index]
        for first, end in spans.T[_sample(np.diff(lines.offsets[spans], axis=0)[0], _ROWS // len(pieces) + 1)]:
            raw = lines.values[lines.offsets[first] : lines.offsets[end]].tobytes().decode()
            stored = table["text"].filter(kept == edges[index] + first).to_pylist()
            if stored != _plainly_cleaned(raw, piece, reading, cleaning):
                return {"problem": f"{piece['file']}, line {piece['first_line'] + first}, is not as ftfy leaves it."}
    return {}


def _plainly_cleaned(raw: str, piece: Facts, reading: Read, cleaning: Clean) -> list[str]:
    keeps_lines = piece["format"] in LAYOUTS
    text = "\n".join(line.rstrip() for line in raw.split("\n")) if keeps_lines else raw
    texts = texts_of(parse_json(text), reading.text_column) if piece["format"] == "jsonl" else [text]
    return [*filter(None, (clean_one(text, cleaning, piece["markup"], keeps_lines) for text in texts))]


def against_the_fraction(output: Output, keys: list[str], settings: Split) -> Facts:
    """Each record has its document's hash. If that decides its side in every source, no text is on both."""
    tables = (read_table(output.store, key) for key in keys)
    wrong = sum(int((t["valid"].to_numpy() != is_valid(t["hash"].to_numpy(), settings)).sum()) for t in tables)
    return {"problem": f"{wrong:,} records are not on their document's side."} if wrong else {}


def documents(output: Output, side: Facts, shape: Shape) -> Facts:
    store, stored = output.store, documents_of(output.store, side, shape.profile).ids()
    text = side_text(store, side, shape.branch.joiner)
    whole = np.flatnonzero(text.opens)
    for number in _sample(np.minimum(stored.lengths[len(stored) - len(whole) :] * 4, _START_BYTES), _ROWS):
        expected = _start_of_document(store, text, whole[number], side["goes_on"], shape)
        if not _begins_with(stored[len(stored) - len(whole) + number].tolist(), *expected):
            begins = text.rows[whole[number]].tobytes().decode().strip()[:40]
            return {"problem": f"the text that begins {begins!r} has other ids. {_ENGINE_ADVICE}"}
    return {}


def document_blocks(output: Output, shard: Facts, plan: Facts, shape: Shape) -> Facts:
    """Compare the first documents that begin in the first blocks of a shard."""
    store, side, count = output.store, plan["sides"][0], min(_ROWS, _SAMPLE_BYTES // (4 * shape.size) + 1)
    documents, text = documents_of(store, side, shape.profile, "outline"), side_text(store, side, shape.branch.joiner)
    first_rows_at = dict(zip(offsets_of(documents.lengths()).tolist(), documents.edges[:-1].tolist(), strict=False))
    planned = read_table(store, plan["plan"])["starts"][:count].to_pylist()
    for block, starts in zip(first_rows(store, shard, count), planned, strict=False):
        pieces = np.split(block["input_ids"], np.cumsum(block["seq_lengths"])[:-1])
        for start, piece in islice(zip(starts, pieces, strict=True), 2):
            if (row := first_rows_at.get(start)) is not None and text.opens[row]:
                expected = _start_of_document(store, text, row, side["goes_on"], shape)[0][: len(piece)]
                if piece[: len(expected)].tolist() != expected:
                    return {"problem": f"block {block['id']} of {shard['split']} has other ids. {_ENGINE_ADVICE}"}
    return {}


def _start_of_document(store: Store, text: Joined, row: int, goes_on: bool, shape: Shape) -> tuple[list[int], bool]:
    """Return the plain tokenizer's first ids for the document that opens at a row, and whether they are all."""
    following = np.flatnonzero(text.opens[row + 1 : row + _START_BYTES])
    last = row + following[0] if len(following) else min(row + _START_BYTES, len(text)) - 1
    start, end = text.rows.offsets[row] + text.gaps[row], text.ends[last]
    is_whole = end - start <= _START_BYTES and not (goes_on and last == len(text) - 1)
    sample = text.values[start : min(end, start + _START_BYTES)].tobytes().decode(errors="ignore")
    engine = load_engine(store, shape.profile, "transformers")
    if is_whole:
        return [*shape.profile.prefix, *engine.encode_one(sample.encode()).tolist(), *shape.profile.closing], True
    # The text that follows may change the tokens after the last seam.
    seams = np.flatnonzero(is_seam(np.frombuffer(sample.encode(), np.uint8), shape.profile.seams))
    settled = seams[-1] if len(seams) and shape.profile.splits_at_seams else 0
    return [*shape.profile.prefix, *engine.encode_one(sample.encode()[:settled]).tolist()], False


def _begins_with(ids: list[int], expected: list[int], is_whole: bool) -> bool:
    return (ids if is_whole else ids[: len(expected)]) == expected


def blocks(output: Output, shard: Facts, shape: Shape) -> Facts:
    store, profile = output.store, shape.profile
    for row in first_rows(store, shard, min(_ROWS, _SAMPLE_BYTES // (4 * shape.size) + 1)):
        stored = row["input_ids"]
        ids = load_engine(store, profile, "transformers").encode_one(row["text"].encode())
        expected = [*profile.prefix, *ids, *profile.suffix]
        if shape.branch.wwm == "vocab":
            stored, expected = (load_vocabulary(store, profile).plain[each].tolist() for each in (stored, expected))
        if stored != expected:
            return {"problem": f"block {row['id']} of {shard['split']} has other ids. {_ENGINE_ADVICE}"}
    return {}


def _sample(sizes: Array, count: int) -> list[int]:
    """Rows from all over, as far as they are short enough for the plain way to be quick."""
    short = np.flatnonzero(sizes <= _SAMPLE_BYTES)
    spread = short[:: len(short) // count + 1]
    rows: list[int] = spread[np.cumsum(sizes[spread]) <= _SAMPLE_BYTES].tolist()
    return rows
