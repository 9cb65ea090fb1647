"""What a user may do to RAW, the settings and OUT between builds, drawn at random."""

import json
import os
import random
import re
import shutil
from pathlib import Path

from books import docx, epub, pdf, scanned_pdf
from chats import as_lines, conversations
from reference import book, web_page

STAGES = (
    "{ max_epochs = 99, stages = ["
    "{ tokens = 3000 }, { tokens = 500, sources = ['b'] }, { tokens = 900, weights = { a = 1, b = 2 } }] }"
)
SETTINGS = {
    "split.valid_fraction": [0, 0.1, 0.5],
    "split.valid": [[], ["c"], ["c"]],
    "split.train": [[], ["b"]],
    "clean.uncurl_quotes": ["false", "true"],
    "filter.deny": [None, ["denied.txt"], ["denied.txt"]],
    "filter.min_chars": [0, 60],
    "filter.preset": [None, "'c4'", "'fineweb'", "'gopher'"],
    "filter.score": [None, "'mine.py:length'"],
    "steps": [None, ["mine.py:OddLength"], ["mine.py:NoThe", "mine.py:OddLength"]],
    "dedup.method": ["'none'", "'exact'", "'minhash'"],
    "dedup.prefer": [[], ["c", "b"]],
    "dedup.max_line_repeats": [None, 3],
    "redact": [None, "{}", "{}"],
    "read.record": ["'auto'", "'line'"],
    "read.by_source.b.document": [None, "'column:id'"],
    "read.on_bad_record": [None, "'skip'"],
    "compute.chunk_mb": [0.01, 16],
    "mix.m": [None, "{ temperature = 2, max_epochs = 9 }", "{ weights = { a = 2, b = 1 } }", STAGES],
    "tokenizers.t.block_sizes": [[64], [48]],
    "tokenizers.t.packing": ["'compact'", "'concat'", "'best-fit'"],
    "tokenizers.t.shard_format": ["'parquet'", "'jsonl'"],
    "tokenizers.t.train_on": [None, "'last'"],
    "tokenizers.t.exports": [[], ["bin"], ["megatron"]],
}
OWN_CODE = """
from corpus_assets.steps.base import FilterStep, RewriteStep

def length(text):
    return len(text)

class OddLength(FilterStep):
    name, description = "odd_length", "Some of the documents."

    def reasons(self, texts, settings):
        return ["" if len(text) % 5 else "odd_length" for text in texts.to_pylist()]

class NoThe(RewriteStep):
    name, description = "no_the", "The documents without an article."

    def rewrite(self, texts, settings):
        return [text.replace(" the ", " ") for text in texts.to_pylist()]
"""
OWN_FILES = [
    "datasets/text/data/a/train-900.json.gz",
    "datasets/text/data/mine/train-000.json.gz",
    "datasets/t-64/data/b/valid-900.parquet",
    "datasets/t-32/notes.md",
    "bin/t/a/train.idx",
    "megatron/t/b/notes/train.bin",
    "report.html",
]
# A file's texts carry its mark. A few pages recur across files, each with a mark of its own.
FILE_MARK, PAGE_MARK, ADDRESS = r"Zq\d+x", r"Hq\d+x", "@example.ro"
SHARED_PAGES = [web_page(number, f"Hq{number}x") for number in range(8)]
BAD_LINE = "{{bad {}\n"
BOOK_WRITERS = {  # each takes a title and paragraphs
    ".epub": lambda title, paragraphs: epub({title: paragraphs}),
    ".docx": lambda title, paragraphs: docx({title: paragraphs}),
    ".pdf": lambda title, paragraphs: pdf(paragraphs) if paragraphs else scanned_pdf(),
}
_texts_of_books = {}  # by their bytes


def text_in(file):
    return _texts_of_books[file.read_bytes()] if file.suffix in BOOK_WRITERS else file.read_text()


def write_text(file, text):
    """Write a file of any format. The title of a book has its mark too."""
    data = text.encode()
    if writer := BOOK_WRITERS.get(file.suffix):
        data = writer("".join(re.findall(FILE_MARK, text)[:1]), [*filter(None, text.split("\n"))])
        _texts_of_books[data] = text
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)


def marks_in(folder, pattern):
    return {mark for file in Path(folder).rglob("*.*") for mark in re.findall(pattern, text_in(file))}


