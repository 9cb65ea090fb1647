"""Rows that still lack their main text, which is found for several pages at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from corpus_assets.steps.read.formats.web.layout import Page
from corpus_assets.steps.read.formats.web.main_text import main_texts
from corpus_assets.steps.read.formats.web.network import fitted

_BATCH_BLOCKS = 1500  # enough to halve the time of the network, and few enough for the processor's cache


class Unfinished(NamedTuple):
    page: Page
    row_with: Callable[[str], bytes]  # given the main text


Draft = bytes | Unfinished


def finished_rows(drafts: Iterable[Draft]) -> Iterator[bytes]:
    batch, blocks = list[Draft](), 0
    for draft in drafts:
        batch.append(draft)
        blocks += 1 if isinstance(draft, bytes) else 1 + len(draft.page.layout.firsts)
        if blocks >= _BATCH_BLOCKS:
            yield from _finished(batch)
            batch, blocks = [], 0
    yield from _finished(batch)


def _finished(drafts: list[Draft]) -> list[bytes]:
    texts = iter(main_texts([draft.page for draft in drafts if isinstance(draft, Unfinished)], *fitted()))
    return [draft if isinstance(draft, bytes) else draft.row_with(next(texts)) for draft in drafts]
