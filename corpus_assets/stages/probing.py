"""Probing a frozen tokenizer for the shortcuts that it allows: where it starts afresh, and which engine equals it."""

import random
import re
from collections.abc import Sequence
from itertools import cycle, product

import numpy as np
from tokenizers import AddedToken, Tokenizer

from corpus_assets.settings import Branch
from corpus_assets.stages.engines import ENGINES, Engine, Transformers
from corpus_assets.stages.profile import EngineName, Profile, Seams
from corpus_assets.stages.ragged import Ragged, join_rows
from corpus_assets.stages.words import CLAUSE_MARKS, HAN, PUNCTUATION, is_character

# What tokenizers disagree on: contractions, digits, marks, joiners, other scripts, invisible characters.
_FRAGMENTS = (
    "the of The ness I 's 'LL n't ' \" . ... , ! ? ) ( - -- / < > # ## _ $ 1 12345 3.14 ² é É e\u0301 \u0301 ß İ Σ ș "
    "слово 中 中国 。 ， 𠮷 の ｶﾞ 한국 ไทย क्षि عربي \u0600 😀 👩\u200d💻 \u200d \u200b \xad \ufffd \0 ▁ ﬁ ´"
).split()
_GAPS = ["", "", " ", " ", " ", "  ", "\n", "\n\n", "\t", "\r\n", " \n ", "\xa0", "\u3000"]
_MOST_ADDED = 2000  # tokens that are tried


def probes(added: list[str]) -> list[str]:
    draw = random.Random(0)
    mixed = ["".join(draw.choice(_GAPS) + draw.choice(_FRAGMENTS) for _ in range(8)) for _ in range(400)]
    return ["", *_FRAGMENTS, *_GAPS, *mixed, *(f"{token}a {token} b{token}" for token in added[:_MOST_ADDED])]


def with_shortcuts(profile: Profile, plain: Transformers, branch: Branch, texts: list[str]) -> Profile:
    profile = profile.model_copy(update={"seams": _chinese_seams(plain)})
    if branch.engine != "auto":
        return profile
    pairs = _pairs(plain.tokenizer)
    at_seams, joiner = _splits_at(plain, pairs, " "), branch.joiner
    at_joiner = at_seams and joiner.isspace() and (joiner == " " or _splits_at(plain, pairs, joiner))
    at_lines = at_joiner and _splits_at(plain, _line_pairs(pairs, joiner), "")
    splits = {"splits_at_seams": at_seams, "splits_at_joiner": at_joiner, "splits_at_lines": at_lines}
    profile = profile.model_copy(update=splits)
    engine = _fastest_engine(profile, plain, Ragged.from_texts(texts))
    more_seams = _more_seams(plain, pairs) if engine == "word cache" else ""
    return profile.model_copy(update={"engine": engine, "more_seams": more_seams})


def same_ids(one: Ragged, other: Ragged) -> bool:
    return np.array_equal(one.offsets, other.offsets) and np.array_equal(one.values, other.values)


def _added(tokenizer: Tokenizer) -> list[AddedToken]:
    return [token for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]


def _pairs(tokenizer: Tokenizer) -> list[tuple[str, str]]:
    """Texts to try a seam between: all pairs of fragments, and the halves of each token that could span one."""
    pairs = list(product(_FRAGMENTS, _FRAGMENTS))
    for piece in filter(re.compile(r"[^\s▁ĠĊĉ][\s▁ĠĊĉ]").search, tokenizer.get_vocab()):
        words = [*(tokenizer.decoder.decode([piece]) if tokenizer.decoder else piece).split(), "a"]
        pairs += [(" ".join(words[:cut]), " ".join(words[cut:])) for cut in range(1, len(words))]
    added = [token for token in _added(tokenizer) if token.content.strip()]
    for token in sorted(added, key=lambda token: not (token.lstrip or token.rstrip))[:_MOST_ADDED]:
        pairs += [(token.content.strip(), "a"), ("a", token.content.strip())]
    return pairs


def _line_pairs(pairs: list[tuple[str, str]], joiner: str) -> list[tuple[str, str]]:
    """The pairs, with blank lines or indentation between them. Each left side meets every kind of gap."""
    gaps = ["\n", "\n\n", "\n  ", "\n\n\n\t", "\n\n    ", f"{joiner}    ", "\n\u3000"]
    tried = [(left, gap + right) for (left, right), gap in zip(pairs, cycle(gaps))]
    return tried + [(left, gap + right) for left, right in pairs[len(_FRAGMENTS) ** 2 :] for gap in gaps[:2]]


def _chinese_seams(plain: Transformers) -> Seams:
    """A probe could pass by luck here, so the normalizer or the pre-tokenizer must also be seen to cut."""
    added = [token.content for token in _added(plain.tokenizer) if not token.special]
    if getattr(plain.tokenizer.normalizer, "handle_chinese_chars", False):
        sides = [pair for text in [*_FRAGMENTS, *added[:_MOST_ADDED]] for pair in [(text, "国a"), ("a国", text)]]
        holds_han = is_character(Ragged.from_texts(added).values, HAN).any()
        return "han" if not holds_han and _splits_at(plain, sides, "") else "spaces"
    pairs = [("中国", right) for right in _FRAGMENTS]
    cuts = all(map(str.isascii, added)) and all(_cuts_off(plain.tokenizer, mark, "国") for mark in CLAUSE_MARKS)
    return "clauses" if cuts and all(_splits_at(plain, pairs, mark) for mark in CLAUSE_MARKS) else "spaces"


def _more_seams(plain: Transformers, pairs: list[tuple[str, str]]) -> str:
    added = "".join(token.content for token in _added(plain.tokenizer))
    if normalizer := plain.tokenizer.normalizer:
        added += normalizer.normalize_str(added)
    after_letters = [*product(["a", "é The"], _FRAGMENTS + _GAPS)]
    cut_off = [mark for mark in PUNCTUATION if mark not in added and _cuts_off(plain.tokenizer, mark, "a")]
    marks = [mark for mark in cut_off if _splits_at(plain, after_letters, mark)]
    return "".join(marks) + "\n" * ("\n" not in added and _splits_at(plain, pairs, "\n"))


def _cuts_off(tokenizer: Tokenizer, mark: str, letter: str) -> bool:
    words = tokenizer.pre_tokenizer
    return bool(words and words.pre_tokenize_str(letter + mark + letter)[0][1] == (0, 1))


def _splits_at(engine: Engine, pairs: Sequence[tuple[str, str]], seam: str) -> bool:
    lefts = engine.encode(Ragged.from_texts([left for left, _ in pairs]))
    rights = engine.encode(Ragged.from_texts([seam + right for _, right in pairs]))
    return same_ids(engine.encode(Ragged.from_texts([*map(seam.join, pairs)])), join_rows(lefts, rights))


def _fastest_engine(profile: Profile, plain: Transformers, texts: Ragged) -> EngineName:
    expected = plain.encode(texts)
    for name, engine in ENGINES.items():
        try:
            if same_ids(engine(plain, profile).encode(texts), expected):
                return name
        except (ImportError, ValueError, RuntimeError):  # not installed, or it refuses this tokenizer
            continue
    return "transformers"
