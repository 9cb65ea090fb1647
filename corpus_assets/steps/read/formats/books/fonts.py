"""Telling code by its font, in formats that have no markup for it."""

import re
from functools import lru_cache

# The last are the typewriter fonts of TeX, such as CMTT10 and SFTT1000.
_MONOSPACED = re.compile(r"mono(?!type)|nimbusmon|courier|consol|menlo|monaco|typewriter|code|cursor|[a-z]tt\d|txtt")


@lru_cache(256)
def is_monospaced(font: str) -> bool:
    """Return whether a font's name is that of a typewriter's.

    >>> is_monospaced("LMMono10-Regular"), is_monospaced("Arial Unicode MS")
    (True, False)
    """
    return bool(_MONOSPACED.search(font.lower().replace("unicode", "")))
