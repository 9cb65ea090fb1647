"""Tokens a second of our loader, litdata, Mosaic streaming and `datasets` streaming: the same blocks, on one core."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import HERE, PRODUCT, peer_python

READERS = ["corpus-assets", "litdata", "litdata-bare", "mosaic", "datasets"]
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--mb", type=float, default=200)
    options = parser.parse_args()

    peers, core = peer_python("loaders", "loader-requirements.txt"), min(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        write_input(shuffled(read_corpora(options.corpora), options.mb, MOST_SENTENCES), Path(folder, "raw"), 2)
        subprocess.run([*PRODUCT, "build", "--shuffle"], cwd=folder, check=True, capture_output=True)

        def run(job: str) -> str:
            python = sys.executable if job == "corpus-assets" else peers
            command = [python, HERE / "peer_loaders.py", job, "out/datasets/gpt2-1024-shuffled"]
            one_core = [] if job == "convert" else ["taskset", "--cpu-list", str(core)]
            environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{folder}/hf", "TMPDIR": folder}
            return subprocess.check_output([*one_core, *command], cwd=folder, env=environment, text=True)

        run("convert")
        rounds = [{reader: run(reader).split()[-2:] for reader in READERS} for _ in range(ROUNDS)]
    rates = {name: statistics.median(int(one[name][0]) / float(one[name][1]) for one in rounds) for name in READERS}
    print(f"{'':16}{'tokens':>14}{'million a second':>18}{'ratio':>8}")
    for name, rate in rates.items():
        print(f"{name:16}{int(rounds[0][name][0]):14,}{rate / 1e6:18.1f}{rates[READERS[0]] / rate:8.2f}")


if __name__ == "__main__":
    main()
