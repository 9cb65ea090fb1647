import json
import random
from itertools import accumulate

import pytest
import rjieba
from reference import (
    BERT,
    BERT_CHINESE,
    GPT2,
    SENTENCES,
    XLMR,
    awkward_records,
    ids_of,
    is_chinese,
    jsonl,
    plain_segment_info,
    tokenizer,
    without_chinese_pieces,
)

from corpus_assets.arrays.ragged import Ragged
from corpus_assets.errors import CorpusError
from corpus_assets.steps.words.segment import continuations

FORMS = ("sidecar", "vocab", "chinese_ref")
CHINESE = [sentence for sentence in SENTENCES if is_chinese(sentence[0])]


def branches(name, prefix="", **settings):
    extra = ", options.do_lower_case = false" + "".join(
        f", {key} = {json.dumps(value)}" for key, value in settings.items()
    )
    return "".join(f"tokenizers.{prefix}{form} = {{ name = '{name}', wwm = '{form}'{extra} }}\n" for form in FORMS)


@pytest.mark.slow
def test_cases_in_all_forms_with_and_without_chinese_pieces(project):
    bare = without_chinese_pieces()
    bare.save_pretrained(project.root / "bare")
    cases = {
        "美丽中国": [2, 4],
        "我们喜欢音乐": [2, 4, 6],
        "我们\u200b喜欢\ufffd音乐": [2, 4, 6],
        "我们用GPU训练2048个模型": [2, 6, 8, 11],
        "魑魅魍魉": [2, 3, 4],
    }
    project.write("raw/a.txt", "\n".join(cases))
    settings = branches(BERT_CHINESE, within_document=True) + branches("bare", "bare_", within_document=True)
    project.write("corpus.toml", "split.valid_fraction = 0\nread.record = 'line'\n" + settings)
    assert "unknown (UNK)" in project.run("build").out

    for prefix, wordpiece in [("", tokenizer(BERT_CHINESE)), ("bare_", bare)]:
        sidecar, vocab, refs = (project.load(f"{prefix}{form}-512")["train"].to_list() for form in FORMS)
        id_map = json.loads((project.root / f"out/datasets/{prefix}vocab-512/wwm_vocab.json").read_text("utf-8"))
        plain_ids = [wordpiece(text)["input_ids"] for text in cases]
        assert [row["input_ids"] for row in sidecar] == [row["input_ids"] for row in refs] == plain_ids
        assert [[id_map["plain_ids"].get(str(id_), id_) for id_ in row["input_ids"]] for row in vocab] == plain_ids
        assert sidecar[0]["segment_info"] == [-1, 0, 1, 0, 1, -1]
        assert [[i for i, mark in enumerate(row["segment_info"]) if mark == 1] for row in sidecar] == [*cases.values()]
        assert [row["chinese_ref"] for row in refs] == [[2, 4], [2, 4, 6], [2, 4, 6], [2, 6, 11], [2, 3, 4]]
        names = {id_: token for token, id_ in (wordpiece.get_vocab() | id_map["added_tokens"]).items()}
        assert [names[id_] for id_ in vocab[0]["input_ids"][1:-1]] == ["美", "##丽", "中", "##国"]
        assert [names[id_] for id_ in vocab[4]["input_ids"][1:-1]] == ["[UNK]", "##魅", "##魍", "[UNK]"]
    assert list(id_map["added_tokens"].values()) == list(range(len(bare), len(bare) + len(id_map["added_tokens"])))
    assert [id_map["plain_ids"][str(id_)] for id_ in id_map["added_tokens"].values()] == sorted(
        id_map["plain_ids"].values()
    )


