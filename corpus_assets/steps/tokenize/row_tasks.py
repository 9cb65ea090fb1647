"""Tokenizing the rows of one chunk for `compact` packing, and sampling their ids for `reference` to compare."""

from functools import partial

import numpy as np

from corpus_assets.arrays import Ragged, read_table
from corpus_assets.engine import StoredFile, TokenizerTraits
from corpus_assets.steps.base.tasks import SAMPLED_ROWS, rows_to_check
from corpus_assets.steps.split.records import SplitRecords
from corpus_assets.steps.split.step import SplitChunk
from corpus_assets.steps.tokenize.reference import Sample, write_samples
from corpus_assets.steps.tokenize.row_tokens import planning_columns, record_lengths, tokenize_checked
from corpus_assets.steps.tokenize.step import TokenizedChunk, Tokens
from corpus_assets.steps.tokenize.stored import count_unknown, load_engine, write_tokens
from corpus_assets.steps.tokenize.tasks import START_BYTES, name_of, start_of
from corpus_assets.storage import TaskOutput


def tokenize_rows(output: TaskOutput, chunk: SplitChunk, joiner: str, traits: TokenizerTraits) -> Tokens:
    text = SplitRecords(output.store, chunk).joined(joiner)
    tokens, engine = tokenize_checked(text, partial(load_engine, output.store, traits), traits)
    lengths, stream = record_lengths(tokens), Ragged.from_arrow(tokens["ids"]).values
    return Tokens(
        form="rows",
        engine=engine,
        outline=write_tokens(output, tokens, planning_columns(tokens)),
        stream=len(stream),
        documents=int(text.opens.sum()),
        tokens=int(lengths.sum()),
        longest=int(lengths.max()),
        unknown_tokens=count_unknown(stream, traits),
    )


def sample_rows(
    output: TaskOutput, chunk: TokenizedChunk, joiner: str, traits: TokenizerTraits, every_row: bool
) -> StoredFile:
    text, tokens = SplitRecords(output.store, chunk).joined(joiner), read_table(output.store, chunk["key"])
    opening, stream = Ragged.from_arrow(tokens["opening"]), Ragged.from_arrow(tokens["ids"])
    first_word, starts, ends = tokens["first_word"].to_numpy(), text.starts, text.ends

    def sample(row: int) -> Sample:
        data = text.values[starts[row] : ends[row]]
        most = len(data) if every_row else START_BYTES
        body = np.append(opening[row], stream[row][first_word[row] :])[: most * 2 + 99]
        ids = [*traits.prefix, *body.tolist(), *traits.suffix]
        if len(data) <= most:
            return Sample(name=name_of(data), text=data.tobytes().decode(), ids=ids, kind="text")
        return Sample(name=name_of(data), text=start_of(data, most, traits), ids=ids, kind="start")

    rows = rows_to_check(np.minimum(ends - starts, START_BYTES), SAMPLED_ROWS, every_row)
    return write_samples(output, map(sample, rows))
