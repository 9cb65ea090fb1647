"""How well and how fast each extractor finds the main text of the pages of two benchmarks."""

import argparse
import gzip
import json
import runpy
import time
from collections.abc import Callable
from pathlib import Path

import turbohtml
import wcxb

from corpus_assets.steps.read.formats.web.drafts import finished_rows
from corpus_assets.steps.read.formats.web.pages import page_row

Scoring = Callable[[list[str]], str]


def by_resiliparse(page: bytes) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    return extract_plain_text(page.decode(errors="replace"), main_content=True, alt_texts=False)


def by_us(pages: list[bytes], extractor: str) -> list[str]:
    """The pages follow each other as in a crawl."""
    return [json.loads(row)["text"] for row in finished_rows(page_row(page, None, extractor) for page in pages)]


EXTRACTORS: dict[str, Callable[[list[bytes]], list[str]]] = {
    "fast": lambda pages: by_us(pages, "fast"),
    "trafilatura": lambda pages: by_us(pages, "trafilatura"),
    "turbohtml": lambda pages: [turbohtml.parse(page, positions=False, encoding="utf-8").main_text() for page in pages],
    "resiliparse": lambda pages: [*map(by_resiliparse, pages)],
}


def articles(clone: Path) -> tuple[list[bytes], Scoring]:
    """The benchmark's own evaluate.py does the scoring."""
    scoring = runpy.run_path(str(clone / "evaluate.py"))
    truth = json.loads((clone / "ground-truth.json").read_bytes())

    def score(texts: list[str]) -> str:
        matches = map(scoring["string_shingle_matching"], (page["articleBody"] for page in truth.values()), texts)
        metrics = scoring["metrics_from_tp_fp_fns"]([*matches])
        return "F1 {f1:.4f}, precision {precision:.3f}, recall {recall:.3f}".format_map(metrics)

    return [gzip.decompress((clone / "html" / f"{name}.html.gz").read_bytes()) for name in truth], score


def test_split(clone: Path) -> tuple[list[bytes], Scoring]:
    pages = wcxb.read_split(clone, "test")
    return [page.html for page in pages], lambda texts: wcxb.summary(pages, texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of WCXB, or of scrapinghub/article-extraction-benchmark")
    parser.add_argument("--extractors", nargs="+", choices=EXTRACTORS, default=[*EXTRACTORS])
    options = parser.parse_args()

    pages, score = (test_split if (options.clone / "test").is_dir() else articles)(options.clone)
    print(f"{len(pages)} pages, {sum(map(len, pages)) / 1e6:.0f} MB")
    for name in options.extractors:
        EXTRACTORS[name](pages[:1])  # imports its library
        start = time.process_time()
        texts = EXTRACTORS[name](pages)
        ms = 1000 * (time.process_time() - start) / len(pages)
        print(f"{name:12}{ms:6.1f} ms a page, {score(texts)}", flush=True)


if __name__ == "__main__":
    main()
