"""What goes wrong in a step's own code, as one message."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpus_assets.errors import CorpusError

_BASE, _PACKAGE = Path(__file__).parent, Path(__file__).parents[2]


@contextmanager
def blaming(step: str) -> Iterator[None]:
    """Turn an exception into an error that names the step and the lines of its code."""
    try:
        yield
    except (CorpusError, MemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[2:]  # without this function and its caller
        theirs = [frame for frame in frames if Path(frame.filename).parent != _BASE]
        is_built_in = all(Path(frame.filename).is_relative_to(_PACKAGE) for frame in theirs[:1])
        if is_built_in and isinstance(error, OSError):  # a fault of the store, which may pass
            raise
        raise CorpusError(f"The step {step} failed: {error!r}\n{''.join(traceback.format_list(theirs))}") from None