@pytest.mark.parametrize("ending", ["jsonl", "txt"])
@pytest.mark.slow
@pytest.mark.no_runs
def test_marks_equal_an_alignment_by_offsets(project, ending):
    draw = random.Random(0)
    odd = ["GPU", "魑魉", "魉魉魉", "𠮷", "\u200b", " ", "é", "T恤", "unaffable", "[SEP]", "\uf900", "㐀", "\n"]
    records = ["".join(draw.choices([*CHINESE, *odd, *odd], k=draw.choice([1, 2, 30]))) for _ in range(120)]
    records += awkward_records(9, 60)
    draw.shuffle(records)
    project.write(f"raw/a.{ending}", jsonl(records) if ending == "jsonl" else "\n\n".join(records))
    project.write(
        "corpus.toml",
        f"""
        split.valid_fraction = 0
        clean.normalization = "none"
        compute.chunk_mb = 0.005
        shards.size_mb = 0.02
        tokenizers.en = {{ name = "{BERT}", wwm = "sidecar", block_sizes = [100], joiner = "", shard_format = "jsonl" }}
        [tokenizers.zh]
        name = "{BERT_CHINESE}"
        wwm = "sidecar"
        block_sizes = [12, 100]
        options.do_lower_case = false
        """,
    )
    project.run("build")
    # For each character of the corpus but white space, whether it continues a word.
    continues = [
        index > 0
        for record in project.texts()
        for word in rjieba.cut(record)
        for index, character in enumerate(word)
        if not character.isspace()
    ]
    for dataset, name, size in [("zh-12", BERT_CHINESE, 12), ("zh-100", BERT_CHINESE, 100), ("en-100", BERT, 100)]:
        marks = iter(continues)
        for block in project.load(dataset)["train"]:
            text = block["text"]
            continuing = {index for index, character in enumerate(text) if not character.isspace() and next(marks)}
            assert block["input_ids"] == ids_of(name, text)
            assert len(block["input_ids"]) <= size
            assert block["segment_info"] == plain_segment_info(text, continuing, tokenizer(name))
            assert size == 12 or not (0 in continuing and is_chinese(text[0])), "a word was cut"
        assert next(marks, None) is None


@pytest.mark.slow
@pytest.mark.no_runs
def test_the_last_record_may_overflow_by_a_full_stop(project):
    project.write("raw/a.txt", (text := "我们喜欢音乐" * 85) + ".")
    project.write("corpus.toml", f"split.valid_fraction = 0\ntokenizers.en = {{ name = '{BERT}', wwm = 'sidecar' }}")
    project.run("build")
    assert project.load("en-512")["train"]["input_ids"] == [ids_of(BERT, text), ids_of(BERT, ".")]


@pytest.mark.slow
def test_own_words_another_segmenter_and_what_they_rerun(project):
    project.write("raw/a.txt", "我们喜欢音乐\n")
    settings = f"tokenizers.zh = {{ name = '{BERT_CHINESE}', wwm = 'chinese_ref', block_sizes = [5, 8] }}\n"
    project.write("corpus.toml", settings)
    project.run("build")
    assert [row["text"] for row in project.rows("zh-5")] == ["我们", "喜欢", "音乐"]
    assert project.would_run("--block-size", 9) == {
        (f"zh/{box}", "main") for box in ("packed_blocks", "wwm_blocks", "block_shards")
    }
    assert project.would_run("--wwm", "vocab") == {("zh/block_shards", "main")}

    project.write("words.txt", "\ufeff喜欢音 3 n\r\n\r\n")
    project.write("corpus.toml", settings + "segmenter = { words = ['喜欢'], words_file = 'words.txt' }")
    assert ("zh/tokenized", "main") not in project.would_run()
    project.run("build")
    assert project.rows("zh-8")[0]["chinese_ref"] == [2, 4, 5]

    project.write("corpus.toml", settings + "segmenter.name = 'mine.py:cut'")
    for split, expected in [(1, [3, 4, 5, 6]), (3, [2, 3, 5, 6])]:
        project.write("mine.py", f"def cut(text):\n    return text[:{split}], text[{split}:]")
        project.run("build")
        assert project.rows("zh-8")[0]["chinese_ref"] == expected
    project.write("raw/a.txt", "精诚所至\n")
    project.write("corpus.toml", settings + "segmenter.name = 'cutword'")
    project.run("build")
    assert project.rows("zh-8")[0]["chinese_ref"] == [2]  # rjieba takes it for one word
    project.write("corpus.toml", settings + "segmenter.name = 'no_such_module:cut'")
    assert "Check `name` under [segmenter]" in project.run("build", code=2).err


