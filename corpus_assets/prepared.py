"""Find the DataLoader that accelerate has prepared and is reading, without importing accelerate.

By default it reads an iterable dataset in the first process only. There it joins one batch for each process, sends the
whole to all of them, and slices every tensor by rows. It calls that *dispatching*.
"""

import sys
from typing import Any


def prepared_dataloader() -> Any:
    """Return the prepared DataLoader whose pass began last and has not ended, or None."""
    state = sys.modules.get("accelerate.state")
    return state.GradientState().active_dataloader if state else None


def is_dispatching() -> bool:
    prepared = prepared_dataloader()
    return prepared is not None and isinstance(prepared, sys.modules["accelerate.data_loader"].DataLoaderDispatcher)


def process_count() -> int:
    """Return how many processes accelerate runs. Ask only while there is a prepared DataLoader."""
    return int(sys.modules["accelerate.state"].PartialState().num_processes)
