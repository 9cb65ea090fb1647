"""Our output in the hands of real trainers and their readers. These need what .ci/trainers.txt lists."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from project import SAMPLE
from reference import BERT_CHINESE, GPT2, XLMR, book, ids_of, jsonl, tokenizer

from corpus_assets.collator import CausalCollator, WholeWordMaskCollator

pytestmark = [pytest.mark.slow, pytest.mark.no_runs]


@pytest.mark.parametrize("example", ["train_bert.py", "train_gpt2.py"])
def test_the_loss_of_an_example_falls(project, monkeypatch, example):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(project.root / "cache"))
    script = Path(__file__).parents[2] / "examples" / example
    output = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, text=True, check=True).stdout
    losses = [float(loss) for loss in output.rpartition("losses:")[2].split()]
    assert losses[-1] < losses[0] - 2


@pytest.mark.filterwarnings("ignore")
def test_megatron_and_trl_read_our_files(project):
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    project.write(
        "corpus.toml",
        f"""
        read.record = "line"
        tokenizers.gpt2 = {{ packing = "best-fit", block_sizes = [64], exports = ["megatron"] }}
        tokenizers.xlmr = {{ name = "{XLMR}", block_sizes = [], exports = ["megatron"] }}
        """,
    )
    project.run("build", SAMPLE / "raw")
    texts = project.texts("train", "english")
    for branch, name, end in [("gpt2", GPT2, [50256]), ("xlmr", XLMR, [])]:
        documents = IndexedDataset(f"out/megatron/{branch}/english/train")
        assert [documents[row].tolist() for row in range(len(documents))] == [ids_of(name, t) + end for t in texts]
        assert documents.document_indices.tolist() == list(range(len(texts) + 1))

    blocks = project.load("gpt2-64")["train"].to_list()
    batch = DataCollatorForLanguageModeling(pad_token_id=50256, padding_free=True)(blocks)
    assert batch["input_ids"].tolist() == [[id_ for block in blocks for id_ in block["input_ids"]]]
    assert batch["position_ids"].tolist() == [[i for block in blocks for n in block["seq_lengths"] for i in range(n)]]


@pytest.mark.filterwarnings("ignore")
def test_the_documented_lines_train_on_end_tokens_and_keep_documents_apart(project, monkeypatch):
    import torch

    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.root / "cache")
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text("utf-8").split("### CausalCollator")[1]
    trainer, trl = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    project.write("raw/a.jsonl", jsonl(book(seed, 300, "sentences") for seed in range(60)))
    project.run("build", "raw")
    exec(trainer, names := {})
    history = names["trainer"].state.log_history
    assert history[-2]["loss"] < history[0]["loss"] - 0.5

    batch, model = next(iter(names["trainer"].get_train_dataloader())), names["model"].eval()
    ends = batch["input_ids"][0] == 50256
    assert ends.sum() > 2 and (batch["labels"][0][ends] == 50256).all()
    start, end = (ends.nonzero()[:2, 0] + 1).tolist()
    with torch.no_grad():
        packed, alone = model(**batch).logits[0, start:end], model(batch["input_ids"][:1, start:end]).logits[0]
    assert torch.allclose(packed, alone, atol=1e-4)

    names["trainer"].args.remove_unused_columns = True
    with pytest.raises(ValueError, match="remove_unused_columns=False"):
        names["trainer"].train()

    project.run("build", "raw", "--block-size", 2048)
    names["config"].n_positions = 2048
    names |= {"blocks": project.load("gpt2-2048"), "model": type(model)(names["config"])}
    exec(trl, names)
    batch = next(iter(names["trainer"].get_train_dataloader()))
    assert names["trainer"].state.global_step > 0 and batch["position_ids"].max() < 1024


@pytest.fixture
def flash_kernels(monkeypatch):
    """Puts plain attention in the place of the GPU's two kernels. The code that calls them is transformers' own."""
    import torch
    from transformers import modeling_flash_attention_utils as flash

    def whole_rows(q, k, v, causal, softmax_scale):
        heads_first = (states.transpose(-3, -2) for states in (q, k, v))
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*heads_first, is_causal=causal, scale=softmax_scale).transpose(-3, -2)

    def documents(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal, softmax_scale):
        assert cu_seqlens_q.dtype == torch.int32 and cu_seqlens_q.equal(cu_seqlens_k)
        assert max_seqlen_q == max_seqlen_k == cu_seqlens_q.diff().max() and isinstance(max_seqlen_q, int)
        spans = [slice(*edges) for edges in pairwise(cu_seqlens_q.tolist())]
        return torch.cat([whole_rows(q[span], k[span], v[span], causal, softmax_scale) for span in spans])

    monkeypatch.setattr(flash, "_lazy_imports", lambda *_, **__: (whole_rows, documents, None, None, None))
    monkeypatch.setattr(flash, "_loaded_implementation", None)


@pytest.mark.parametrize("attention", ["flash_attention_2", "sdpa", "eager"])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_each_kind_of_attention_keeps_the_documents_of_a_batch_apart(flash_kernels, architecture, attention):
    import torch
    import transformers
    from accelerate.utils import slice_tensors

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(architecture, vocab_size=50, initializer_range=0.5, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False).double()
    rows = [[[1, 2, 3], [4], [5, 6, 7, 8]], [[9, 10], [11, 12, 13]], [[*range(20, 28)]]]
    alone = [torch.cat([model(torch.tensor([ids])).logits[0] for ids in row]) for row in rows]
    model.config._attn_implementation = attention

    def keeps_apart(batch, expected):
        logits = model(**batch, use_cache=False).logits
        return all(torch.allclose(a[: len(b)], b, atol=1e-4) for a, b in zip(logits, expected, strict=True))

    blocks = [{"input_ids": np.concatenate(row), "seq_lengths": [*map(len, row)]} for row in rows]
    batch = CausalCollator()(blocks)
    assert keeps_apart(batch, alone)
    for part in (slice(0, 3), slice(1, 3)):  # as accelerate does to the batches of any iterable dataset
        assert keeps_apart(slice_tensors(batch, part), alone[part])
    positions_alone = {name: batch[name] for name in ("input_ids", "position_ids")}
    assert keeps_apart(positions_alone, alone) == (attention != "flash_attention_2")
    assert model(**CausalCollator()([]), use_cache=False).loss == 0


@pytest.mark.filterwarnings("ignore")
def test_two_evaluations_with_fixed_masks_agree(tmp_path):
    import datasets
    import transformers

    config = transformers.BertConfig(vocab_size=21128, hidden_size=16, num_hidden_layers=1, num_attention_heads=1)
    arguments = transformers.TrainingArguments(tmp_path, remove_unused_columns=False, use_cpu=True)
    collator = WholeWordMaskCollator(tokenizer(BERT_CHINESE), seed=0)
    trainer = transformers.Trainer(transformers.BertForMaskedLM(config), arguments, collator)
    rows = [{"input_ids": [101, *range(first, first + 30), 102], "chinese_ref": [2, 4]} for first in range(700, 712)]
    blocks = datasets.Dataset.from_list(rows)
    for validation, different_losses in [(blocks, 2), (blocks.map(collator.fix_masks), 1)]:
        assert len({trainer.evaluate(validation)["eval_loss"] for _ in range(2)}) == different_losses


@pytest.mark.parametrize("seed", [0, None])
def test_masks_differ_in_each_worker_and_epoch(seed):
    import torch

    def two_epochs():
        torch.manual_seed(0)
        blocks = [{"input_ids": [101, *[2769, 812] * 100, 102], "chinese_ref": range(2, 201, 2)}] * 4
        collator = WholeWordMaskCollator(tokenizer(BERT_CHINESE), seed=seed)
        collator(blocks)  # the workers inherit a generator that is already in use
        loader = torch.utils.data.DataLoader(blocks, collate_fn=collator, num_workers=2)
        return [tuple(batch["labels"][0].tolist()) for _ in range(2) for batch in loader]

    masks = two_epochs()
    assert len(set(masks)) == 8
    assert (masks == two_epochs()) == (seed is not None)
