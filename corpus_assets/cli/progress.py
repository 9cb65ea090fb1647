"""A progress bar for each asset, in bytes of text."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress

from corpus_assets.cli.summary import errors
from corpus_assets.engine.context import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    bars = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(24),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=errors,
        refresh_per_second=4,
        speed_estimate_period=300,
    )
    tasks: dict[str, progress.TaskID] = {}
    totals: Counter[str] = Counter()
    lock = threading.Lock()

    def report(asset: str, to_do: int, done: int) -> None:
        with lock:
            totals[asset] += to_do
            if totals[asset]:
                if asset not in tasks:
                    tasks[asset] = bars.add_task(asset)
                bars.update(tasks[asset], total=totals[asset])
                bars.advance(tasks[asset], done)

    with bars:
        yield report
