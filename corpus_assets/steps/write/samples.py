"""Sampling written blocks, with the text that they should be the tokens of, for `matches_transformers`."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from corpus_assets.arrays import Array, offsets_of, read_table
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.conversations.chat_format import ChatFormat
from corpus_assets.conversations.reference import ConversationSample
from corpus_assets.engine import Row, StoredFile
from corpus_assets.publish.steps import Shard
from corpus_assets.steps.base.tasks import SAMPLED_BYTES, SAMPLED_ROWS
from corpus_assets.steps.pack.step import BlockSpec, PlannedShard
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.tokenize.conversation_tasks import Sampler
from corpus_assets.steps.tokenize.document_tokens import document_edges
from corpus_assets.steps.tokenize.reference import Sample, write_samples
from corpus_assets.steps.tokenize.stored import row_spans
from corpus_assets.steps.tokenize.tasks import START_BYTES, sample_of_rows
from corpus_assets.steps.write.stored import first_rows
from corpus_assets.steps.wwm.stored import load_vocabulary
from corpus_assets.storage import Store, TaskOutput


def sample_compact_blocks(
    output: TaskOutput, shard: Shard, plan: PlannedShard, spec: BlockSpec, every_row: bool
) -> StoredFile:
    def sample(block: Row) -> Sample:
        ids = block["input_ids"]
        if spec.branch.wwm == "vocab":
            ids = load_vocabulary(output.store, spec.traits).plain[ids].tolist()
        return Sample(name=f"block {block['id']} of {shard['split']}", text=block["text"], ids=ids, kind="text")

    return write_samples(output, map(sample, _first_blocks(output.store, shard, spec, every_row)))


def sample_document_blocks(
    output: TaskOutput, shard: Shard, plan: PlannedShard, spec: BlockSpec, every_row: bool, chat: ChatFormat | None
) -> StoredFile:
    """Sample the fragments in the first blocks: by the start of their document, or else by the lines that they hold."""
    store, blocks, traits = output.store, _first_blocks(output.store, shard, spec, every_row), spec.traits
    fragments = {
        start: (f"block {block['id']} of {shard['split']}", ids, mask)
        for block, starts in zip(
            blocks, read_table(store, plan["plan"])["starts"][: len(blocks)].to_pylist(), strict=False
        )
        for start, ids, mask in zip(starts, _pieces(block, "input_ids"), _pieces(block, LOSS_MASK), strict=True)
    }
    bases = offsets_of(np.array([chunk["stream"] for chunk in plan["chunks"]]))

    def samples() -> Iterator[Sample | ConversationSample]:
        for chunk, base in zip(plan["chunks"], bases[bases <= max(fragments)], strict=False):
            text = SplitRecords(store, chunk).joined(spec.branch.joiner)
            sampler = Sampler(store, chunk, traits, chat) if chat and "conversations" in chunk else None
            edges, (begins, ends) = document_edges(text.opens), row_spans(store, chunk)
            for start, (name, ids, mask) in fragments.items():
                if sampler and (number := sampler.number_at(start - base)) is not None:
                    yield from sampler.samples(number, ids, mask)
                    continue
                first = int(np.searchsorted(begins - (begins == ends), start - base))  # a dropped row has no tokens
                last = int(np.searchsorted(ends, start - base + len(ids), "right"))
                if not (start >= base and first < len(text)):
                    continue
                if begins[first] == start - base and text.opens[first]:
                    end = edges[np.searchsorted(edges, first, "right")]
                    sample = sample_of_rows(
                        text, first, end, chunk["goes_on"] and end == len(text), START_BYTES, ids, traits
                    )
                    yield sample | {"name": name, "kind": "start"}
                elif first + 1 < last and not text.opens[first]:  # the first row may begin with the word before it
                    yield sample_of_rows(text, first + 1, last, True, START_BYTES, ids, traits) | {"name": name}

    return write_samples(output, samples() if every_row else islice(samples(), SAMPLED_ROWS))


def _pieces(block: Row, column: str) -> list[Array]:
    return np.split(np.array(block.get(column, []), np.int64), np.cumsum(block["seq_lengths"])[:-1])


def _first_blocks(store: Store, shard: Shard, spec: BlockSpec, every_row: bool) -> list[Row]:
    few = min(SAMPLED_ROWS, SAMPLED_BYTES // (4 * spec.size) + 1)
    return first_rows(store, shard, shard["rows"] if every_row else few)
