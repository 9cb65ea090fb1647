import polars as pl
import pyarrow as pa
import pytest
from reference import BERT, GPT2, PHRASES, T5, awkward_records, check_compact, jsonl, tokenizer

import corpus_assets
from corpus_assets import CorpusError, clean, pack, split


@pytest.mark.slow
def test_it_gives_what_a_build_gives(project):
    records = [" cafÃ© ", "", *awkward_records(0, 300)]
    project.write("raw/a.jsonl", jsonl(records))
    project.write("corpus.toml", "split = { valid_fraction = 0.2, seed = 3 }")
    project.run("build", "--block-size=64", "--packing=compact")
    for name, texts in zip(("train", "valid"), split(filter(None, clean(records)), 0.2, seed=3), strict=True):
        assert project.texts(name) == texts
        built = pa.Table.from_pylist(project.rows("gpt2-64", name)).drop_columns(["id", "source"])
        assert pack(texts, tokenizer(GPT2), 64).to_pylist() == built.to_pylist()


@pytest.mark.parametrize(("name", "joiner"), [(BERT, "\n"), (PHRASES, " ")])
def test_pack_with_other_tokenizers(name, joiner):
    records = awkward_records(1, 50)
    check_compact(pack(records, tokenizer(name), 40, joiner).to_pylist(), records, name, 40, joiner)


def test_pack_keeps_every_bit_of_a_unigram_score():
    assert pack(["-------"], tokenizer(T5), 8)["input_ids"].to_pylist() == [[3, 18, 14817, 14817, 1]]


@pytest.mark.parametrize("kind", [tuple, iter, pl.Series, pa.array, lambda texts: pa.chunked_array([texts])])
def test_texts_come_in_any_container(kind):
    assert clean(kind(["Ã©", "b "])) == ["é", "b"]


def test_surrogates_are_repaired():
    assert clean(["a\ud83d\ude00", "Ã©"]) == ["a😀", "é"]


def test_too_much_text_is_refused(monkeypatch):
    monkeypatch.setattr("corpus_assets.api._MOST_BYTES", 5)
    with pytest.raises(CorpusError, match="less at a time"):
        pack(["red fox"], tokenizer(GPT2), 8)


def test_nothing_gives_nothing():
    assert (clean([]), split([]), len(pack([" "], tokenizer(GPT2), 8))) == ([], ([], []), 0)


def test_mistakes_are_named():
    for wrong in ("one text", {"text": ["a"]}, pl.DataFrame({"text": ["a"]}).to_pandas()):
        with pytest.raises(TypeError, match="list of texts"):
            clean(wrong)
    with pytest.raises(TypeError, match="each a str"):
        split(["a", None])
    with pytest.raises(TypeError, match="AutoTokenizer"):
        pack(["a"], GPT2, 8)
    with pytest.raises(CorpusError, match="did you mean 'uncurl_quotes'"):
        clean(["a"], uncurl_quote=False)
    with pytest.raises(CorpusError, match="no room"):
        pack(["a"], tokenizer(BERT), 2)


def test_all_that_is_named_is_there():
    assert [getattr(corpus_assets, name).__name__ for name in corpus_assets.__all__] == corpus_assets.__all__
