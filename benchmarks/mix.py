"""Mixing against the build of its blocks, and how its time and memory grow with ten times the text."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import PRODUCT, measure, warm_up

SOURCES = {"web": 0.6, "books": 0.3, "news": 0.1}
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument(
        "--mb", type=float, nargs="+", default=[500, 1000, 5000], help="each needs six times as much disk"
    )
    parser.add_argument("--stages", action="store_true", help="take the same blocks in two stages")
    options = parser.parse_args()
    stages = "stages = [{ tokens = 1e7 }, {}]" if options.stages else ""

    cores, corpora, first = loky.cpu_count(), read_corpora(options.corpora), None
    print(f"{cores} cores")
    for megabytes in options.mb:
        with tempfile.TemporaryDirectory() as folder:
            raw, out, settings = (Path(folder, name) for name in ("raw", "out", "corpus.toml"))
            for seed, (source, share) in enumerate(SOURCES.items()):
                write_input(shuffled(corpora, megabytes * share, MOST_SENTENCES, seed), raw / source, cores)
            warm_up([*PRODUCT, "build", raw / "web", "-o", out], raw / "web", out)
            blocks, mixes = measure(*PRODUCT, "build", raw, "-o", out), []
            for seed in range(ROUNDS):
                settings.write_text(f"[mix.all]\nseed = {seed}\n{stages}")
                os.sync()
                mixes.append(measure(*PRODUCT, "build", "-c", settings))
            shutil.rmtree(out)
        mix = sorted(mixes, key=lambda run: run.seconds)[ROUNDS // 2]
        first = first or mix
        print(
            f"{megabytes:6.0f} MB: blocks {blocks.seconds:.1f} s; mix {mix.seconds:.1f} s and {mix.peak_mb:.0f} MB, "
            f"{mix.seconds / blocks.seconds:.2f} of the blocks; against the first size, "
            f"time × {mix.seconds / first.seconds:.1f} and memory × {mix.peak_mb / first.peak_mb:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
