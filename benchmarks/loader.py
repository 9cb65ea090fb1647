"""Tokens a second of our loader, litdata, Mosaic streaming and `datasets` streaming: the same blocks, on one core."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import psutil
from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import HERE, PRODUCT, peer_python

from corpus_assets import Loader

READERS = ["corpus-assets", "litdata", "litdata-bare", "mosaic", "datasets"]
ROUNDS, RANKS = 3, 64
DATASET = "out/datasets/gpt2-1024-shuffled"


def shares_of_one_rank(dataset: Path) -> Iterator[str]:
    """What one of many ranks reads and computes in an epoch, against a rank that is alone."""

    def cost(batch_size: int, ranks: int) -> tuple[int, float]:
        read, start = psutil.Process().io_counters().read_chars, time.process_time()
        deque(Loader(dataset, batch_size, rank=ranks // 3, world_size=ranks), maxlen=0)
        return psutil.Process().io_counters().read_chars - read, time.process_time() - start

    size = sum(shard.stat().st_size for shard in dataset.glob("data/train-*"))
    for batch_size in (1, 8, 32):
        (_, alone), (read, seconds) = cost(batch_size, 1), cost(batch_size, RANKS)
        shares = f"{read / size:.1%} of the bytes, {seconds / alone:.1%} of the CPU time"
        yield f"One of {RANKS} ranks, in batches of {batch_size}: {shares}"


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
            command = [python, HERE / "peer_loaders.py", job, DATASET]
            one_core = [] if job == "convert" else ["taskset", "--cpu-list", str(core)]
            environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{folder}/hf", "TMPDIR": folder}
            return subprocess.check_output([*one_core, *command], cwd=folder, env=environment, text=True)

        run("convert")
        rounds = [{reader: run(reader).split()[-2:] for reader in READERS} for _ in range(ROUNDS)]
        shares = [*shares_of_one_rank(Path(folder, DATASET))]
    rates = {name: statistics.median(int(one[name][0]) / float(one[name][1]) for one in rounds) for name in READERS}
    print(f"{'':16}{'tokens':>14}{'million a second':>18}{'ratio':>8}")
    for name, rate in rates.items():
        print(f"{name:16}{int(rounds[0][name][0]):14,}{rate / 1e6:18.1f}{rates[READERS[0]] / rate:8.2f}")
    print(*shares, sep="\n")


if __name__ == "__main__":
    main()
