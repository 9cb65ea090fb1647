"""What a chunk costs the coordinator and Dask's scheduler, from builds of many tiny chunks on real Dask workers."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import psutil
from distributed import LocalCluster
from inputs import read_corpora, shuffled, write_input
from measure import PRODUCT, measure

CHUNK_MB, SHARD_MB = 0.016, 0.1  # a thousandth of the defaults, so that there are as many chunks to a shard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--mb", type=float, default=30, help="the larger input; the smaller is a tenth")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    corpora, costs = read_corpora(options.corpora), []
    cluster = LocalCluster(n_workers=options.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with tempfile.TemporaryDirectory() as folder, cluster:
        raw, out, settings = (Path(folder, name) for name in ("raw", "out", "corpus.toml"))
        settings.write_text(f"compute.chunk_mb = {CHUNK_MB}\nshards.size_mb = {SHARD_MB}\n")
        build = [*PRODUCT, "build", raw, "-o", out, "-c", settings, "--scheduler", cluster.scheduler_address]
        print(f"{'chunks':>8}{'seconds':>9}{'CPU of the coordinator':>24}{'of the scheduler':>18}")
        for megabytes in (options.mb / 10, options.mb):
            # Short records, so that nearly every chunk has some in each split, as a chunk of full size does.
            write_input(shuffled(corpora, megabytes, 1), raw, options.workers)
            before = sum(psutil.Process().cpu_times()[:2])  # the scheduler runs in this process
            run = measure(*build)
            scheduler = sum(psutil.Process().cpu_times()[:2]) - before
            (manifest,) = out.glob("store/manifests/raw_text/*.json")
            costs.append((chunks := len(json.loads(manifest.read_bytes())["parts"]), run.own_cpu, scheduler))
            print(f"{chunks:8}{run.seconds:9.1f}{run.own_cpu:24.1f}{scheduler:18.1f}", flush=True)
            shutil.rmtree(raw)
            shutil.rmtree(out)
    chunks, coordinator, scheduler = (large - small for small, large in zip(*costs, strict=True))
    print(f"ms a chunk: coordinator {1e3 * coordinator / chunks:.1f}, scheduler {1e3 * scheduler / chunks:.1f}")


if __name__ == "__main__":
    main()
