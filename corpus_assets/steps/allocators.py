"""Keeping a worker's memory to what one stage needs."""

import ctypes
import sys
from functools import lru_cache


@lru_cache(1)
def make_room_for(stage: object) -> None:
    """Arrow and NumPy each keep what they have freed. The next task of a stage needs it, but another stage may not."""
    import pyarrow as pa  # not at the top, so that the definitions load without Arrow

    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
