"""How time and memory grow with ten times the text, in one large file and in many small ones."""

import argparse
import os
import shutil
import tempfile
from itertools import islice
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import PRODUCT, Measure, measure, warm_up


def copy_start(whole: Path, folder: Path, lines: int, files: int) -> None:
    folder.mkdir()
    with whole.open("rb") as source:
        for number in range(files):
            with (folder / f"{number:05}.jsonl").open("wb") as file:
                file.writelines(islice(source, lines * (number + 1) // files - lines * number // files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--mb", type=float, default=5000, help="the larger input; it needs six times that on disk")
    parser.add_argument("--files", type=int, default=20_000, help="of the larger input")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        made, raw, out = (Path(folder, name) for name in ("made", "raw", "out"))
        write_input(shuffled(read_corpora(options.corpora), options.mb, MOST_SENTENCES), made, 1)
        (whole,) = made.iterdir()
        with whole.open("rb") as file:
            lines = sum(1 for _ in file)
        build = [*PRODUCT, "build", raw, "-o", out]
        warm_up([*PRODUCT, "build", made, "-o", out], made, out)

        def run(part: int, files: int) -> Measure:
            copy_start(whole, raw, lines // part, files)
            os.sync()
            found = measure(*build)
            print(
                f"{options.mb / part:8.0f} MB{files:8} files{found.seconds:8.1f} s{found.peak_mb:8.0f} MB", flush=True
            )
            shutil.rmtree(raw)
            shutil.rmtree(out)
            return found

        print(f"{loky.cpu_count()} cores")
        for files in (1, options.files):
            small, large = run(10, max(files // 10, 1)), run(1, files)
            print(f"time × {large.seconds / small.seconds:.1f}, memory × {large.peak_mb / small.peak_mb:.2f}")


if __name__ == "__main__":
    main()
