"""Finds the code in Markdown, reStructuredText and TeX. Cleaning leaves it alone, and no passage ends in it."""

import re
from collections.abc import Iterator

# An HTML entity stays if it escapes a tag, or may be code: on a line that is indented or has a tag or a backtick.
_ENTITIES = r"^(?=.*&#?\w+;)(?=[ \t]|.*[`<]).*+|&[lg]t;"
_CODE = {
    "markdown": [
        r"^(?:[ \t>*+-]|\d+[.)])*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:\n[ \t>]*+(?P=fence)[`~]*+[ \t]*+$|\Z)",
        r"(?:\A|(?<=\n\n))(?:(?: {4}|\t).*+\n*+)++",
        _ENTITIES,
        r"``.+?``|`[^`\n]++`",
    ],
    "rst": [
        r"(?:^[ \t]*+\.\. (?:code|code-block|sourcecode|ipython|doctest|testcode|raw|math)::.*+|::$)(?:\n++[ \t].*+)++",
        r"^[ \t]*+>>> .*+(?:\n.++)*+",
        _ENTITIES,
        r"``.+?``",
    ],
    "tex": [
        r"\\begin\{(?P<name>[vV]erbatim\*?|lstlisting|minted)\}(?s:.*?)(?:\\end\{(?P=name)\}|\Z)",
        r"\\verb\*?(?P<mark>[^A-Za-z\s]).*?(?:(?P=mark)|$)",
    ],
}


def code_spans(page: str | bytes, markup: str) -> Iterator[tuple[int, int]]:
    """Yield where each block or span of code begins and ends.

    >>> [*code_spans("Write `a + b`:\\n```\\na\\n```\\nDone.", "markdown")]
    [(6, 13), (15, 24)]
    """
    pattern = "(?m)" + "|".join(_CODE[markup])
    found = re.finditer(pattern, page) if isinstance(page, str) else re.finditer(pattern.encode(), page)
    return (match.span() for match in found)