@pytest.mark.parametrize("segmenter", ["rjieba", "cutword", "builtins:list"])
@pytest.mark.slow
@pytest.mark.no_runs
def test_a_listed_word_is_one_word_whatever_it_is_made_of(project, segmenter):
    words = ["维生素C", "卡拉OK", "apt-get", "T恤", "C++"]
    lines = ["é魉吃维生素C吧", "卡拉OK魉\u200b卡拉OK", "run apt-get, not adapt-getter", "T恤C++了", "吃 吃 吃 维生素C"]
    project.write("raw/a.txt", "\n".join(lines))
    settings = branches(BERT_CHINESE, within_document=True, block_sizes=[8, 32])
    settings = settings.replace("do_lower_case = false", "do_lower_case = true")
    settings += f"segmenter = {{ name = '{segmenter}', words = {words} }}\n"
    project.write("corpus.toml", "split.valid_fraction = 0\nread.record = 'line'\n" + settings)
    project.run("build")
    wordpiece = tokenizer(BERT_CHINESE)

    def words_in(row):
        tokens = wordpiece.convert_ids_to_tokens(row["input_ids"])
        marks = row.get("segment_info") or [place in row.get("chinese_ref", []) for place in range(len(tokens))]
        spelled = (
            token if mark == 1 or token[:2] == "##" else f" {token}" for token, mark in zip(tokens, marks, strict=True)
        )
        return "".join(spelled).replace("##", "").split()[1:-1]

    whole = ["维生素c", "卡拉ok", "卡拉ok", "apt-get", "adapt", "-", "getter", "t恤", "c++", "维生素c"]
    for dataset in ("sidecar-32", "chinese_ref-32"):
        assert [word for row in project.rows(dataset) for word in words_in(row) if word in whole] == whole
    assert [words_in(row) for row in project.rows("sidecar-8")[-2:]] == [["吃", "吃", "吃"], ["维生素c"]]
    # The ids of this form have no way to mark a Latin token.
    assert words_in(project.rows("vocab-32")[-1])[-2:] == ["维生素", "c"]


@pytest.mark.parametrize(
    "flags",
    [["--tokenizer", GPT2], pytest.param(["--tokenizer", XLMR], marks=pytest.mark.slow), ["--packing", "concat"]],
)
def test_refused_before_any_work(project, flags):
    project.write("raw/a.txt", "美丽中国")
    assert "wwm" in project.run("build", "--wwm", "sidecar", *flags, code=2).err
    assert not list(project.root.glob("out/store/chunks/*"))


def marked(texts, segment, words=()):
    marks = continuations(Ragged.from_texts(texts), segment, words)
    return [
        "".join(
            c for c, at in zip(text, [0, *accumulate(len(c.encode()) for c in text)], strict=False) if marks[row][at]
        )
        for row, text in enumerate(texts)
    ]


def test_segmenters_may_leave_out_white_space_but_not_change_words():
    assert marked(["no Chinese", " 美丽  中国 a"], str.split) == ["", "丽国"]
    with pytest.raises(CorpusError, match="The segmenter failed"):
        marked(["美丽中国"], lambda text: ["漂亮"])


def test_the_leftmost_longest_own_word_wins():
    texts = ["plain", "é美丽中国人", "没有", "中国人美丽中"]
    assert marked(texts, list, ["美丽", "美丽中", "中国人", "lain"]) == ["", "丽中", "", "国人丽中"]


def test_a_listed_word_is_marked_wherever_a_token_could_begin_in_it():
    texts = ["sudo", "apt-get", "update", "adapt-get apt-getter", "吃维生素C，唱卡拉OK", "维生素CD"]
    assert marked(texts, list, ["维生素C", "卡拉OK", "apt-get"]) == ["", "-g", "", "", "生素C拉O", "生素"]
