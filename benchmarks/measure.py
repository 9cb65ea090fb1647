"""Timing a whole command, and the memory of all its processes together."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import psutil

HERE = Path(__file__).parent
PRODUCT = [sys.executable, "-m", "corpus_assets"]
SAMPLE_SECONDS = 0.25
LEAST_SECONDS, MOST_REPEATS = 100, 3  # a short run sees one moment of a machine that drifts, so it is repeated
Sample = Callable[[Path, Path], None]  # writes a small input like that of the first folder into the second


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: float  # the largest sum of resident sets, so shared pages count once for each process
    own_cpu: float  # seconds, of the first process
    cpu: float  # seconds, of all


def measure(*command: object) -> Measure:
    with tempfile.TemporaryFile("w+") as log:
        start, peak, cpu = time.perf_counter(), 0, {}
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=subprocess.STDOUT)
        (waiting := threading.Thread(target=process.wait)).start()
        while waiting.is_alive():
            with suppress(psutil.Error):
                family = [first := psutil.Process(process.pid), *first.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))
                cpu |= {one.pid: sum(one.cpu_times()[:2]) for one in family}
            waiting.join(SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()[-3000:]}")
    return Measure(seconds, peak / 1e6, cpu.get(process.pid, 0), sum(cpu.values()))


def datatrove_python() -> Path:
    return peer_python("datatrove", "peer-requirements.txt")


def peer_python(name: str, requirements: str) -> Path:
    """Peers get an environment of their own, made on first use."""
    folder = HERE.parent / f".venv-{name}"
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / requirements], check=True)
    return python


def first_lines(raw: Path, small: Path) -> None:
    for path in raw.iterdir():
        with path.open("rb") as lines:
            Path(small, path.name).write_bytes(b"".join(islice(lines, 200)))


def warm_up(command: list[object], raw: Path, out: Path, sample: Sample = first_lines) -> None:
    """An untimed run on a small input, so that none pays for a download or for reading its libraries from disk."""
    with tempfile.TemporaryDirectory() as small:
        sample(raw, Path(small))
        measure(*(small if part == raw else part for part in command))
    shutil.rmtree(out)
    os.sync()


def compare(commands: dict[str, list[object]], raw: Path, out: Path, rounds: int, sample: Sample = first_lines) -> None:
    """Run the commands in turns, each into an empty `out`, and print the median of each against the first's.

    `OTHER_RELEASE` may name the Python of an environment with another release, which then runs the first command too.
    """
    if python := os.environ.get("OTHER_RELEASE"):
        commands = commands | {"other release": [python, *next(iter(commands.values()))[1:]]}
    measures = defaultdict(list)
    for _ in range(rounds):
        for name, command in commands.items():
            for _ in range(MOST_REPEATS):
                warm_up(command, raw, out, sample)
                measures[name].append(run := measure(*command))
                shutil.rmtree(out)
                if run.seconds > LEAST_SECONDS:
                    break
    medians = {name: sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for name, runs in measures.items()}
    ours = next(iter(medians.values()))
    print(f"{'':20}{'seconds':>9}{'ratio':>8}{'peak MB':>9}  all runs")
    for name, run in medians.items():
        peak = max(one.peak_mb for one in measures[name])
        times = " ".join(f"{one.seconds:.1f}" for one in measures[name])
        print(f"{name:20}{run.seconds:9.1f}{run.seconds / ours.seconds:8.2f}{peak:9.0f}  {times}")
