"""Reads and scores WCXB, Murrough Foley's Web Content Extraction Benchmark (CC BY 4.0).

It is at https://github.com/Murrough-Foley/web-content-extraction-benchmark.
"""

import gzip
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Page:
    name: str
    site: str
    kind: str
    html: bytes
    main_text: str


def read_split(clone: Path, split: str) -> list[Page]:
    """The pages of "test" or "dev". Some pages are filed under both, and those count as test pages alone."""
    names = {path.stem for path in (clone / split / "ground-truth").glob("*.json")}
    if split == "dev":
        names -= {path.stem for path in (clone / "test/ground-truth").glob("*.json")}
    return [read_page(clone / split, name) for name in sorted(names)]


def read_page(folder: Path, name: str) -> Page:
    label = json.loads((folder / "ground-truth" / f"{name}.json").read_bytes())
    kind = label["_internal"]["page_type"]
    return Page(
        name=name,
        site=urlsplit(label.get("url") or "").netloc.removeprefix("www.") or name,
        kind=(kind["primary"] if isinstance(kind, dict) else kind).replace("category", "collection"),
        html=gzip.decompress((folder / "html" / f"{name}.html.gz").read_bytes()),
        main_text=label["ground_truth"].get("main_content") or "",
    )


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def summary(pages: list[Page], texts: list[str]) -> str:
    """The mean word F1 as the benchmark defines it, the share of pages that lose over half, and the F1 of each kind."""
    scores, halved = defaultdict(list), 0
    for page, text in zip(pages, texts, strict=True):
        found, wanted = Counter(words_in(text)), Counter(words_in(page.main_text))
        shared = (found & wanted).total()
        scores[page.kind].append(2 * shared / (found.total() + wanted.total()) if found or wanted else 1)
        halved += 2 * shared < wanted.total()
    overall = mean(score for of_kind in scores.values() for score in of_kind)
    by_kind = ", ".join(f"{kind} {mean(of_kind):.3f}" for kind, of_kind in sorted(scores.items()))
    return f"F1 {overall:.4f}, {halved / len(pages):.1%} of {len(pages)} pages lose half ({by_kind})"
