"""Compact blocks in the store: cutting long records, planning a split, and filling the blocks of a plan."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from corpus_assets.stages.compact import (
    block_ids,
    items_to_pack,
    plan_blocks,
    record_stretches,
    shifted,
    stretch_lengths,
)
from corpus_assets.stages.cut import STRETCH, cut_long_records
from corpus_assets.stages.profile import EngineName
from corpus_assets.stages.ragged import Array, Ragged
from corpus_assets.stages.tokenize import record_lengths
from corpus_assets.steps.engines import load_engine
from corpus_assets.steps.job import Output
from corpus_assets.steps.plans import Shape, by_shard, save_plan
from corpus_assets.steps.streams import Stream, mark_stream, text_stream, token_stream
from corpus_assets.steps.tables import read_table, side_text, write_table
from corpus_assets.store.chunks import Facts, Store


def cut_side(output: Output, side: Facts, shape: Shape) -> Facts:
    store, joiner = output.store, shape.branch.joiner
    text, tokens = side_text(store, side, joiner), read_table(store, side["key"])
    marks = mark_stream(store, [side], joiner).read(0, len(text.values)) if "words" in side else None
    engine = load_engine(store, shape.profile, side["engine"])
    write_table(output, cut_long_records(text, tokens, engine, shape.profile, shape.room, marks))
    return {"records": int((record_lengths(tokens) > shape.room).sum())}


def plan_split(output: Output, sides: list[Facts], shape: Shape) -> Facts:
    store, joiner, profile = output.store, shape.branch.joiner, shape.profile
    text, stream = text_stream(store, sides, joiner), token_stream(store, sides)

    def items() -> Iterator[pa.Table]:
        for index, side in enumerate(sides):
            tokens = read_table(store, side["outline"])
            records = record_stretches(tokens)
            pieces = read_table(store, side["pieces"]) if "pieces" in side else STRETCH.empty_table()
            opens = tokens["opens"].to_numpy() & shape.branch.within_document
            yield shifted(
                items_to_pack(records, tokens, pieces, shape.room, opens), text.edges[index], stream.edges[index]
            )

    def encode(start: int, end: int) -> Array:
        return load_engine(store, profile, engine).encode_one(text.read(start, end).tobytes())

    engine = common_engine(sides)
    splits = profile.splits_between(any(side["has_lines"] for side in sides))
    batches = plan_blocks(items(), shape.room, None if splits else encode)
    shards: list[Facts] = []
    for blocks in by_shard(batches, lambda rows: rows["end"].to_numpy() - rows["start"].to_numpy(), shape.shard_bytes):
        start, end = blocks["start"][0].as_py(), blocks["end"][-1].as_py()
        first, last = text.chunk_at(start), text.chunk_at(end - 1)
        plan = shifted(blocks, -text.edges[first], -stream.edges[first])
        shard = save_plan(
            output, plan, sides, slice(first, last + 1), [plan["start"].to_numpy(), plan["end"].to_numpy()], shards
        )
        tokens = int(stretch_lengths(plan).sum()) + len(plan) * profile.template_length
        shards.append(shard | {"tokens": tokens, "bytes": end - start})
    return {"shards": shards}


def common_engine(sides: list[Facts]) -> EngineName:
    engines: set[EngineName] = {side["engine"] for side in sides}
    return engines.pop() if len(engines) == 1 else "transformers"


@dataclass(frozen=True)
class Filler:
    """Gives the text and the ids of planned blocks, which must come in order."""

    shape: Shape
    text: Stream
    stream: Stream

    @classmethod
    def of(cls, store: Store, shard: Facts, shape: Shape) -> "Filler":
        return cls(shape, text_stream(store, shard["sides"], shape.branch.joiner), token_stream(store, shard["sides"]))

    def texts(self, blocks: pa.Table) -> Ragged:
        return self.text.slices(blocks["start"].to_numpy(), blocks["end"].to_numpy())

    def ids(self, blocks: pa.Table) -> Ragged:
        body = self.stream.slices(blocks["token_start"].to_numpy(), blocks["token_end"].to_numpy())
        return block_ids(blocks, body, self.shape.profile)

    def columns(self, blocks: pa.Table) -> dict[str, pa.Array]:
        return {"input_ids": self.ids(blocks).to_lists(), "text": self.texts(blocks).to_strings().cast(pa.string())}
