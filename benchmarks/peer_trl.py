"""Conversations to packed, masked blocks by TRL's own preparation, which SFTTrainer runs as it is made.

Usage: RAW OUT TOKENIZER SIZE
"""

import os
import sys
from pathlib import Path

import datasets
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig, SFTTrainer

if __name__ == "__main__":
    raw, out, name, size = sys.argv[1:]
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    files = sorted(map(str, Path(raw).iterdir()))
    rows = datasets.load_dataset("json", data_files=files, split="train", cache_dir=out, num_proc=len(files))
    tokenizer = AutoTokenizer.from_pretrained(name)
    # Nothing is trained, so the model is as small as can be.
    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **tiny))
    preparation = {
        "assistant_only_loss": True,
        "packing": True,
        "max_length": int(size),
        "dataset_num_proc": len(files),
    }
    arguments = SFTConfig(out, use_cpu=True, bf16=False, report_to="none", **preparation)
    print(len(SFTTrainer(model, arguments, train_dataset=rows, processing_class=tokenizer).train_dataset), "blocks")