class History:
    def __init__(self, project, seed, model):
        self.project, self.draw = project, random.Random(seed)
        self.settings = {"shards.size_mb": 0.01, "tokenizers.t.name": f"'{model}'", "tokenizers.t.block_sizes": [64]}
        self.own_files, self.file_marks, self.has_talk = {}, set(), seed % 4 == 3
        project.write("mine.py", OWN_CODE)
        self._listed = set()
        self.deny()
        for source in "abc":
            self.add(source, ".jsonl")
        for source in "abc":
            self.add(source)
        self.add_a_book()
        if self.has_talk:
            self.talk()
        self.set(9)

    def change(self):
        """Make a few changes, and yield after each."""
        raw = [self.add, self.edit, self.append, self.rename, self.delete, self.delete, self.delete_a_source]
        raw += [self.add_a_book] * 2
        other = [self.spoil, self.spoil, self.mend, self.set, self.set, self.set, self.damage, self.delete_the_store]
        for change in self.draw.sample([*raw, *other, self.deny, *[self.talk] * 3 * self.has_talk], 3):
            change()
            yield change.__name__

    @property
    def deleted_marks(self):
        return self.file_marks - marks_in("raw", FILE_MARK)

    @property
    def denied_marks(self):
        return self._listed if self.settings.get("filter.deny") else set()

    @property
    def failing_sources(self):
        spoilt = {file.parent.name for file in self._files() if "{bad" in text_in(file)}
        return set() if self.settings.get("read.on_bad_record") else spoilt

    def add(self, source=None, ending=None):
        source = source or self.draw.choice("abc")
        ending = ending or (".jsonl" if source == "b" else self.draw.choice([".txt", ".md", ".jsonl"]))
        self.project.write(f"raw/{source}/{self.draw.randrange(10**6)}{ending}", self._text(ending))

    def add_a_book(self):
        """Add a book to any source. One in five has no text."""
        ending = self.draw.choice(sorted(BOOK_WRITERS))
        file = Path(f"raw/{self.draw.choice('abc')}/{self.draw.randrange(10**6)}{ending}")
        write_text(file, self._text(ending) if self.draw.randrange(5) else "")

    def talk(self):
        """Add a file of conversations, to a source of its own or to one of plain text."""
        mark = f"Zq{len(self.file_marks)}x"
        self.file_marks.add(mark)
        rows = conversations(self.draw.randrange(10**6), 12, awkward=False)
        for number, row in enumerate(rows):
            row["id"] = f"{mark} {number}"
            row["messages"][-1]["content"] += f" {mark} writes to ana{ADDRESS} about it."
        self.project.write(f"raw/{self.draw.choice('bc')}/{self.draw.randrange(10**6)}.jsonl", as_lines(rows))

    def edit(self):
        file = self._file()
        times = file.stat()
        write_text(file, text_in(file).replace(" to ", " at ", 1))
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))

    def append(self):
        file = self._file()
        write_text(file, text_in(file) + self._text(file.suffix))

    def rename(self):
        file = self._file()
        file.rename(file.with_stem(str(self.draw.randrange(10**6))))

    def delete(self):
        file = self._file()
        if file.parent.name != "a" or len(self._files("a/*.jsonl")) > 1 or file.suffix != ".jsonl":
            file.unlink()

    def delete_a_source(self):
        shutil.rmtree(f"raw/{self.draw.choice('bc')}", ignore_errors=True)

    def spoil(self):
        file = self._file("*/*.jsonl")
        lines = file.read_text().splitlines(keepends=True)
        lines.insert(self.draw.randint(1, len(lines)), BAD_LINE.format(re.search(FILE_MARK, "".join(lines))[0]))
        file.write_text("".join(lines))

    def mend(self):
        for file in self._files():
            if "{bad" in text_in(file):
                file.write_text(re.sub(r"\{bad .*\n", "", file.read_text()))

    def set(self, count=3):
        self.settings |= {key: self.draw.choice(SETTINGS[key]) for key in self.draw.sample(sorted(SETTINGS), count)}
        if self.has_talk:  # or most of its builds would be refused
            self.settings |= {"tokenizers.t.block_sizes": [256], "tokenizers.t.exports": None}
            self.settings["tokenizers.t.packing"] = self.draw.choice(["'concat'", "'best-fit'"])
        lines = (f"{key} = {value}\n" for key, value in self.settings.items() if value is not None)
        self.project.write("corpus.toml", "".join(lines))

    def deny(self):
        self._listed.add(self.draw.choice([f"Hq{self.draw.randrange(8)}x", f"Zq{self.draw.randrange(3, 9)}x"]))
        self.project.write("denied.txt", "\n".join(sorted(self._listed)).upper())

    def leave_own_files(self):
        for name in self.draw.sample(OWN_FILES, 3):
            self.own_files[self.project.write(f"out/{name}", name)] = name

    def damage(self):
        ours = sorted({*Path("out").resolve().glob("datasets/*/data/*/*")} - {*self.own_files})
        for shard in self.draw.sample(ours, min(len(ours), 1)):
            is_in_a_snapshot = shard.stat().st_nlink > 2  # an edit in place would reach that too
            shard.unlink() if self.draw.random() < 0.5 or is_in_a_snapshot else shard.write_bytes(b"")

    def delete_the_store(self):
        shutil.rmtree("out/store", ignore_errors=True)

    def _files(self, pattern="*/*"):
        return sorted(Path("raw").glob(pattern))

    def _file(self, pattern="*/*"):
        return self.draw.choice(self._files(pattern))

    def _text(self, ending):
        mark = f"Zq{len(self.file_marks)}x"
        self.file_marks.add(mark)
        pages = [web_page(self.draw.randrange(10**6), mark) for _ in range(self.draw.choice([2, 6, 20]))]
        size, layout = self.draw.choice([99, 900, 15_000]), self.draw.choice(["play", "sentences"])
        prose = book(self.draw.randrange(3), size, layout)
        if ending != ".jsonl":
            return "\n\n".join([*pages, prose]) + "\n"
        rows = [{"id": f"{mark} {at // 3}", "text": text} for at, text in enumerate([*pages, *prose.split("\n")])]
        rows += [{"id": f"{mark} shared {at}", "text": SHARED_PAGES[at]} for at in self.draw.sample(range(8), 3)]
        return "".join(json.dumps(row) + "\n" for row in rows)
