"""`corpus-assets trace`."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain

from corpus_assets.cli.snapshot import snapshot_named
from corpus_assets.inspection.origins import StoredOrigins
from corpus_assets.inspection.trace import trace
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings
from corpus_assets.steps.base.text import Origin


def show_trace(dataset: str, split: str, rows: str, out: str | None, as_json: bool) -> None:
    origins = snapshot_named(dataset, out) or StoredOrigins(open_corpus(saved_settings(out, as_built=True)), dataset)
    batches = trace(origins, split, rows)
    if not as_json:
        for file, first, last in _runs(chain.from_iterable(batches)):
            print(f"{file}:{first}-{last}" if first < last else f"{file}:{first}")
        return
    before = "["
    for batch in batches:  # one array, which a long range does not hold in memory
        print(before + json.dumps(batch)[1:-1], end="")
        before = ", "
    print("[]" if before == "[" else "]")


def _runs(origins: Iterable[Origin]) -> Iterator[tuple[str, int, int]]:
    """Yield the file, the first line and the last line of each run of lines."""
    file, first, last = "", 0, 0
    for origin in origins:
        if origin["file"] != file or origin["line"] not in (last, last + 1):
            if file:
                yield file, first, last
            file, first = origin["file"], origin["line"]
        last = origin["line"]
    if file:
        yield file, first, last
