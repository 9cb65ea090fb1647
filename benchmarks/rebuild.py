"""What a change costs, as a share of a full build, and how long a dropped file takes to reach the shards."""

import argparse
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, first_megabytes, read_corpora, shuffled, write_input
from measure import PRODUCT, measure, warm_up

UI_START_SECONDS, DROP_LIMIT_SECONDS = 30, 600


def changes(raw: Path, more: list[Path]) -> Iterator[tuple[str, list[str]]]:
    """Makes each change in turn, and gives its name and the flags of its build."""
    files = sorted(raw.iterdir())
    yield "nothing changed", []
    append(more[0], files[-1])
    yield "1% appended to the last file", []
    append(more[1], raw / "new.jsonl")
    yield "1% in a new last file", []
    (raw / "other").mkdir()
    append(more[2], raw / "other" / "new.jsonl")
    yield "1% in a new source", []
    append(more[3], files[0])
    yield "1% appended to the first file", []
    insert_line(files[0])
    yield "a line inserted in the first file", []
    yield "a new block size", ["--block-size=1024", "--block-size=512"]


def append(data: Path, target: Path) -> None:
    with data.open("rb") as source, target.open("ab") as file:
        shutil.copyfileobj(source, file)


def insert_line(path: Path) -> None:
    with path.open("rb") as old, (edited := path.with_name(".edited")).open("wb") as new:
        while old.tell() < path.stat().st_size // 2:
            new.write(old.read(1 << 20) + old.readline())
        new.write(b'{"text": "This line is new."}\n')
        shutil.copyfileobj(old, new)
    edited.replace(path)


def cleaned_chunks(out: Path) -> set[str]:
    manifests = out.glob("store/manifests/clean_corpus/*.json")
    return {part["key"] for path in manifests for part in json.loads(path.read_bytes())["parts"]}


def seconds_until_in_shards(raw: Path, out: Path) -> float:
    """A one-line file joins the large source, under an idle `ui`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    cards = list(out.glob("datasets/*/README.md"))
    with subprocess.Popen([*PRODUCT, "ui", "-o", out, "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(UI_START_SECONDS)
            before, start = [card.read_bytes() for card in cards], time.perf_counter()
            (raw / "the-drop.txt").write_text("A small file, dropped into the watched folder.")
            while any(card.read_bytes() == old for card, old in zip(cards, before, strict=True)):
                if time.perf_counter() - start > DROP_LIMIT_SECONDS:
                    raise SystemExit("The dropped file never reached the shards.")
                time.sleep(0.2)
            return time.perf_counter() - start
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument(
        "--mb", type=float, default=5000, help="how much text to make; it needs five times that on disk"
    )
    parser.add_argument("--dedup", choices=["none", "exact", "minhash"], default="none")
    parser.add_argument("--ui", action="store_true", help="also time a file that is dropped while `ui` runs")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        raw, more, out, settings = (Path(folder, name) for name in ("raw", "more", "out", "corpus.toml"))
        records, cores = shuffled(read_corpora(options.corpora), 1.04 * options.mb, MOST_SENTENCES), loky.cpu_count()
        print(f"{write_input(first_megabytes(records, options.mb), raw, cores):.0f} MB of text, {cores} cores")
        write_input(records, more, 4)
        settings.write_text(f"dedup.method = '{options.dedup}'")
        build = [*PRODUCT, "build", raw, "-o", out, "-c", settings]
        warm_up(build, raw, out)
        full = measure(*build)
        store = sum(path.stat().st_size for path in out.glob("store/chunks/*.arrow")) / options.mb / 1e6
        print(
            f"full build: {full.seconds:.1f} s, {full.peak_mb:.0f} MB; the store's tables are {store:.2f} of the text"
        )
        print(f"{'':34}{'seconds':>9}{'share':>8}  chunks cleaned", flush=True)
        for name, flags in changes(raw, sorted(more.iterdir())):
            os.sync()
            before, seconds, after = cleaned_chunks(out), measure(*build, *flags).seconds, cleaned_chunks(out)
            print(
                f"{name:34}{seconds:9.1f}{seconds / full.seconds:8.1%}  {len(after - before)} of {len(after)}",
                flush=True,
            )
        if options.ui:
            print(f"{'a dropped file, with no click':34}{seconds_until_in_shards(raw, out):9.1f}")


if __name__ == "__main__":
    main()
