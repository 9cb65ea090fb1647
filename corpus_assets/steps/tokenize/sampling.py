"""Each chunk compares a sample of its tokens with the plain engine's, and falls back to that one on a mismatch."""

from collections.abc import Callable
from typing import TypeVar

from corpus_assets.engine.traits import EngineName
from corpus_assets.errors import CorpusError
from corpus_assets.steps.tokenize.engines import Engine, Engines

T = TypeVar("T")
_SAMPLES, SAMPLE_BYTES = 6, 1024
LONGEST_WORD_BYTES = 1 << 17  # that is sampled; transformers takes some 200 bytes of memory for each byte


def sampled_rows(rows: int) -> range:
    return range(0, rows, rows // _SAMPLES + 1)


def checked(
    tokenize: Callable[[Engine], T], agrees: Callable[[T, Engine], bool], load: Engines, fastest: EngineName
) -> tuple[T, EngineName]:
    """Return the tokens and the engine that made them: the `fastest`, or transformers if a sample is wrong."""
    names: list[EngineName] = [fastest, "transformers"]
    for name in dict.fromkeys(names):
        tokens = tokenize(load(name))
        if agrees(tokens, load("transformers")):
            return tokens, name
    raise CorpusError(
        "This tokenizer looks across the spaces of this text, so blocks cannot be put together from its "
        'records. Set `engine = "transformers"` in its table in corpus.toml.'
    )
