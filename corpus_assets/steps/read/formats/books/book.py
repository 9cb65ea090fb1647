"""What a parser makes of a book."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.base.sections import Sections

SOFT_HYPHEN = "\xad"  # it only tells where a word may be broken


@dataclass(frozen=True)
class Book:
    text: bytes = b""  # in UTF-8, with a blank line between paragraphs
    sections: Sections | None = None
    reason: str = "empty"  # to drop it for, if it has no text


def book_of(sections: Iterable[Sequence[str]], titles: list[str] | None = None) -> Book:
    """Join the paragraphs of each page, or of each chapter if they have titles.

    >>> book_of([["One.", "Two."], [], ["Three."]])
    Book(text=b'One.\\n\\nTwo.\\n\\nThree.\\n', sections={'lines': [1, 5, 5]}, reason='empty')
    """
    texts, first_lines, line = [], [], 1
    for paragraphs in sections:
        first_lines.append(line)
        for paragraph in filter(str.strip, (text.replace(SOFT_HYPHEN, "") for text in paragraphs)):
            texts.append(paragraph)
            line += paragraph.count("\n") + 2
    if not texts:
        return Book()
    text = "\n\n".join(texts) + "\n"
    found: Sections = {"lines": first_lines} if titles is None else {"lines": first_lines, "titles": titles}
    return Book(text.encode(errors="replace"), found)


def damaged(cause: object) -> BadRecordError:
    return BadRecordError(0, f"the file is damaged, or is not what its ending says ({cause}). Copy it again.")
