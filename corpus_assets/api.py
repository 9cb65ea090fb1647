"""Clean, split and pack texts in memory, as in a notebook, with the same results as a build."""

import operator
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import pyarrow as pa

from corpus_assets.arrays import Ragged
from corpus_assets.arrays.documents import hashes_of, is_valid
from corpus_assets.config import Branch
from corpus_assets.config.split import Split
from corpus_assets.errors import SettingsError
from corpus_assets.steps.clean import repair as cleaning
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.pack.compact import pack_records
from corpus_assets.steps.tokenize.engines import engines_of
from corpus_assets.steps.tokenize.freezing.freeze import freeze

_MOST_BYTES = 10**9  # positions have 32 bits


def clean(texts: Iterable[str], **options: Any) -> list[str]:
    """Return each text stripped and, but for its code, repaired by ftfy. The options are the keys of `[clean]`.

    >>> clean([" cafÃ© “noir” ", "真的？"])
    ['café “noir”', '真的？']
    >>> clean(["Tom &amp; Jerry", 'QUOTE = "&quot;"'])
    ['Tom & Jerry', 'QUOTE = "&quot;"']
    >>> clean(["真的？"], fix_character_width=True)
    ['真的?']
    """
    settings, listed = Clean.check(options), _listed(texts)
    try:
        cleaned: list[str] = cleaning.clean(pa.array(listed, pa.large_string()), settings).to_pylist()
    except UnicodeEncodeError:  # Arrow cannot hold surrogates
        cleaned = [cleaning.clean_one(text, settings) for text in listed]
    return cleaned


def split(documents: Iterable[str], valid_fraction: float = 0.01, seed: int = 0) -> tuple[list[str], list[str]]:
    """Split cleaned documents into train and valid. Give each document as its records joined by line feeds.

    >>> split(["red", "green", "blue"], valid_fraction=0.5)
    (['blue'], ['red', 'green'])
    """
    settings = Split.check({"valid_fraction": valid_fraction, "seed": seed})
    texts = pa.array(_listed(documents), pa.large_string())
    valid = is_valid(hashes_of(texts, seed), settings)
    return texts.filter(~valid).to_pylist(), texts.filter(valid).to_pylist()


def pack(records: Iterable[str], tokenizer: Any, block_size: int, joiner: str = " ") -> pa.Table:
    """Pack records into compact blocks, as a table of `input_ids` and `text`.

    Records are stripped, and empty ones are left out. As in a build, a literal `[SEP]` or `</s>` is text. Each call
    takes a second or more to probe the tokenizer, so give it many records at once, up to 1 GB.

    >>> from transformers import AutoTokenizer
    >>> gpt2 = AutoTokenizer.from_pretrained("openai-community/gpt2")
    >>> pack(["red fox", "blue", "one two three four"], gpt2, block_size=3)["text"].to_pylist()
    ['red fox blue', 'one two three', 'four']
    """
    if not callable(tokenizer):
        raise TypeError("Give a tokenizer, such as AutoTokenizer.from_pretrained(name) returns.")
    name, size = tokenizer.name_or_path or "The tokenizer", operator.index(block_size)
    branch = Branch.check({"name": name, "joiner": joiner, "block_sizes": [size]})
    definition, traits = freeze(_copy(tokenizer), branch)
    if (budget := size - traits.template_length) < 1:
        raise SettingsError(f"A block of {block_size} has no room beside the tokenizer's special tokens.")
    rows = Ragged.from_texts([*filter(None, map(str.strip, _listed(records)))])
    if len(rows.values) + len(rows) * len(joiner.encode()) > _MOST_BYTES:
        raise SettingsError("`pack` takes up to 1 GB of text. Give it less at a time, or use `corpus-assets build`.")
    if not len(rows):
        return pa.table({"input_ids": pa.array([], pa.list_(pa.int32())), "text": pa.array([], pa.large_string())})
    return pack_records(rows, joiner, engines_of(definition, traits), traits, budget)


def _copy(tokenizer: Any) -> Any:
    """Copy a tokenizer, since freezing switches truncation off. Share the model: copied Unigram scores are inexact."""
    copy = deepcopy(tokenizer)
    if hasattr(copy, "backend_tokenizer"):
        copy.backend_tokenizer.model = tokenizer.backend_tokenizer.model
    return copy


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | Mapping) or hasattr(texts, "columns"):
        raise TypeError("Give a list of texts, or one column of a table.")
    listed = texts.to_pylist() if isinstance(texts, pa.Array | pa.ChunkedArray) else [*texts]
    if not all(isinstance(text, str) for text in listed):
        raise TypeError("Give a list of texts, each a str.")
    return listed
