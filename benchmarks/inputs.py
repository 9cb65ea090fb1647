"""Benchmark inputs, as JSON lines in one file for each core, from a folder of real corpora."""

import json
import math
import random
import re
from collections.abc import Iterable, Iterator
from itertools import count, cycle
from pathlib import Path

import polars as pl
import pyarrow as pa

MOST_SENTENCES = 40  # in a made document
LETTERS = re.compile(r"[^\W\d_]{3}")


def read_corpora(folder: Path, pattern: str = "*") -> list[list[str]]:
    """The records of each .txt or .jsonl file, which may be compressed."""
    corpora = []
    for path in sorted(folder.glob(pattern)):
        if {".txt", ".jsonl"} & set(path.suffixes) and "gold" not in path.name:
            lines = filter(str.strip, pa.input_stream(path).read().decode().split("\n"))
            corpora.append([json.loads(line)["text"] if ".jsonl" in path.suffixes else line for line in lines])
    if not corpora:
        raise SystemExit(f"No .txt or .jsonl file in {folder}.")
    return corpora


class Sentences:
    """Draws the lines of a corpus, with a vocabulary that goes on growing as that of the corpus does.

    By Heaps' law, distinct words grow as a power of the text's length. A line that is drawn again brings no new word,
    so some of its words are misspelled, at the rate that the law gives. In Chinese, a word is a whole clause.
    """

    def __init__(self, corpus: list[str], draw: random.Random) -> None:
        self.lines = [line for record in corpus for line in record.split("\n") if line.strip()]
        half, whole = distinct_words(draw.sample(self.lines, len(self.lines) // 2)), distinct_words(self.lines)
        self._power, self._length, self._words = math.log2(whole / half), sum(map(len, self.lines)), whole
        self._draw, self._drawn, self._seen = draw, 1, set()

    def take(self, many: int) -> list[str]:
        rate = self._power * self._words * (self._drawn / self._length) ** self._power / self._drawn
        lines = []
        for number in self._draw.choices(range(len(self.lines)), k=many):
            line = self.lines[number]
            for _ in range(int(rate * len(line) + self._draw.random()) if number in self._seen else 0):
                line = self._misspelled(line)
            self._seen.add(number)
            self._drawn += len(line)
            lines.append(line)
        return lines

    def _misspelled(self, line: str) -> str:
        """Put three letters from elsewhere in the corpus before a letter of this line."""
        other = self._draw.choice(self.lines)
        here, there = (LETTERS.search(text, self._draw.randrange(len(text))) for text in (line, other))
        return line[: here.end() - 1] + there[0].lower() + line[here.end() - 1 :] if here and there else line


def distinct_words(lines: list[str]) -> int:
    return pl.Series(lines).str.extract_all(r"\pL+").explode().n_unique()


def shuffled(corpora: list[list[str]], megabytes: float, most_sentences: int, seed: int = 0) -> Iterator[str]:
    """Records of random sentences, each from one corpus. The corpora keep their shares."""
    draw = random.Random(seed)
    pools = [Sentences(corpus, draw) for corpus in corpora]
    weights = [len(pool.lines) for pool in pools]
    endless = ("\n".join(draw.choices(pools, weights)[0].take(draw.randint(1, most_sentences))) for _ in count())
    return first_megabytes(endless, megabytes)


def first_megabytes(records: Iterator[str], megabytes: float) -> Iterator[str]:
    left = megabytes * 1e6
    while left > 0 and (record := next(records, None)):
        left -= len(record.encode())
        yield record


def write_input(records: Iterable[str], folder: Path, files: int) -> float:
    """Deal the records out evenly, and give the megabytes of text."""
    folder.mkdir(parents=True)
    outputs = [(folder / f"{number:03}.jsonl").open("w", encoding="utf-8") for number in range(files)]
    size = 0
    for record, output in zip(records, cycle(outputs)):
        output.write(json.dumps({"text": record}, ensure_ascii=False) + "\n")
        size += len(record.encode())
    for output in outputs:
        output.close()
    return size / 1e6


def as_plain_text(folder: Path) -> None:
    """Turn the files of `write_input` into plain text, with a blank line after each record."""
    for path in folder.glob("*.jsonl"):
        with path.open("rb") as rows, path.with_suffix(".txt").open("w", encoding="utf-8") as text:
            text.writelines(json.loads(row)["text"] + "\n\n" for row in rows)
        path.unlink()
