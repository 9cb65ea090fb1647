"""Pre-train a tiny GPT-2 on packed blocks of the bundled sample, on a CPU."""

import subprocess
import sys
from importlib.resources import files

import datasets
import transformers

from corpus_assets import CausalCollator

RAW = files("corpus_assets") / "sample" / "raw"

build = ["build", str(RAW), "-o", "out-gpt2", "--block-size", "32"]
subprocess.run([sys.executable, "-m", "corpus_assets", *build], check=True)
blocks = datasets.load_dataset("out-gpt2/datasets/gpt2-32", "english", split="train")

transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
config = transformers.GPT2Config(vocab_size=len(tokenizer), n_positions=32, n_embd=64, n_layer=2, n_head=2)
arguments = transformers.TrainingArguments(
    "out-gpt2/model",
    max_steps=60,
    learning_rate=3e-3,
    logging_steps=10,
    use_cpu=True,
    remove_unused_columns=False,  # or Trainer takes `seq_lengths` away
)
collator = CausalCollator(tokenizer)
trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, collator, train_dataset=blocks)
trainer.train()
print("losses:", *(round(entry["loss"], 2) for entry in trainer.state.log_history if "loss" in entry))
