"""`corpus-assets trace`."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from corpus_assets.cli.snapshot import snapshot_named
from corpus_assets.engine import Row
from corpus_assets.inspection.origins import StoredOrigins
from corpus_assets.inspection.trace import trace
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings
from corpus_assets.steps.base.sections import section_in_words

_BOOK_STEP = 2  # lines from one paragraph to the next


def show_trace(dataset: str, split: str, rows: str, out: str | None, as_json: bool) -> None:
    origins = snapshot_named(dataset, out) or StoredOrigins(open_corpus(saved_settings(out, as_built=True)), dataset)
    batches = trace(origins, split, rows)
    if not as_json:
        for file, first, last, section in _runs(chain.from_iterable(batches)):
            print(f"{file}:{first}-{last}{section}" if first < last else f"{file}:{first}{section}")
        return
    before = "["
    for batch in batches:  # one array, which a long range does not hold in memory
        print(before + json.dumps(batch)[1:-1], end="")
        before = ", "
    print("[]" if before == "[" else "]")


def _runs(origins: Iterable[Row]) -> Iterator[tuple[str, int, int, str]]:
    """Yield the file, the first line, the last line and the section of each run of lines."""
    for (file, section), alike in groupby(origins, lambda origin: (origin["file"], section_in_words(origin))):
        step = _BOOK_STEP if section else 1
        first = last = 0
        for origin in alike:
            if first and not last <= origin["line"] <= last + step:
                yield file, first, last, section
                first = 0
            first, last = first or origin["line"], origin["line"]
        yield file, first, last, section
