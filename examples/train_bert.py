"""Pre-train a tiny BERT with whole-word masking on the bundled sample, on a CPU."""

import subprocess
import sys
from importlib.resources import files

import datasets
import transformers

from corpus_assets.collator import WholeWordMaskCollator

NAME = "google-bert/bert-base-chinese"
RAW = files("corpus_assets") / "sample" / "raw"

build = ["build", str(RAW), "-o", "out-bert", "--tokenizer", NAME, "--block-size", "64", "--wwm", "sidecar"]
subprocess.run([sys.executable, "-m", "corpus_assets", *build], check=True)
blocks = datasets.load_dataset("out-bert/datasets/bert-base-chinese-64")

transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, do_lower_case=True)  # as the build ran it
config = transformers.BertConfig(
    vocab_size=len(tokenizer), hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=2
)
arguments = transformers.TrainingArguments(
    "out-bert/model",
    max_steps=60,
    learning_rate=3e-3,
    logging_steps=10,
    eval_strategy="steps",
    eval_steps=30,
    use_cpu=True,
    remove_unused_columns=False,  # or Trainer takes the word marks away
)
collator = WholeWordMaskCollator(tokenizer, seed=0)
validation = blocks["validation"].map(collator.fix_masks)  # or each evaluation would guess other words
trainer = transformers.Trainer(transformers.BertForMaskedLM(config), arguments, collator, blocks["train"], validation)
trainer.train()
print("validation:", *(round(entry["eval_loss"], 2) for entry in trainer.state.log_history if "eval_loss" in entry))
print("losses:", *(round(entry["loss"], 2) for entry in trainer.state.log_history if "loss" in entry))
