"""How well and how fast each extractor finds the main text of the pages of scrapinghub/article-extraction-benchmark."""

import argparse
import gzip
import json
import runpy
import time
from collections.abc import Callable
from pathlib import Path

import turbohtml

from corpus_assets.steps.read.formats.web.pages import page_row


def by_resiliparse(page: bytes) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    return extract_plain_text(page.decode(), main_content=True, alt_texts=False)


EXTRACTORS: dict[str, Callable[[bytes], str]] = {
    "fast": lambda page: json.loads(page_row(page, None, "fast"))["text"],
    "trafilatura": lambda page: json.loads(page_row(page, None, "trafilatura"))["text"],
    "turbohtml": lambda page: turbohtml.parse(page.decode(), positions=False).main_text(),
    "resiliparse": by_resiliparse,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="a clone of the benchmark, whose evaluate.py does the scoring")
    parser.add_argument("--extractors", nargs="+", choices=EXTRACTORS, default=[*EXTRACTORS])
    options = parser.parse_args()

    scoring = runpy.run_path(str(options.clone / "evaluate.py"))
    truth = dict(sorted(json.loads((options.clone / "ground-truth.json").read_bytes()).items()))
    pages = [gzip.decompress((options.clone / "html" / f"{name}.html.gz").read_bytes()) for name in truth]
    print(f"{len(pages)} pages, {sum(map(len, pages)) / 1e6:.0f} MB. The halves take turns, in the order of names.")
    print(f"{'':14}{'F1':>7}{'precision':>11}{'recall':>8}{'1st half':>10}{'2nd half':>10}{'ms a page':>11}")
    for name in options.extractors:
        EXTRACTORS[name](pages[0])  # imports its library
        start = time.process_time()
        texts = [*map(EXTRACTORS[name], pages)]
        ms = 1000 * (time.process_time() - start) / len(pages)
        matches = [*map(scoring["string_shingle_matching"], (one["articleBody"] for one in truth.values()), texts)]
        whole, first, second = map(scoring["metrics_from_tp_fp_fns"], (matches, matches[::2], matches[1::2]))
        scores = f"{whole['f1']:7.3f}{whole['precision']:11.3f}{whole['recall']:8.3f}"
        print(f"{name:14}{scores}{first['f1']:10.3f}{second['f1']:10.3f}{ms:11.1f}", flush=True)


if __name__ == "__main__":
    main()
