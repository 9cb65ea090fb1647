"""FineWeb's recipe from WARC to token blocks, side by side with datatrove's. The default extractors differ.

The published figures are for about 330 MB of pages: `apt-get download cmake-doc git-doc linux-doc-6.1 llvm-14-doc
postgresql-doc-15 python-django-doc python-sqlalchemy-doc python3.11-doc sqlite3-doc`, each unpacked with `dpkg-deb -x`,
without linux-doc-6.1's folder `translations`. Neither side filters by URL or language, and datatrove writes gzip
without ISA-L.
"""

import argparse
import gzip
import random
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import loky
from measure import HERE, PRODUCT, compare, datatrove_python

TOKENIZER = "openai-community/gpt2"
RECIPE = "filter.preset = 'fineweb'\ndedup.method = 'minhash'\nread.keep_columns = ['url', 'date']\n"
RUNS = ["corpus-assets", "with-trafilatura", "datatrove"]
WARM_UP_PAGES = 30


def record(kind: str, url: str, content_type: str, body: bytes, *more: str) -> bytes:
    """One gzip member, as Common Crawl writes it."""
    fields = [
        "WARC/1.0",
        f"WARC-Type: {kind}",
        "WARC-Date: 2024-05-01T12:00:00Z",
        f"WARC-Record-ID: <{uuid.uuid5(uuid.NAMESPACE_URL, kind + url).urn}>",
        f"WARC-Target-URI: {url}",
        f"Content-Type: {content_type}",
        f"Content-Length: {len(body)}",
        *more,
    ]
    return gzip.compress("\r\n".join([*fields, "", ""]).encode() + body + b"\r\n\r\n", 6)


def capture(url: str, page: bytes) -> Iterator[bytes]:
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(page)
    yield record("request", url, "application/http; msgtype=request", b"GET / HTTP/1.1\r\n\r\n")
    identified = "WARC-Identified-Payload-Type: text/html"
    yield record("response", url, "application/http; msgtype=response", head + page, identified)
    yield record("metadata", url, "application/warc-fields", b"fetchTimeMs: 100\r\n")


def write_crawl(pages: list[Path], folder: Path, files: int) -> None:
    """Deal the pages out evenly, since datatrove gives each file to one worker."""
    folder.mkdir(exist_ok=True)
    for number in range(files):
        with (folder / f"{number:03}.warc.gz").open("wb") as file:
            for at in range(number, len(pages), files):
                file.writelines(capture(f"https://example.org/{at}.html", pages[at].read_bytes()))


def choose_pages(folder: Path, megabytes: float) -> list[Path]:
    """Pages in a seeded random order, each once."""
    pages = sorted(path for path in folder.rglob("*.html") if path.is_file() and not path.is_symlink())
    random.Random(0).shuffle(pages)
    left = megabytes * 1e6
    return [page for page in pages if (left := left - page.stat().st_size) >= 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("html", type=Path, help="a folder of English pages, such as unpacked documentation packages")
    parser.add_argument("--mb", type=float, default=400, help="the most HTML to take")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    cores, pages = loky.cpu_count(), choose_pages(options.html, options.mb)
    with tempfile.TemporaryDirectory() as folder:
        raw, out, fast, slow = (Path(folder, name) for name in ("raw", "out", "fast.toml", "trafilatura.toml"))
        write_crawl(pages, raw, cores)
        fast.write_text(RECIPE)
        slow.write_text(RECIPE + "read.extractor = 'trafilatura'")
        size = sum(page.stat().st_size for page in pages) / 1e6
        print(f"{len(pages):,} pages, {size:.0f} MB of HTML, {cores} cores", flush=True)
        build = [*PRODUCT, "build", raw, "-o", out, "--tokenizer", TOKENIZER, "-c"]
        commands = {"corpus-assets": [*build, fast], "with-trafilatura": [*build, slow]}
        if "datatrove" in options.runs:
            commands["datatrove"] = [datatrove_python(), HERE / "peer_crawl.py", raw, out, TOKENIZER, cores]
        chosen = {name: commands[name] for name in options.runs}
        compare(chosen, raw, out, options.rounds, lambda _, small: write_crawl(pages[:WARM_UP_PAGES], small, cores))


if __name__ == "__main__":
    main()
