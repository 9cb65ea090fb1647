"""The code inside pages of Markdown, reStructuredText and TeX. Cleaning leaves it alone, and no passage ends in it."""

import re
from collections.abc import Iterator

_CODE = {
    "markdown": [
        r"^[ \t>*+-]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:\n[ \t>]*+(?P=fence)[`~]*+[ \t]*+$|\Z)",
        r"(?:\A|(?<=\n\n))(?:(?: {4}|\t).*+\n*+)++",
        r"``.+?``|`[^`\n]++`",
    ],
    "rst": [
        r"(?:^[ \t]*+\.\. (?:code|code-block|sourcecode)::.*+|::$)(?:\n++[ \t].*+)++",
        r"^[ \t]*+>>> .*+(?:\n.++)*+",
        r"``.+?``",
    ],
    "tex": [
        r"\\begin\{(?P<name>[vV]erbatim\*?|lstlisting|minted)\}(?s:.*?)(?:\\end\{(?P=name)\}|\Z)",
        r"\\verb\*?(?P<mark>[^A-Za-z\s]).*?(?:(?P=mark)|$)",
    ],
}


def code_spans(page: str | bytes, markup: str) -> Iterator[tuple[int, int]]:
    """Yield where each block or span of code begins and ends.

    >>> [*code_spans("Write `&amp;`:\\n```\\na\\n```\\nDone.", "markdown")]
    [(6, 13), (15, 24)]
    """
    pattern = "(?m)" + "|".join(_CODE[markup])
    found = re.finditer(pattern, page) if isinstance(page, str) else re.finditer(pattern.encode(), page)
    return (match.span() for match in found)
