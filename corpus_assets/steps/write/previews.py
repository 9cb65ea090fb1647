"""Spelling out the first blocks of a dataset, and a conversation in it, for the report and for Dagster."""

import re
from itertools import pairwise
from typing import cast

import numpy as np
import tokenizers

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.conversations import LOSS_MASK
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.engine.traits import unspellable_name
from corpus_assets.publish.steps import BlockPreviews, ConversationPreview, ShardFile
from corpus_assets.steps.pack.step import BlockSpec
from corpus_assets.steps.tokenize.engines import Transformers
from corpus_assets.steps.tokenize.stored import load_engine
from corpus_assets.steps.write.stored import first_rows, row_groups
from corpus_assets.steps.wwm.stored import load_vocabulary
from corpus_assets.storage import TaskOutput

_PREVIEW_BLOCKS, _PREVIEW_TOKENS = 2, 160
_RENAMED_SPECIAL = re.compile(unspellable_name(r"(\d+)"))
_MOST_PARTS, _END_CHARACTERS = 12, 150  # a longer part of a conversation loses its middle
_MASKED_COLUMNS = {"input_ids": "list<int32>", "seq_lengths": "list<int32>", LOSS_MASK: "list<int8>"}


def preview_conversation(output: TaskOutput, shard: ShardFile, spec: BlockSpec, original: str) -> ConversationPreview:
    """Decode the first document that is not all learned, or else the first, in parts that are learned or are not."""
    tokenizer = tokenizers.Tokenizer.from_str(Tokenizers(output.store).text(original))
    for blocks in row_groups(output.store, shard, _MASKED_COLUMNS, spec.row_group):
        ids, lengths, mask = (Ragged.from_arrow(column).values for column in blocks.columns)
        if not mask.all() or shard["learned"] == shard["tokens"]:
            break
    edges = offsets_of(lengths)
    number = np.searchsorted(edges, mask.argmin(), "right") - 1
    ids, mask = (values[edges[number] : edges[number + 1]] for values in (ids, mask))
    cuts = [0, *(np.flatnonzero(np.diff(mask)) + 1), len(mask)]
    parts = [
        (bool(mask[start]), _ends_of(tokenizer, ids[start:end])) for start, end in pairwise(cuts[: _MOST_PARTS + 1])
    ]
    return ConversationPreview(parts=parts, tokens=len(ids), learned=int(mask.sum()), cut=len(cuts) > _MOST_PARTS + 1)


def _ends_of(tokenizer: tokenizers.Tokenizer, ids: Array) -> str:
    text = tokenizer.decode(ids.tolist(), skip_special_tokens=False)
    return text if len(text) < 3 * _END_CHARACTERS else f"{text[:_END_CHARACTERS]}… …{text[-_END_CHARACTERS:]}"


def preview_blocks(output: TaskOutput, shard: ShardFile, spec: BlockSpec) -> BlockPreviews:
    """Spell out how the first blocks begin: as words under whole-word masking, and otherwise as tokens."""
    tokenizer = cast(Transformers, load_engine(output.store, spec.traits, "transformers"))
    preview = BlockPreviews(blocks=[])
    for row in first_rows(output.store, shard, _PREVIEW_BLOCKS):
        ids, tokens = np.array(row["input_ids"][:_PREVIEW_TOKENS]), len(row["input_ids"])
        continues = np.zeros(len(ids), bool)
        if spec.branch.wwm != "none":
            vocabulary = load_vocabulary(output.store, spec.traits)
            continues = vocabulary.is_piece[ids] | np.isin(np.arange(len(ids)), row.get("chinese_ref", []))
            continues[np.flatnonzero(np.array(row.get("segment_info", []))[: len(ids)] == 1)] = True
            ids = vocabulary.plain[ids]
        units: list[str] = []
        for text, joins in zip(tokenizer.spell(ids.tolist()), continues, strict=True):
            if joins and units:
                units[-1] += text.strip()
            elif text:
                units.append(_RENAMED_SPECIAL.sub(r"⟨\1⟩", text))
        preview["blocks"].append({"units": units, "tokens": tokens, "cut": tokens > len(ids)})
    return preview
