"""Time and memory of the default build on awkward input, each shape at a tenth of its size and at its whole."""

import argparse
import base64
import gzip
import json
import random
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from string import ascii_lowercase

from measure import PRODUCT, measure

HAN = [*map(chr, range(0x4E00, 0x5A00))]
PROSE = "the quick foxes jumped over sleeping dogs, naïvely; “goodness!” 😀".split()
PARAGRAPHS = [" ".join(PROSE[first:]) for first in range(4)]
CURATION = "dedup.method = 'minhash'\n[redact]"


def drawn(characters: str | list[str], count: int, between: str = "") -> bytes:
    return between.join(random.Random(0).choices(characters, k=count)).encode()


def record(text: bytes) -> bytes:
    return json.dumps({"text": text.decode()}, ensure_ascii=False).encode()


# For each shape: the name of its file, its size, and what makes a file of a size.
SHAPES: dict[str, tuple[str, int, Callable[[int], bytes]]] = {
    "letters": ("a.txt", 30_000_000, lambda size: drawn(ascii_lowercase, size)),
    "dna": ("a.txt", 30_000_000, lambda size: drawn("ACGT", size)),
    "one-letter": ("a.txt", 30_000_000, lambda size: b"a" * size),
    "base64": ("a.txt", 30_000_000, lambda size: base64.b64encode(random.Random(0).randbytes(size * 3 // 4))),
    "chinese": ("a.txt", 30_000_000, lambda size: drawn(HAN, size // 3)),
    "words": ("a.jsonl", 62_000_000, lambda size: record(drawn(["a", "red", "fox’s", "naïve"], size * 4 // 21, " "))),
    "one-line": ("a.txt", 62_000_000, lambda size: drawn(PROSE, size * 2 // 15, " ")),
    "damaged-line": ("a.txt", 62_000_000, lambda size: drawn([*PROSE, "cafÃ©", "&amp;"], size * 2 // 15, " ")),
    "addresses": ("a.txt", 62_000_000, lambda size: drawn(["jo@mail.org", "81.2.69.142", "or"], size // 9, " ")),
    "short-lines": ("a.txt.gz", 20_000_000, lambda size: gzip.compress(drawn(ascii_lowercase, size, "\n"), 1)),
    "same-lines": ("a.txt.gz", 20_000_000, lambda size: gzip.compress(b"a\n" * size, 1)),
    "short-records": ("a.jsonl", 20_000_000, lambda size: b'{"text":"a"}\n' * size),
    "lines-in-a-record": ("a.jsonl", 20_000_000, lambda size: record(drawn(ascii_lowercase, size, "\n"))),
    "lines-in-a-page": ("a.md", 20_000_000, lambda size: drawn(ascii_lowercase, size, "\n")),
    "lines-of-code": ("a.py", 4_000_000, lambda size: drawn(["x = f(a, b + 1)", "a += 1"], size, "\n")),
    "paragraphs": ("a.html", 62_000_000, lambda size: b"<p>" + drawn(PARAGRAPHS, size // 70, "<p>")),
    "empty-lines": ("a.txt", 10_000_000, lambda size: b"first" + b"\n" * size + b"last"),
    "empty-records": ("a.jsonl", 10_000_000, lambda size: b'{"text":"a"}\n' + b'{"text":""}\n' * size),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)}; by default, all")
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 1], help="of each shape's size")
    parser.add_argument("--files", type=int, default=1, help="how many files of each shape to build at once")
    parser.add_argument("--curate", action="store_true", help="switch redaction and MinHash on")
    options = parser.parse_args()

    print(f"{'':20}{'size':>12}{'seconds':>9}{'CPU':>7}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for shape in options.shapes or SHAPES:
            name, whole, make = SHAPES[shape]
            raw, out, settings = Path(folder, shape), Path(folder, "out"), Path(folder, "corpus.toml")
            raw.mkdir()
            settings.write_text(f"read.include = ['*{name}']\n{CURATION if options.curate else ''}")
            flags = ["-o", out, "-c", settings, "--tokenizer", options.tokenizer, "--workers", 2]
            for size in (int(whole * share) for share in options.shares):
                for number in range(options.files):  # they differ, or they would share their work
                    Path(raw, f"{number}{name}").write_bytes(make(size - 1000 * number))
                run = measure(*PRODUCT, "build", raw, *flags)
                print(f"{shape:20}{size:12,}{run.seconds:9.1f}{run.cpu:7.1f}{run.peak_mb:9.0f}", flush=True)
                shutil.rmtree(out)
            shutil.rmtree(raw)


if __name__ == "__main__":
    main()
