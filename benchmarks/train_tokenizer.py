"""How the time and the memory of `train-tokenizer` grow with ten times the text."""

import argparse
import os
import tempfile
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import PRODUCT, measure

ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--mb", type=float, nargs="+", default=[500, 5000], help="each needs three times as much disk")
    parser.add_argument("--like", default="openai-community/gpt2")
    options = parser.parse_args()

    cores, corpora, first = loky.cpu_count(), read_corpora(options.corpora), None
    print(f"{cores} cores")
    for megabytes in options.mb:
        with tempfile.TemporaryDirectory() as folder:
            raw, out = Path(folder, "raw"), Path(folder, "out")
            write_input(shuffled(corpora, megabytes, MOST_SENTENCES), raw / "web", cores)
            runs = []
            for number in range(1 + ROUNDS):  # the first also builds the text
                os.sync()
                tokenizer = Path(folder, f"tokenizer-{number}")
                runs.append(measure(*PRODUCT, "train-tokenizer", tokenizer, raw, "-o", out, "--like", options.like))
        from_raw, *from_text = runs
        seconds, peak_mb = sorted(run.seconds for run in from_text)[ROUNDS // 2], max(run.peak_mb for run in from_text)
        first = first or (seconds, peak_mb, from_raw)
        print(
            f"{megabytes:6.0f} MB: training {seconds:.1f} s and {peak_mb:.0f} MB; against the first size, "
            f"time × {seconds / first[0]:.2f} and memory × {peak_mb / first[1]:.2f}\n"
            f"{'':9}  with the build of the text {from_raw.seconds:.1f} s and {from_raw.peak_mb:.0f} MB; "
            f"time × {from_raw.seconds / first[2].seconds:.2f} and memory × {from_raw.peak_mb / first[2].peak_mb:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
