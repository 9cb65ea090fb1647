"""Word F1 and speed of each segmenter, and the F1 of the words that are read back from built blocks."""

import argparse
import subprocess
import tempfile
import time
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow.parquet as pq
from measure import PRODUCT
from transformers import AutoTokenizer

from corpus_assets.steps.words.segment import load_segmenter

TOKENIZER = "google-bert/bert-base-chinese"
SETTINGS = f"""
split.valid_fraction = 0
read.record = "line"
clean.normalization = "none"
[tokenizers.zh]
name = "{TOKENIZER}"
options = {{ do_lower_case = true }}
wwm = "sidecar"
within_document = true
[segmenter]
"""


def spans(words: list[str]) -> set[tuple[int, int]]:
    return set(pairwise([0, *accumulate(map(len, words))]))


def f1(found: list[set[tuple[int, int]]], gold: list[set[tuple[int, int]]]) -> float:
    right = sum(len(one & other) for one, other in zip(found, gold, strict=True))
    return 2 * right / sum(map(len, found + gold))


def read_back(sentences: list[str], segmenter: str) -> list[set[tuple[int, int]]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "raw").write_text("\n".join(sentences), "utf-8")
        Path(folder, "corpus.toml").write_text(f"{SETTINGS}name = {segmenter!r}")
        subprocess.run([*PRODUCT, "build"], cwd=folder, check=True, capture_output=True)
        blocks = pq.read_table(Path(folder, "out/datasets/zh-512/data/main/train-000.parquet")).to_pylist()
    tokenizer, found = AutoTokenizer.from_pretrained(TOKENIZER, do_lower_case=True), []
    for block in blocks:
        offsets = tokenizer(block["text"], return_offsets_mapping=True)["offset_mapping"]
        starts = [start for (start, _), mark in zip(offsets, block["segment_info"], strict=True) if mark == 0]
        found.append(set(pairwise([*starts, len(block["text"])])))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gold", type=Path, help="a sentence on each line, with a space between its words")
    parser.add_argument("segmenters", nargs="*", default=["rjieba", "cutword", "jieba:lcut"])
    options = parser.parse_args()

    gold = [line.split() for line in options.gold.read_text("utf-8").splitlines()]
    sentences, expected = ["".join(words) for words in gold], [*map(spans, gold)]
    print(f"{'':12}{'own F1':>8}{'read back':>11}{'MB/s':>7}")
    for name in options.segmenters:
        segment = load_segmenter(name)
        found = [spans(list(segment(sentence))) for sentence in sentences]
        start = time.process_time()
        for sentence in sentences * 10:
            list(segment(sentence))
        speed = 10 * len("".join(sentences).encode()) / 1e6 / (time.process_time() - start)
        print(f"{name:12}{f1(found, expected):8.3f}{f1(read_back(sentences, name), expected):11.3f}{speed:7.1f}")


if __name__ == "__main__":
    main()
