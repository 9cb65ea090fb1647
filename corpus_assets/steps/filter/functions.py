"""Calls a function of the user's on texts, one by one or in batches, and checks what it gives."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from corpus_assets.config.plug_ins import load_function
from corpus_assets.errors import CorpusError, cut

_SHOWN = 60  # characters of a text or an answer, in a message


def answers(name: str, setting: str, texts: pa.Array, batch_size: int | None) -> Iterator[Any]:
    """Yield the function's answer for each text. Arrays and tensors, and their elements, become plain Python values."""
    function, size = load_function(name, setting), batch_size or 1
    for start in range(0, len(texts), size):
        batch = texts[start : start + size].to_pylist()
        try:
            given = _plain(function(batch) if batch_size else [function(batch[0])])
        except Exception as error:  # the user's own code runs here
            what = f"a batch that begins with {cut(batch[0], _SHOWN)!r}" if batch_size else repr(cut(batch[0], _SHOWN))
            raise CorpusError(f"The filter {name} failed on {what}: {error!r}") from None
        if not (isinstance(given, list | tuple) and len(given) == len(batch)):
            raise wrong_answer(
                name, given, f"With `batch_size`, it must give one answer for each of {len(batch)} texts"
            )
        yield from map(_plain, given)


def wrong_answer(name: str, answer: Any, advice: str) -> CorpusError:
    return CorpusError(f"The filter {name} gave {cut(repr(answer), _SHOWN)}. {advice}.")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
