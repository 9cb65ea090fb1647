"""Compact packing: consecutive whole records, as many as fit. Blocks are planned as stretches (see `cut`)."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from corpus_assets.stages.cut import STRETCH, cut_long_records
from corpus_assets.stages.engines import Engines
from corpus_assets.stages.joined import Joined
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import Array, Ragged, join_rows, offsets_of, repeat_row, slices
from corpus_assets.stages.search import last_fit
from corpus_assets.stages.tokenize import record_lengths, tokenize_checked

Encode = Callable[[int, int], Array]  # the ids of the joined text between two positions


def pack_records(
    records: Ragged, joiner: str, load: Engines, profile: Profile, room: int, batch: int = 65536
) -> pa.Table:
    """All the steps at once, in memory. A build keeps the result of each in its store."""
    text = Joined.of(records, joiner)
    tokens, engine = tokenize_checked(text, load, profile)
    pieces = cut_long_records(text, tokens, load(engine), profile, room)
    stretches = record_stretches(tokens)
    items = items_to_pack(stretches, tokens, pieces, room, np.zeros(len(records), bool))

    def encode(start: int, end: int) -> Array:
        return load(engine).encode_one(text.values[start:end].tobytes())

    batches = (items[row : row + batch] for row in range(0, len(items), batch))
    plan = pa.concat_tables(plan_blocks(batches, room, None if profile.splits_at_joiner else encode))
    start, end, token_start, token_end = (plan[name].to_numpy() for name in STRETCH.names[:4])
    ids = block_ids(plan, slices(Ragged.from_arrow(tokens["ids"]).values, token_start, token_end), profile)
    return pa.table({"input_ids": ids.to_lists(), "text": slices(text.values, start, end).to_strings()})


def record_stretches(tokens: pa.Table) -> pa.Table:
    """Each row as a stretch of its own."""
    gap = tokens["gap"].to_numpy()
    edges, offsets = offsets_of(tokens["bytes"].to_numpy() + gap), offsets_of(tokens["count"].to_numpy())
    columns = [edges[:-1] + gap, edges[1:], offsets[:-1] + tokens["first_word"].to_numpy(), offsets[1:]]
    return pa.table([*columns, tokens["opening"], repeat_row([], len(tokens)).to_lists()], schema=STRETCH)


def items_to_pack(records: pa.Table, tokens: pa.Table, pieces: pa.Table, room: int, opens: Array) -> pa.Table:
    """The records in order, long ones replaced by their pieces. Pieces open a block, as do the records in `opens`."""
    items = records.append_column("opens", pa.array(opens))
    if not len(pieces):
        return items
    pieces = pieces.append_column("opens", pa.array(np.ones(len(pieces), bool)))
    return pa.concat_tables([items.filter(record_lengths(tokens) <= room), pieces]).sort_by("start")


def plan_blocks(batches: Iterable[pa.Table], room: int, encode: Encode | None = None) -> Iterator[pa.Table]:
    """Blocks from batches of items: by arithmetic on the stream or, where that does not hold, by `encode`."""
    waiting = None
    for batch in filter(len, batches):
        items = batch if waiting is None else pa.concat_tables([waiting, batch])
        firsts = _first_items(items, room, encode)
        # The last block may go on in the next batch.
        yield _blocks(items, firsts[:-1], firsts[1:] - 1, encode)
        waiting = items.slice(firsts[-1])
    if waiting is not None:
        yield _blocks(waiting, np.array([0]), np.array([len(waiting) - 1]), encode)


def stretch_lengths(stretches: pa.Table) -> Array:
    body = stretches["token_end"].to_numpy() - stretches["token_start"].to_numpy()
    lengths: Array = body + sum(Ragged.from_arrow(stretches[edge]).lengths for edge in ("head", "tail"))
    return lengths


def block_ids(blocks: pa.Table, body: Ragged, profile: Profile) -> Ragged:
    """`body` is each block's slice of the stream."""
    prefix, suffix = (repeat_row(ids, len(blocks)) for ids in (profile.prefix, profile.suffix))
    parts = [prefix, Ragged.from_arrow(blocks["head"]), body, Ragged.from_arrow(blocks["tail"]), suffix]
    return join_rows(*(part.astype(profile.id_type) for part in parts)).astype(np.int32)


def shifted(stretches: pa.Table, text_by: int, tokens_by: int) -> pa.Table:
    """The same stretches, for a text and a stream that start elsewhere."""
    for index, by in enumerate([text_by, text_by, tokens_by, tokens_by]):
        stretches = stretches.set_column(index, STRETCH.field(index), [stretches[index].to_numpy() + by])
    return stretches


def _first_items(items: pa.Table, room: int, encode: Encode | None) -> Array:
    """The index of the first item of each block."""
    starts, ends = (items[name].to_numpy().data for name in ("start", "end"))
    lengths, opens = stretch_lengths(items), items["opens"].to_numpy()
    token_ends = items["token_end"].to_numpy()  # they never go down
    limits = np.append(np.flatnonzero(opens), len(items))[np.cumsum(opens)]  # the next item that opens a block
    fitting = np.searchsorted(token_ends, token_ends + room - lengths, "right")
    following, used = np.clip(fitting, np.arange(len(items)) + 1, limits).data, offsets_of(lengths).data
    firsts, first = [], 0
    while first < len(items):
        firsts.append(first)
        if encode is None:
            first = following[first]
        else:
            start, guess = starts[first], ends[max(first, bisect_right(used, used[first] + room) - 2)]
            first += 2 + last_fit(start, ends[first + 1 : limits[first]], partial(_count, encode, start), room, guess)
    return np.array(firsts)


def _count(encode: Encode, start: int, end: int) -> int:
    return len(encode(start, end))


def _blocks(items: pa.Table, firsts: Array, lasts: Array, encode: Encode | None) -> pa.Table:
    first, last = items.take(firsts), items.take(lasts)
    ids = [first["token_start"], last["token_end"], first["head"], last["tail"]]
    if encode is not None:
        edges = zip(first["start"].to_pylist(), last["end"].to_pylist(), strict=True)
        ids = [last["token_end"], last["token_end"], [encode(*edge) for edge in edges], [[]] * len(firsts)]
    return pa.table([first["start"], last["end"], *ids], schema=STRETCH)
