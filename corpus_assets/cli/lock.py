"""Taking the lock of OUT for a command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from corpus_assets.engine import Corpus


@contextmanager
def locked(corpus: Corpus) -> Iterator[bool]:
    """Hold the lock, and yield whether it had to be waited for."""
    if was_busy := corpus.store.is_busy():
        print(f"Waiting for another build of {corpus.store.out}.", file=sys.stderr)
    with corpus.store.lock():
        yield was_busy
