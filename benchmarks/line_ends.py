"""A build of plain text under a tokenizer like Qwen's, against one under GPT-2.

It has GPT-2's vocabulary, so that only the kind differs: it normalizes, and joins line feeds to the marks before them.
"""

import argparse
import json
import tempfile
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, as_plain_text, read_corpora, shuffled, write_input
from measure import PRODUCT, compare
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

GPT2 = "openai-community/gpt2"
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def save_like_qwen(folder: Path) -> None:
    spec = json.loads(AutoTokenizer.from_pretrained(GPT2).backend_tokenizer.to_str())
    vocabulary, merges = spec["model"]["vocab"], spec["model"]["merges"]
    for mark in [*'.,!?"', '."']:
        for line_feeds in ("Ċ", "ĊĊ"):
            vocabulary[mark + line_feeds] = len(vocabulary)
            merges.append([mark, line_feeds])
    made = Tokenizer.from_str(json.dumps(spec))
    made.normalizer = normalizers.NFC()
    words = pre_tokenizers.Split(Regex(QWEN_WORDS), "isolated")
    made.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    PreTrainedTokenizerFast(tokenizer_object=made, eos_token="<|endoftext|>").save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--mb", type=float, default=500)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        raw, out, like_qwen = (Path(folder, name) for name in ("raw", "out", "like-qwen"))
        write_input(shuffled(read_corpora(options.corpora), options.mb, MOST_SENTENCES), raw, loky.cpu_count())
        as_plain_text(raw)
        save_like_qwen(like_qwen)
        build = [*PRODUCT, "build", raw, "-o", out, "--block-size", 1024, "--tokenizer"]
        compare({"GPT-2": [*build, GPT2], "like Qwen's": [*build, like_qwen]}, raw, out, rounds=1)


if __name__ == "__main__":
    main()
