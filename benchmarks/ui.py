"""What a user of the UI waits for on the sample, from the launch to the files, through a real webserver and daemon."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from measure import HERE, PRODUCT, measure

PORT = 31873
SELECTOR = {"repositoryLocationName": "corpus_assets.graph.location", "repositoryName": "__repository__"}
ASSETS = "{ assetNodes { assetKey { path } partitionKeys } }"


def ask(query: str, **variables: object) -> Any:
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{PORT}/graphql", body, {"Content-Type": "application/json"})
    with suppress(OSError), urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)["data"]


def seconds_until(condition: Callable[[], object]) -> float:
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() > start + 300:
            raise SystemExit("Timed out.")
        time.sleep(0.2)
    return time.perf_counter() - start


@contextmanager
def serving() -> Iterator[Path]:
    """Serve a fresh copy of the sample, and yield the folder of its datasets."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE.parent / "corpus_assets/sample", folder, dirs_exist_ok=True)
        server = subprocess.Popen(
            [*PRODUCT, "ui", "-o", "out", "--port", str(PORT)], cwd=folder, stdout=subprocess.DEVNULL
        )
        try:
            seconds_until(lambda: '"128|english"' in json.dumps(ask(ASSETS)))
            time.sleep(10)  # the daemon's own start
            yield Path(folder, "out/datasets")
        finally:
            server.terminate()
            server.wait()


def launch(job: str, **tags: str) -> None:
    metadata = {"tags": [{"key": f"dagster/{key}", "value": value} for key, value in tags.items()]}
    parameters = {"selector": SELECTOR | {"jobName": job}, "executionMetadata": metadata}
    ask("mutation($it: ExecutionParams!) { launchRun(executionParams: $it) { __typename } }", it=parameters)


def has_blocks(datasets: Path, count: int) -> Callable[[], bool]:
    return lambda: len([*datasets.glob("gpt2-*/data/*")]) == count


def main() -> None:
    seconds = {"import dagster": min(measure(sys.executable, "-c", "import dagster").seconds for _ in range(3))}
    with serving() as datasets:
        launch("update")
        seconds["update"] = seconds_until(has_blocks(datasets, 6))
        time.sleep(10)
        size = 'repositorySelector: $it, partitionsDefName: "block_size_gpt2", partitionKey: "48"'
        add = f"mutation($it: RepositorySelector!) {{ addDynamicPartition({size}) {{ __typename }} }}"
        ask(add, it=SELECTOR)
        launch("gpt2_by_size", partition="48|english")
        seconds["a new block size"] = seconds_until(has_blocks(datasets, 7))
    with serving() as datasets:
        everything = {"assetSelection": [node["assetKey"] for node in ask(ASSETS)["assetNodes"]], "allPartitions": True}
        ask(
            "mutation($it: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $it) { __typename } }",
            it=everything,
        )
        seconds["a whole backfill"] = seconds_until(has_blocks(datasets, 6))
        runs = len(ask("{ runsOrError { ... on Runs { results { id } } } }")["runsOrError"]["results"])
    print(f"{'':18}{'seconds':>9}{'ratio':>8}")
    for name, taken in seconds.items():
        print(f"{name:18}{taken:9.1f}{taken / seconds['import dagster']:8.1f}")
    print(f"The backfill took {runs} runs.")


if __name__ == "__main__":
    main()
