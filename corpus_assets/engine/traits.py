"""What the steps need to know about a frozen tokenizer, besides its tokenizer.json."""

from typing import Literal

from pydantic import BaseModel

EngineName = Literal["gigatoken", "nanotoken", "word cache", "transformers"]
# Special tokens get names with this in them, so that no text spells one: two non-characters, and one that ftfy removes.
UNSPELLABLE = "\uffff\ufdd0\ufffc"
SplitPoints = Literal["spaces", "han", "clauses"]  # see `steps.tokenize.split_points`


def unspellable_name(token_id: str) -> str:
    return f"{UNSPELLABLE}{token_id}{UNSPELLABLE[::-1]}"


class TokenizerTraits(BaseModel, frozen=True):
    """A tokenizer's special tokens, and the shortcuts that it passed when probed."""

    digest: str  # of the tokenizer.json
    engine: EngineName  # the fastest one that matched transformers
    prefix: tuple[int, ...]  # the tokens that the template puts before every text, such as [CLS]
    suffix: tuple[int, ...]
    end: tuple[int, ...] | None  # what a document needs after the suffix; None if there is no end token
    special_ids: tuple[int, ...]  # without the unknown token
    is_wordpiece: bool
    unknown_id: int | None
    vocabulary_size: int
    max_length: int | None
    # Each `splits_at_x` says whether tok(a + b) == tok(a) + tok(b) when b starts with x.
    splits_at_joiner: bool
    splits_at_spaces: bool  # and so at all of `split_points`
    split_points: SplitPoints
    extra_split_points: str = ""  # they leave the word cache fewer distinct words
    splits_at_lines: bool = False
    is_encoder: bool = False
    end_token: str | None = None  # the last token of a document
    lower_cased: bool = False  # whether freezing switched `do_lower_case` on

    def splits_between(self, has_lines: bool) -> bool:
        """Return whether joined rows have the same tokens as each row, with its gap, tokenized alone."""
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
