"""What the stages need to know about a tokenizer, besides its tokenizer.json."""

from typing import Literal

from pydantic import BaseModel

EngineName = Literal["gigatoken", "word cache", "transformers"]
# In the new name of a special token that text must not spell: two non-characters, and one that ftfy removes.
UNSPELLABLE = "\uffff\ufdd0\ufffc"
Seams = Literal["spaces", "han", "clauses"]  # see `words.is_seam`


def unspellable_name(token_id: str) -> str:
    return f"{UNSPELLABLE}{token_id}{UNSPELLABLE[::-1]}"


class Profile(BaseModel, frozen=True):
    digest: str  # of the tokenizer.json
    engine: EngineName  # the fastest one that matched transformers
    prefix: tuple[int, ...]  # the template's tokens, around every text
    suffix: tuple[int, ...]
    end: tuple[int, ...] | None  # what a document needs after the suffix; None if there is no end token
    special_ids: tuple[int, ...]  # the unknown token aside
    is_wordpiece: bool
    unknown_id: int | None
    vocabulary_size: int
    max_length: int | None
    # Whether tok(a + b) == tok(a) + tok(b) when b starts with the joiner; when b starts at a seam.
    splits_at_joiner: bool
    splits_at_seams: bool
    seams: Seams
    more_seams: str = ""  # for the word cache, whose words are then fewer
    splits_at_lines: bool = False  # as `splits_at_joiner`, when b starts with a line feed
    is_encoder: bool = False
    end_token: str | None = None  # the last token of a document
    lower_cased: bool = False  # though the tokenizer's own settings do not say so

    def splits_between(self, has_lines: bool) -> bool:
        """Whether the tokens of joined rows are those of each row with its gap."""
        return self.splits_at_joiner and (self.splits_at_lines or not has_lines)

    @property
    def template_length(self) -> int:
        return len(self.prefix) + len(self.suffix)

    @property
    def closing(self) -> tuple[int, ...]:
        return self.suffix + (self.end or ())

    @property
    def id_type(self) -> str:
        return "uint16" if self.vocabulary_size <= 1 << 16 else "int32"
