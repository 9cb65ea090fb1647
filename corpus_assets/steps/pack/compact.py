"""Compact packing: each block takes consecutive whole records, as many as fit in its token budget.

Records, fragments of long records, and blocks are all planned as spans of the joined text (see `cut.SPAN`).
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.arrays import Joined
from corpus_assets.arrays.ragged import Array, Ragged, join_rows, offsets_of, repeat_row, slices
from corpus_assets.engine import TokenizerTraits
from corpus_assets.steps.pack.cut import SPAN, cut_long_records, last_fit
from corpus_assets.steps.tokenize.engines import Engines
from corpus_assets.steps.tokenize.row_tokens import record_lengths, tokenize_checked

Encode = Callable[[int, int], Array]  # returns the ids of the joined text between two positions


def pack_records(
    records: Ragged, joiner: str, load: Engines, traits: TokenizerTraits, budget: int, batch: int = 65536
) -> pa.Table:
    """Tokenize, cut, plan and fill blocks in memory. A build does the same, but stores the result of each step."""
    text = Joined.of(records, joiner)
    tokens, engine = tokenize_checked(text, load, traits)
    fragments = cut_long_records(text, tokens, load(engine), traits, budget)
    spans = record_spans(tokens)
    items = items_to_pack(spans, tokens, fragments, budget, np.zeros(len(records), bool))

    def encode(start: int, end: int) -> Array:
        return load(engine).encode_one(text.values[start:end].tobytes())

    batches = (items[row : row + batch] for row in range(0, len(items), batch))
    plan = pa.concat_tables(plan_blocks(batches, budget, None if traits.splits_at_joiner else encode))
    start, end, token_start, token_end = (plan[name].to_numpy() for name in SPAN.names[:4])
    ids = block_ids(plan, slices(Ragged.from_arrow(tokens["ids"]).values, token_start, token_end), traits)
    return pa.table({"input_ids": ids.to_lists(), "text": slices(text.values, start, end).to_strings()})


def record_spans(tokens: pa.Table) -> pa.Table:
    """Return a span for each row of a token table."""
    gap = tokens["gap"].to_numpy()
    edges, offsets = offsets_of(tokens["bytes"].to_numpy() + gap), offsets_of(tokens["count"].to_numpy())
    columns = [edges[:-1] + gap, edges[1:], offsets[:-1] + tokens["first_word"].to_numpy(), offsets[1:]]
    return pa.table([*columns, tokens["opening"], repeat_row([], len(tokens)).to_lists()], schema=SPAN)


def items_to_pack(records: pa.Table, tokens: pa.Table, fragments: pa.Table, budget: int, opens: Array) -> pa.Table:
    """Return the records, with long ones replaced by their fragments. Fragments and `opens` records open a block."""
    items = records.append_column("opens", pa.array(opens))
    if not len(fragments):
        return items
    fragments = fragments.append_column("opens", pa.array(np.ones(len(fragments), bool)))
    return pa.concat_tables([items.filter(record_lengths(tokens) <= budget), fragments]).sort_by("start")


def plan_blocks(batches: Iterable[pa.Table], budget: int, encode: Encode | None = None) -> Iterator[pa.Table]:
    """Yield the spans of blocks, found by arithmetic on the stream or, if `encode` is given, by tokenizing each."""
    waiting = None
    for batch in filter(len, batches):
        items = batch if waiting is None else pa.concat_tables([waiting, batch])
        firsts = _first_items(items, budget, encode)
        # The last block may go on in the next batch.
        yield _blocks(items, firsts[:-1], firsts[1:] - 1, encode)
        waiting = items.slice(firsts[-1])
    if waiting is not None:
        yield _blocks(waiting, np.array([0]), np.array([len(waiting) - 1]), encode)


def span_lengths(spans: pa.Table) -> Array:
    body = spans["token_end"].to_numpy() - spans["token_start"].to_numpy()
    lengths: Array = body + sum(Ragged.from_arrow(spans[edge]).lengths for edge in ("head", "tail"))
    return lengths


def block_ids(blocks: pa.Table, body: Ragged, traits: TokenizerTraits) -> Ragged:
    """Return the ids of the blocks, with their template. `body` is each block's slice of the stream."""
    prefix, suffix = (repeat_row(ids, len(blocks)) for ids in (traits.prefix, traits.suffix))
    parts = [prefix, Ragged.from_arrow(blocks["head"]), body, Ragged.from_arrow(blocks["tail"]), suffix]
    return join_rows(*(part.astype(traits.id_type) for part in parts)).astype(np.int32)


def shifted(spans: pa.Table, text_by: int, tokens_by: int) -> pa.Table:
    """Return the same spans for a text and a stream that start elsewhere."""
    for index, by in enumerate([text_by, text_by, tokens_by, tokens_by]):
        spans = spans.set_column(index, SPAN.field(index), [spans[index].to_numpy() + by])
    return spans


def _first_items(items: pa.Table, budget: int, encode: Encode | None) -> Array:
    """Return the index of the first item of each block."""
    starts, ends = (items[name].to_numpy().data for name in ("start", "end"))
    lengths, opens = span_lengths(items), items["opens"].to_numpy()
    token_ends = items["token_end"].to_numpy()  # they never go down
    limits = np.append(np.flatnonzero(opens), len(items))[np.cumsum(opens)]  # the next item that opens a block
    fitting = np.searchsorted(token_ends, token_ends + budget - lengths, "right")
    following, used = np.clip(fitting, np.arange(len(items)) + 1, limits).data, offsets_of(lengths).data
    firsts, first = [], 0
    while first < len(items):
        firsts.append(first)
        if encode is None:
            first = following[first]
        else:
            start, guess = starts[first], ends[max(first, bisect_right(used, used[first] + budget) - 2)]
            first += 2 + last_fit(start, ends[first + 1 : limits[first]], partial(_count, encode, start), budget, guess)
    return np.array(firsts)


def _count(encode: Encode, start: int, end: int) -> int:
    return len(encode(start, end))


def _blocks(items: pa.Table, firsts: Array, lasts: Array, encode: Encode | None) -> pa.Table:
    first, last = items.take(firsts), items.take(lasts)
    ids = [first["token_start"], last["token_end"], first["head"], last["tail"]]
    if encode is not None:
        edges = zip(first["start"].to_pylist(), last["end"].to_pylist(), strict=True)
        ids = [last["token_end"], last["token_end"], [encode(*edge) for edge in edges], [[]] * len(firsts)]
    return pa.table([first["start"], last["end"], *ids], schema=SPAN)
