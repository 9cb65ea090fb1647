"""Whether the right documents are dropped: the presets' against datatrove's, and MinHash's against exact Jaccard.

A document is treated alike if both drop it, or both keep it with the same text. The published runs for FineWeb-2 are
`fineweb ro.txt --lines 20 --every 30 --fineweb-2 ron_Latn.yml` and `fineweb zh.txt --lines 8 --every 12 --fineweb-2
cmn_Hani.yml`.
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from inputs import read_corpora, write_input
from measure import HERE, PRODUCT, datatrove_python, measure

from corpus_assets.steps.clean.repair import clean_one
from corpus_assets.steps.clean.settings import Clean

PLANTED = 2000


def dropped_by_us(texts: list[str], settings: str, folder: Path) -> dict[int, str]:
    write_input(texts, folder / "raw", 1)
    (folder / "corpus.toml").write_text(f"{settings}\n[tokenizers]")
    measure(*PRODUCT, "build", "-c", folder / "corpus.toml")
    lines = subprocess.check_output([*PRODUCT, "dropped", "-o", folder / "out"]).splitlines()
    return {record["line"] - 1: record["reason"] for record in map(json.loads, lines)}


def preset(name: str, texts: list[str], folder: Path, fineweb_2: Path | None) -> None:
    """A document is treated alike if both drop it, or both keep it with the same text."""
    dropped = dropped_by_us(texts, f"filter.preset = '{name}'\nsplit.valid_fraction = 0.0", folder)
    shards = sorted(folder.glob("out/datasets/text/data/*/train-*"))
    kept = (json.loads(line)["text"] for shard in shards for line in gzip.decompress(shard.read_bytes()).splitlines())
    ours = [{"reason": dropped[row]} if row in dropped else {"text": next(kept)} for row in range(len(texts))]
    command = [datatrove_python(), HERE / "peer_presets.py", name, *filter(None, [fineweb_2])]
    answers = subprocess.check_output(command, input=(folder / "raw/000.jsonl").read_bytes())
    differences = Counter(
        f"{one.get('reason', 'kept')} / {other.get('reason', 'kept')}"
        for one, other in zip(ours, map(json.loads, answers.splitlines()), strict=True)
        if one.get("text") != other.get("text")
    )
    rewritten = sum(one.get("text", text) != text for one, text in zip(ours, texts, strict=True))
    print(f"{len(dropped):,} of {len(texts):,} dropped, {rewritten:,} rewritten")
    print(f"{1 - differences.total() / len(texts):.2%} treated alike; ours / datatrove's: {dict(differences)}")


def shingles(text: str) -> set[str]:
    return {text[at : at + 5] for at in range(max(len(text) - 4, 1))}


def jaccard(one: set[str], other: set[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)


def edited(text: str, draw: random.Random) -> str:
    """Up to a tenth of its words, or Chinese characters, are replaced or left out."""
    gap = " " if text.count(" ") > len(text) / 12 else ""
    units = text.split(" ") if gap else [*text]
    for _ in range(max(round(len(units) * draw.random() ** 2 / 10), 1)):
        units[draw.randrange(len(units))] = draw.choice(["", draw.choice(units)])
    return gap.join(filter(None, units))


def minhash(originals: list[str], folder: Path) -> None:
    draw = random.Random(0)
    chosen = draw.sample(range(len(originals)), PLANTED)
    texts = originals + [clean_one(edited(originals[row], draw), Clean()) for row in chosen]
    ours, sets = dropped_by_us(texts, "dedup.method = 'minhash'", folder), [*map(shingles, texts)]
    similar = np.array([jaccard(sets[row], copy) for row, copy in zip(chosen, sets[-PLANTED:], strict=True)])
    found = np.array([row in ours for row in range(len(originals), len(texts))])
    for low, high in [(0.9, 1), (0.8, 0.9), (0.7, 0.8), (0.5, 0.7)]:
        inside = (similar >= low) & (similar < high)
        print(f"planted at Jaccard {low} to under {high}: {found[inside].sum():,} of {inside.sum():,} dropped")
    wrong = sum(
        not any(
            jaccard(sets[row], sets[other]) >= 0.5 for other in nearest_first(row, chosen, len(originals), len(texts))
        )
        for row, reason in ours.items()
        if reason == "near_duplicate"
    )
    print(f"dropped with no neighbour at 0.5 or more: {wrong:,} of {len(texts):,} documents")


def nearest_first(row: int, chosen: list[int], originals: int, count: int) -> list[int]:
    """All other rows, in an order that ends the search soon."""
    planted_from = [chosen[row - originals]] if row >= originals else []
    return [*planted_from, *range(row - 1, -1, -1), *range(row + 1, count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["gopher", "c4", "fineweb", "minhash"])
    parser.add_argument("text", type=Path, help="a .txt or .jsonl file, plain or compressed")
    parser.add_argument("--lines", type=int, default=1, help="how many lines of the file make one document")
    parser.add_argument("--every", type=int, default=1, help="take every nth document")
    parser.add_argument("--fineweb-2", type=Path, help="the text's language as FineWeb-2's file, such as ron_Latn.yml")
    options = parser.parse_args()
    (records,) = read_corpora(options.text.parent, options.text.name)
    starts = range(0, len(records), options.lines * options.every)
    texts = [clean_one("\n".join(records[start : start + options.lines]), Clean()) for start in starts]
    with tempfile.TemporaryDirectory() as folder:
        if options.job == "minhash":
            minhash(texts, Path(folder))
        else:
            preset(options.job, texts, Path(folder), options.fineweb_2)


if __name__ == "__main__":
    main()
