"""Keeping a worker's memory to what one stage needs."""

import ctypes
import sys
from functools import lru_cache


@lru_cache(1)
def make_room_for(stage: object) -> None:
    """Arrow and NumPy each keep what they have freed. The next task of a stage needs it, but another stage may not."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
