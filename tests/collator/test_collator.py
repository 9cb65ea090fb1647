import pickle
import random
import subprocess
import sys
from functools import cache
from itertools import groupby

import numpy as np
import pytest
import rjieba
from reference import (
    BERT,
    BERT_CHINESE,
    GPT2,
    SENTENCES,
    is_chinese,
    plain_segment_info,
    tokenizer,
    without_chinese_pieces,
)

from corpus_assets import CausalCollator
from corpus_assets.collator import WholeWordMaskCollator


@cache
def blocks_in_all_forms(wordpiece):
    """Made without the product: the sidecar form from offsets, and the others from it."""
    draw, vocabulary = random.Random(0), wordpiece.get_vocab()
    bases = sorted(
        (token for token in vocabulary if len(token) == 1 and "\u4e00" <= token <= "\u9fa5"), key=vocabulary.get
    )
    lacking = [f"##{token}" for token in bases if f"##{token}" not in vocabulary]
    vocabulary |= {piece: len(wordpiece) + number for number, piece in enumerate(lacking)}
    forms = {"sidecar": [], "vocab": [], "chinese_ref": []}
    for _ in range(64):
        text = " ".join(draw.choices(SENTENCES, k=draw.randint(4, 12))).lower()
        firsts = set(np.cumsum([0, *map(len, rjieba.cut(text))]))
        info = plain_segment_info(text, set(range(len(text))) - firsts, wordpiece)
        ids = wordpiece(text)["input_ids"]
        tokens = wordpiece.convert_ids_to_tokens(ids)
        refs = [i for i, token in enumerate(tokens) if info[i] == 1 and len(token) == 1 and is_chinese(token)]
        forms["sidecar"].append({"input_ids": ids, "segment_info": info, "text": text})
        forms["chinese_ref"].append({"input_ids": ids, "chinese_ref": refs})
        forms["vocab"].append({"input_ids": [vocabulary["##" * (i in refs) + token] for i, token in enumerate(tokens)]})
    return forms


def collator(wordpiece, **options):
    return WholeWordMaskCollator(wordpiece, **{"seed": 0, "return_tensors": "np"} | options)


