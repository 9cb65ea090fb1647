"""The small commands, each as a multiple of the time that importing Dagster takes."""

import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from measure import HERE, PRODUCT, measure

ROUNDS = 11


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        out, seconds = Path(folder, "out"), defaultdict(list)
        commands = {
            "import dagster": [sys.executable, "-c", "import dagster"],
            "--help": [*PRODUCT, "--help"],
            "build the sample": [*PRODUCT, "build", HERE.parent / "corpus_assets/sample/raw", "-o", out],
            "status": [*PRODUCT, "status", "-o", out],
        }
        for _ in range(ROUNDS):
            for name, command in commands.items():
                seconds[name].append(measure(*command).seconds)
            shutil.rmtree(out)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"{'':18}{'seconds':>9}{'ratio':>8}")
    for name, median in medians.items():
        print(f"{name:18}{median:9.2f}{median / medians['import dagster']:8.2f}")


if __name__ == "__main__":
    main()
