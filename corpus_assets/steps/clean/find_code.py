"""Finds code by its look, in texts whose file does not say what they are, such as rows of JSON or Parquet.

Each line is code, prose or neither. A text with much more code than prose is code as a whole, with its comments and
strings. In any other text, the code is its fenced blocks, its inline code and its lines of code.

A language of mostly bare words, such as Vim script, may be taken for prose.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl
from ftfy.chardata import HTML_ENTITY_RE

from corpus_assets.arrays import Array, offsets_of

Span = tuple[int, int]

_CODE_PER_PROSE = 2  # a text that is code has more than this many bytes of code for each byte of prose
_LEAST_CODE = 0.05  # and at least this share of its bytes, comments aside, are lines of code
_MINIFIED_BYTES = 300  # minified code has one of its signs in this many bytes, or more
_SEARCHED_CHARACTERS = 1000  # of a line, for a sentence: strings that never close would take quadratic time

# These patterns are for Rust's engine, which never backtracks.
_WORD = r"[A-Za-z_$][A-Za-z0-9_$]*"
_NAME = rf"[$@%*&]*{_WORD}(?:(?:\??\.|::|->){_WORD}|(?:->)?(?:\[[^\]]*\]|\{{[^}}]*\}}))*"
_STRING = r"""(?:[bfru]{0,2}(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))"""
_END = r"(?:\s+(?:#|//|/\*|--).*)?\s*$"  # a comment may follow
_DECLARING = "(?:const|var|val|export|declare|static|final|public|private|protected|pub|mut|int|char|typedef|extern)"
_BEGINNINGS = [
    # Assignments and calls
    rf"(?:(?:let|my|our|local|set) +)?{_NAME}(?:, *{_NAME})*(?:: *{_NAME})? *(?:[-+*/%|&^.:?]?=|<-) *[^\s=:]",
    rf"(?:{_DECLARING}|let|my|local) .* = |{_DECLARING} .*[_*:(<A-Z].*;\s*$",
    rf"(?:(?:return|await|new|raise|throw|yield|assert) +)*[.!]?{_NAME}!?\((?:.*[(),;:\[\]{{}}\x22'])?{_END}",
    # Definitions and imports
    rf"(?:(?:async|export|declare|default|pub|static|local) +)*(?:def|fn|func|fun|function\*?|sub) +{_NAME} *[(<{{]",
    rf"class {_WORD}(?:[(:]| <| extends )",
    rf"(?:from \S+ )?import (?:[\w.*]+(?: as \w+)?(?:, *\w+)*;?{_END}|[({{\x22'])|(?:im|ex)port .* from [\x22']",
    rf"(?:package|use|using|namespace|module) [\w.:\\]+(?:;|::\S.*)?{_END}",
    r"# *(?:include *[<\x22]|define [A-Za-z_]|ifn?def |endif|pragma |undef )|#!?\[\w",
    # Control flow, and other statements with no parentheses
    r"(?:\} *)?(?:else +)?(?:if|for|foreach|while|switch|catch) *\(.*[;{)&|]\s*$",
    rf"(?:if|elif|while|for|with|except) .*(?:[(\[_=<>\x22']|\w\.\w).*:{_END}|(?:else|try|finally|except):{_END}",
    rf"(?:return|print|printf|puts|require|require_relative|assert|case|when|die|raise \S+) +(?:{_STRING}|[$\[(])",
    r"return .*(?:[(\[_=]|\w\.\w)",
    r"(?:echo|sed|curl|grep|awk|cat|rm|mkdir) +(?:[\x22'$]|--?[A-Za-z]|s/)",
    # SQL
    r"(?:SELECT|INSERT INTO|UPDATE|DELETE FROM|CREATE|ALTER|DROP|GRANT|WHERE|VALUES) .*(?:[=*_(]|'.*'| FROM [a-z])",
    rf"(?:SELECT|FROM|(?:GROUP|ORDER) BY) [a-z*][\w.]*(?:, *[\w.]+)*[,;]?{_END}",
    r"(?:select .* from|insert into|update \w+ set|create table) \w+.*(?:[=(]|;\s*$)",
    # Data: JSON, lists and YAML
    rf"[\[({{ ]*{_STRING} *(?:: *(?:[\[{{\d]|{_STRING}|\S+{_END})|=>|(?:, *(?:{_STRING}|\d+))*[\])}}]*,{_END})",
    rf"[\[({{]+ *{_STRING}(?:, *{_STRING})+[\])}}]|\{{ *{_WORD} *[:=] *{_STRING}",
    rf"(?:- )?[a-z_][A-Za-z0-9_-]*:(?: +(?:{_STRING},?|[!-~]+))?\s*$",
    # The ends of blocks, comments, doctests and templates
    r"[\[\](){};, ]*[\])}][\[\](){};, ]*\s*$|(?:fi|done|esac|end|endif)\s*$",
    r"//|/\*|\*/|>>> |\{%|\{\{ ",
]
_OTHER_SHAPES = [
    r"(?:\{|\w\(.*\);|\w *= *\S.*[\x22'\])];|; *(?:do|then))\s*$",  # the end of a statement
    rf"(?:\w\( ?|=>? ?|\w\[){_STRING}",  # a string as an argument, a value or a key
    rf"^[ \t]+\S.*(?:\w\(|[\[{{=_]|0x).*[,;(\[]{_END}",  # the middle of a statement
    rf"^[ \t]+(?:[(\[]*{_STRING} *[+,;)]|(?:- |(?:[a-z]\S* +){{0,3}})[\x22'][^A-Z].*[\x22'];?{_END})",
]
_STATEMENT = "|".join([rf"^\x{{feff}}?\s*(?:{'|'.join(_BEGINNINGS)})", *_OTHER_SHAPES])
_MINIFIED = r"\)\{|;\}|\};|\);[a-z]|\x22:[\[{\x22]|\{[a-z-]+:"
_TAGS = r"^\s*<[A-Za-z/!?].*>\s*$"
_ENCODING = r"#.{0,20}coding[:=] *(?:[A-Za-z][A-Za-z_-]*\d|(?i:ascii|gbk|euc|shift))"
_DOCSTRING = r"r?\x22{3}[^\x22](?s:.*?)\x22{3}[ \t\r]*(?:\n|$)"
_DECLARES_CODE = rf"^\x{{feff}}?\s*(?:#! ?/|{_ENCODING}|{_DOCSTRING}|<\?(?:php|xml)|(?i:<!doctype |<html))"

_LETTER = r"[a-z'[^\x00-\x7f]]"  # mojibake has all sorts of characters
_SENTENCE = rf"(?:(?:[A-Z]|{_LETTER}){_LETTER}*[,.]? ){{7}}|[^\x00-\x7f]{{7}}"
_ONLY_WORDS = rf"^(?:{_LETTER}|[A-Z\x22(&])(?:[^\[\]{{}}=_<>$\\;]|{HTML_ENTITY_RE.pattern})*$"
_CUT_STRING = r"[(=:,\[] ?(?:\x22[^\x22]*|'[^']*)$"
_STRING_OR_COMMENT = rf"{_STRING}|{_CUT_STRING}|[(=:,] */[^/*].*|(?:^|\s)(?:#|//|/\*).*"  # or a regex
# Comments, long strings, Perl's documentation and fenced blocks say nothing about the text around them.
_ASIDES = {  # how each begins and ends
    r"^[ \t]*```": r"\n[ \t]*```",
    r"^[ \t]*<!--": "-->",
    r"^[ \t]*(?:#[^a-z\n]|--)": "$",
    r"(?:^|[ \t])/\*[\s*!=-]": r"\*/",
    r"\x22{3}": r"\x22{3}",
    r"'{3}": r"'{3}",
    r"^=(?:head1|pod|begin)": r"^=(?:cut|end)",
}
_ASIDE = "(?ms)" + "|".join(rf"{start}.*?(?:{end}|\z)" for start, end in _ASIDES.items())
_MAY_BE_MARKED = rf"```|`[^`\n]*[^ `\n]`|~~~\w|[\x22']{HTML_ENTITY_RE.pattern}[\x22'&]"

# These are for Python's engine. Books draw rules with tildes, and open quotations with a backtick.
_MARKED = re.compile(
    r"(?m)^[ \t>]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+(?=\w))(?s:.*?)(?:\n[ \t>]*+(?P=fence)[`~]*+(?=[ \t\r]*+$)|\Z)"
    r"|(?<!\w)`(?!\s)[^`\n]++(?<!\s)`"
    rf"|(?P<quote>[\x22'])(?:{HTML_ENTITY_RE.pattern})++(?P=quote)"
)


def code_by_look(texts: pl.Series) -> dict[int, list[Span]]:
    """Return where the code lies in each text that has some, by row.

    >>> code_by_look(pl.Series(["Tom &amp; Jerry", 'QUOTE = "&quot;"', "Then call `f`:\\nf(x)"]))
    {1: [(0, 16)], 2: [(10, 13), (15, 19)]}
    """
    lines, rows = _lines_of(texts)
    is_code_line = _are_code(lines)
    sizes = lines.str.len_chars().to_numpy().astype(np.int64)
    starts = offsets_of(sizes + 1)[:-1]
    starts -= starts[np.searchsorted(rows, rows)]
    ends = starts + sizes - lines.str.ends_with("\r").to_numpy()

    may_be_code = texts.str.contains(_DECLARES_CODE).to_numpy(writable=True)
    may_be_code[rows[is_code_line | lines.str.contains(_TAGS).to_numpy()]] = True
    is_whole = np.zeros(len(texts), bool)
    is_whole[may_be_code] = _are_mostly_code(texts.filter(may_be_code))

    spans = defaultdict[int, list[Span]](list)
    for line in np.flatnonzero(is_code_line & ~is_whole[rows]):
        spans[int(rows[line])].append((int(starts[line]), int(ends[line])))
    for row in np.flatnonzero(texts.str.contains(_MAY_BE_MARKED).to_numpy() & ~is_whole).tolist():
        spans[row] += (match.span() for match in _MARKED.finditer(texts[row]))
    found = {row: _merged([*some, *_entities_after_a_tag(texts[row])]) for row, some in spans.items() if some}
    found |= {row: [(0, len(texts[row]))] for row in np.flatnonzero(is_whole).tolist()}
    return dict(sorted(found.items()))


def _lines_of(texts: pl.Series) -> tuple[pl.Series, Array]:
    """Return the lines of all texts, and the row of each."""
    split = texts.str.split("\n")
    return split.explode(empty_as_null=False), np.repeat(np.arange(len(texts)), split.list.len().to_numpy())


def _are_code(lines: pl.Series) -> Array:
    """Return which lines are minified code, or have the shape of a statement and hold no sentence."""
    is_statement = lines.str.contains(_STATEMENT).to_numpy(writable=True)
    is_statement[is_statement] = ~_have_sentences(lines.filter(is_statement))
    signs = lines.str.count_matches(_MINIFIED).to_numpy().astype(np.int64)
    is_minified = (signs > 1) & (signs * _MINIFIED_BYTES > lines.str.len_bytes().to_numpy())
    found: Array = is_statement | is_minified
    return found


def _have_sentences(lines: pl.Series) -> Array:
    """Return which lines have a sentence outside their strings and comments."""
    lines = lines.str.head(_SEARCHED_CHARACTERS)
    found = lines.str.contains(_SENTENCE).to_numpy(writable=True)
    found[found] = lines.filter(found).str.replace_all(_STRING_OR_COMMENT, "_").str.contains(_SENTENCE).to_numpy()
    return found


def _are_mostly_code(texts: pl.Series) -> Array:
    lines, rows = _lines_of(texts.str.replace_all(_ASIDE, ""))
    has_sentence = _have_sentences(lines)
    is_code = _are_code(lines) | (lines.str.contains(_TAGS).to_numpy() & ~has_sentence)
    is_prose = ~is_code & (has_sentence | lines.str.contains(_ONLY_WORDS).to_numpy())
    sizes = lines.str.strip_chars().str.len_bytes().to_numpy()
    code, prose, total = (np.bincount(rows, sizes * chosen, len(texts)) for chosen in (is_code, is_prose, True))
    is_mostly_code = (code > _CODE_PER_PROSE * prose) & (code >= _LEAST_CODE * total)
    found: Array = is_mostly_code | texts.str.contains(_DECLARES_CODE).to_numpy()
    return found


def _entities_after_a_tag(text: str) -> list[Span]:
    """Return the entities from the first line with a "<" on. ftfy leaves them, but only if it sees that line."""
    if "<" not in text:
        return []
    line_start = text.rfind("\n", 0, text.index("<")) + 1
    return [entity.span() for entity in HTML_ENTITY_RE.finditer(text, line_start)]


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order. Those that overlap become one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