@pytest.mark.parametrize("spans", [False, True])
@pytest.mark.parametrize("form", ["sidecar", "vocab", "chinese_ref"])
@pytest.mark.parametrize("pieces", [True, False])
def test_over_100_000_masked_positions(pieces, form, spans):
    wordpiece = tokenizer(BERT_CHINESE) if pieces else without_chinese_pieces()
    forms, collate = blocks_in_all_forms(wordpiece), collator(wordpiece, spans=spans, pad_to_multiple_of=8)
    width = -(-max(len(block["input_ids"]) for block in forms[form]) // 8) * 8
    ids, info = (
        np.array([block[column] + [filler] * (width - len(block[column])) for block in forms["sidecar"]])
        for column, filler in [("input_ids", 0), ("segment_info", -1)]
    )
    rounds, inputs, labels = 0, [], []
    while sum(map(len, labels)) < 100_000:
        batch = collate(forms[form])
        chosen = batch["labels"] != -100
        assert (batch["attention_mask"] == (ids != 0)).all()
        assert (np.where(chosen, batch["labels"], batch["input_ids"]) == ids).all()
        assert not chosen[info == -1].any()
        for flags in (chosen, batch["input_ids"] == wordpiece.mask_token_id):
            assert (flags[:, 1:] == flags[:, :-1])[info[:, 1:] == 1].all(), "a word was masked in part"
        assert (chosen.sum(axis=1) <= 0.15 * (info >= 0).sum(axis=1) + 1).all()
        rounds, inputs, labels = rounds + 1, [*inputs, batch["input_ids"][chosen]], [*labels, ids[chosen]]
    inputs, labels = np.concatenate(inputs), np.concatenate(labels)
    assert len(labels) / rounds / (info >= 0).sum() == pytest.approx(0.15, abs=0.002)
    masked, kept = inputs == wordpiece.mask_token_id, inputs == labels
    assert [masked.mean(), kept.mean()] == pytest.approx([0.8, 0.1], abs=0.01)
    assert inputs.max() < len(wordpiece)
    others = wordpiece.convert_ids_to_tokens(inputs[~masked & ~kept].tolist())
    assert len(set(others)) > 5000
    assert not [t for t in others if t in wordpiece.all_special_tokens or (t[:2] == "##" and is_chinese(t[2]))]


def test_spans_have_ernies_lengths():
    collate = collator(tokenizer(BERT), probability=0.01, spans=True)
    chosen = collate([{"input_ids": [1037] * 20_000}] * 50)["labels"] != -100
    runs = np.array([len(list(run)) for row in chosen for flag, run in groupby(row) if flag])
    assert [(runs == n).mean() for n in (1, 2, 3)] == pytest.approx([6 / 11, 3 / 11, 2 / 11], abs=0.03)


def test_a_seed_repeats_and_calls_differ():
    wordpiece = tokenizer(BERT_CHINESE)
    blocks = blocks_in_all_forms(wordpiece)["sidecar"]
    one, other = collator(wordpiece), pickle.loads(pickle.dumps(collator(wordpiece)))
    first = one(blocks)["input_ids"]
    assert (first == other(blocks)["input_ids"]).all()
    assert (first != one(blocks)["input_ids"]).any()
    assert (first != collator(wordpiece, seed=1)(blocks)["input_ids"]).any()


@pytest.mark.parametrize("spans", [False, True])
@pytest.mark.parametrize("form", ["sidecar", "vocab", "chinese_ref"])
def test_fixed_masks_depend_only_on_the_block(form, spans):
    wordpiece = tokenizer(BERT_CHINESE)
    forms = blocks_in_all_forms(wordpiece)
    blocks = [*map(WholeWordMaskCollator.fix_masks, forms[form])]
    together = collator(wordpiece, spans=spans, pad_to_multiple_of=128)(blocks)
    other = collator(wordpiece, spans=spans, seed=None)
    for row, block in enumerate(blocks):
        for name, alone in other([block]).items():
            assert alone[0].tolist() == together[name][row, : alone.shape[1]].tolist()
        chosen = together["labels"][row] != -100
        continuing = np.flatnonzero(np.array(forms["sidecar"][row]["segment_info"]) == 1)
        assert (chosen[continuing] == chosen[continuing - 1]).all()
    assert (together["labels"] != -100).sum() / together["attention_mask"].sum() == pytest.approx(0.15, abs=0.01)


def test_no_blocks_give_padding_without_labels():
    wordpiece = tokenizer(BERT_CHINESE)
    masking = [collator(wordpiece, form=form) for form in (None, "sidecar", "vocab", "chinese_ref")]
    for collate in [CausalCollator(return_tensors="np"), *masking]:
        assert collate([])["input_ids"].tolist() == [[0, 0]] and collate([])["labels"].tolist() == [[-100, -100]]


def test_the_smallest_blocks():
    blocks = [{"input_ids": [101, 2769, 812, 102], "chinese_ref": [2]}, {"input_ids": [101, 102], "chinese_ref": []}]
    assert collator(tokenizer(BERT_CHINESE))(blocks)["labels"].tolist() == [[-100, 2769, 812, -100], [-100] * 4]


def test_mistakes():
    wordpiece = tokenizer(BERT_CHINESE)
    stripped = [{"input_ids": block["input_ids"]} for block in blocks_in_all_forms(wordpiece)["sidecar"]]
    for form in (None, "sidecar"):
        with pytest.raises(ValueError, match="remove_unused_columns=False"):
            collator(wordpiece, form=form)(stripped)
    with pytest.raises(ValueError, match="not this tokenizer's"):
        collator(wordpiece)([{"input_ids": [101, 50_000]}])
    with pytest.raises(ValueError, match="WordPiece"):
        collator(tokenizer(GPT2))


def test_imports_numpy_only():
    code = "import sys, corpus_assets.collator; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "dagster", "torch", "transformers", "pyarrow", "polars", "pydantic"} & set(modules) == {"numpy"}


def test_a_causal_batch_keeps_end_tokens_and_restarts_positions():
    blocks = [
        {"input_ids": [50256, 7, 8, 50256, 9], "seq_lengths": [1, 3, 1], "source": "a"},
        {"input_ids": [5, 50256], "seq_lengths": [2]},
        {"input_ids": [3, 4, 5], "text": "a compact block"},
    ]
    batch = CausalCollator(pad_to_multiple_of=2, return_tensors="np")(blocks)
    assert batch["input_ids"].tolist() == [[50256, 7, 8, 50256, 9, 0], [5, 50256, 0, 0, 0, 0], [3, 4, 5, 0, 0, 0]]
    assert batch["position_ids"].tolist() == [[0, 0, 1, 2, 0, 0], [0, 1, 0, 1, 2, 3], [0, 1, 2, 0, 1, 2]]
    assert batch["cu_seq_lens_q"].tolist() == batch["cu_seq_lens_k"].tolist() == [0, 1, 4, 5, 6, 8, 12, 15, 18]
    assert batch["seq_idx"].tolist() == [[0, 1, 1, 1, 2, 3], [4, 4, 5, 5, 5, 5], [6, 6, 6, 7, 7, 7]]
    assert batch["max_length_q"] == batch["max_length_k"] == 4
    assert batch["cu_seq_lens_q"].dtype == batch["seq_idx"].dtype == np.int32
    no = -100
    assert batch["labels"].tolist() == [[50256, no, 8, 50256, no, no], [5, 50256, *[no] * 4], [3, 4, 5, no, no, no]]
    with pytest.raises(ValueError, match="remove_unused_columns=False"):
        CausalCollator(return_tensors="np")([{"input_ids": [1]}])
