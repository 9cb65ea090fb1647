"""The sample that a tokenizer learns from, against the records of the dataset `text`."""

import random
from collections import Counter

import numpy as np
import pytest
from project import NO_TOKENIZERS
from reference import book, jsonl

from corpus_assets.arrays import Ragged
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.vocabulary.sample import Sample, take_sample, with_few_words


@pytest.mark.no_runs
def test_excerpts_hold_each_word_once_and_are_short_whatever_the_records(project):
    spaced = [book(seed, size, "wrapped") for seed, size in enumerate([50, 4000, 4200, 9000, 200_000])]
    unspaced = ["a" * start + "é语😀" * 3000 for start in range(9)]
    project.write("raw/spaced/a.jsonl", jsonl(spaced))
    project.write("raw/unspaced/a.jsonl", jsonl(unspaced))
    project.write("corpus.toml", f"split.valid_fraction = 0\ncompute.chunk_mb = 0.05\n{NO_TOKENIZERS}")
    project.run("build")
    corpus = open_corpus(saved_settings("out"))
    chunks = {source: manifest.parts for source, manifest in corpus.built(SplitCorpus).items()}

    def excerpts(**rates):
        return [text.decode() for text in take_sample(corpus.store, chunks, rates, 0).texts.to_bytes().to_pylist()]

    assert Counter(" ".join(excerpts(spaced=1)).split()) == Counter(" ".join(spaced).split())
    assert Counter("".join(excerpts(unspaced=1))) == Counter("".join(unspaced))
    assert max(len(text.encode()) for text in excerpts(spaced=1, unspaced=1)) <= 4096 + 256
    assert {*Counter(excerpts(spaced=2.5)).values()} == {2, 3}
    half = excerpts(spaced=0.5)
    assert 15 < len(half) < 40 and excerpts(spaced=1)[: len(half)] == half


def test_a_sample_ends_where_its_distinct_words_fill_their_room():
    draw = random.Random(0)
    clauses = ["".join(map(chr, draw.choices(range(0x4E00, 0x5000), k=10))) + "，" for _ in range(1000)]
    for texts, kept in [(clauses, range(200, 215)), (clauses[:100] * 10, [1000])]:
        sample = with_few_words(Sample(Ragged.from_texts(texts), np.zeros(1000, np.int32)), 200 * 30)
        assert len(sample.sources) in kept and sample.texts.to_strings().to_pylist() == texts[: len(sample.sources)]
