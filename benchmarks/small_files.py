"""A zip of one-line files whose formats alternate, against as many files of each one format."""

import argparse
import shutil
import tempfile
import zipfile
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from statistics import median

from measure import PRODUCT, measure

ROUNDS = 3
FORMS = {"txt": "{}", "md": "{}", "html": "<p>{}</p>", "jsonl": '{{"text": "{}"}}'}


def write_zip(path: Path, files: int, endings: list[str]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number, ending in zip(range(files), cycle(endings)):
            archive.writestr(f"{number:07}.{ending}", FORMS[ending].format(f"This is the one line of file {number}."))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        out, mixtures = Path(folder, "out"), {"mixed": [*FORMS], **{ending: [ending] for ending in FORMS}}
        for name, endings in mixtures.items():
            write_zip(Path(folder, f"{name}.zip"), options.files, endings)
        runs = defaultdict(list)
        for name in [*mixtures] * ROUNDS:
            runs[name].append(measure(*PRODUCT, "build", Path(folder, f"{name}.zip"), "-o", out).seconds)
            shutil.rmtree(out)
    print(f"{'':8}{'seconds':>9}{'mixed / this':>14}")
    for name, seconds in runs.items():
        print(f"{name:8}{median(seconds):9.1f}{median(runs['mixed']) / median(seconds):14.2f}")


if __name__ == "__main__":
    main()
