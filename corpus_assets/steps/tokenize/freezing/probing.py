"""Probe a frozen tokenizer for the shortcuts that it allows: where text can be split, and which engine matches it."""

import random
import re
from collections.abc import Sequence
from itertools import cycle, product

import numpy as np
from tokenizers import AddedToken, Tokenizer

from corpus_assets.arrays import Ragged, join_rows
from corpus_assets.arrays.utf8 import HAN, is_character
from corpus_assets.config import Branch
from corpus_assets.engine.traits import EngineName, SplitPoints, TokenizerTraits
from corpus_assets.steps.tokenize.engines import ENGINES, Engine, Transformers
from corpus_assets.steps.tokenize.split_points import CLAUSE_PUNCTUATION, PUNCTUATION

# Tokenizers disagree on these: contractions, digits, punctuation, accents, joiners, scripts, invisible characters.
_SNIPPETS = (
    "the of The ness I 's 'LL n't ' \" . ... , ! ? ) ( - -- / < > # ## _ $ 1 12345 3.14 ² é É e\u0301 \u0301 ß İ Σ ș "
    "слово 中 中国 。 ， 𠮷 の ｶﾞ 한국 ไทย क्षि عربي \u0600 😀 👩\u200d💻 \u200d \u200b \xad \ufffd \0 ▁ ﬁ ´"
).split()
_GAPS = ["", "", " ", " ", " ", "  ", "\n", "\n\n", "\t", "\r\n", " \n ", "\xa0", "\u3000"]
_MOST_ADDED = 2000  # at most so many added tokens are probed


def probes(added: list[str]) -> list[str]:
    draw = random.Random(0)
    mixed = ["".join(draw.choice(_GAPS) + draw.choice(_SNIPPETS) for _ in range(8)) for _ in range(400)]
    return ["", *_SNIPPETS, *_GAPS, *mixed, *(f"{token}a {token} b{token}" for token in added[:_MOST_ADDED])]


def with_shortcuts(traits: TokenizerTraits, plain: Transformers, branch: Branch, texts: list[str]) -> TokenizerTraits:
    """Return the traits with the split points that hold, and the fastest engine that is right on `texts`."""
    traits = traits.model_copy(update={"split_points": _chinese_split_points(plain)})
    if branch.engine != "auto":
        return traits
    pairs = _pairs(plain.tokenizer)
    at_spaces, joiner = _splits_at(plain, pairs, " "), branch.joiner
    at_joiner = at_spaces and joiner.isspace() and (joiner == " " or _splits_at(plain, pairs, joiner))
    at_lines = at_joiner and _splits_at(plain, _line_pairs(pairs, joiner), "")
    splits = {"splits_at_spaces": at_spaces, "splits_at_joiner": at_joiner, "splits_at_lines": at_lines}
    traits = traits.model_copy(update=splits)
    engine = _fastest_engine(traits, plain, Ragged.from_texts(texts))
    extra = _extra_split_points(plain, pairs) if engine == "word cache" else ""
    return traits.model_copy(update={"engine": engine, "extra_split_points": extra})


def same_ids(one: Ragged, other: Ragged) -> bool:
    return np.array_equal(one.offsets, other.offsets) and np.array_equal(one.values, other.values)


def _added(tokenizer: Tokenizer) -> list[AddedToken]:
    return [token for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]


def _pairs(tokenizer: Tokenizer) -> list[tuple[str, str]]:
    """Return texts to try a split between: all pairs of snippets, and the halves of each token that could span one."""
    pairs = list(product(_SNIPPETS, _SNIPPETS))
    for piece in filter(re.compile(r"[^\s▁ĠĊĉ][\s▁ĠĊĉ]").search, tokenizer.get_vocab()):
        words = [*(tokenizer.decoder.decode([piece]) if tokenizer.decoder else piece).split(), "a"]
        pairs += [(" ".join(words[:cut]), " ".join(words[cut:])) for cut in range(1, len(words))]
    added = [token for token in _added(tokenizer) if token.content.strip()]
    for token in sorted(added, key=lambda token: not (token.lstrip or token.rstrip))[:_MOST_ADDED]:
        pairs += [(token.content.strip(), "a"), ("a", token.content.strip())]
    return pairs


def _line_pairs(pairs: list[tuple[str, str]], joiner: str) -> list[tuple[str, str]]:
    """Return the pairs with blank lines or indentation between them. Each left side meets every kind of gap."""
    gaps = ["\n", "\n\n", "\n  ", "\n\n\n\t", "\n\n    ", f"{joiner}    ", "\n\u3000"]
    tried = [(left, gap + right) for (left, right), gap in zip(pairs, cycle(gaps))]
    return tried + [(left, gap + right) for left, right in pairs[len(_SNIPPETS) ** 2 :] for gap in gaps[:2]]


def _chinese_split_points(plain: Transformers) -> SplitPoints:
    """Return how Chinese can be split. A probe could pass by luck, so the normalizer or pre-tokenizer must cut too."""
    added = [token.content for token in _added(plain.tokenizer) if not token.special]
    if getattr(plain.tokenizer.normalizer, "handle_chinese_chars", False):
        sides = [pair for text in [*_SNIPPETS, *added[:_MOST_ADDED]] for pair in [(text, "国a"), ("a国", text)]]
        holds_han = is_character(Ragged.from_texts(added).values, HAN).any()
        return "han" if not holds_han and _splits_at(plain, sides, "") else "spaces"
    pairs = [("中国", right) for right in _SNIPPETS]
    cuts = all(map(str.isascii, added)) and all(_cuts_off(plain.tokenizer, sign, "国") for sign in CLAUSE_PUNCTUATION)
    return "clauses" if cuts and all(_splits_at(plain, pairs, sign) for sign in CLAUSE_PUNCTUATION) else "spaces"


def _extra_split_points(plain: Transformers, pairs: list[tuple[str, str]]) -> str:
    added = "".join(token.content for token in _added(plain.tokenizer))
    if normalizer := plain.tokenizer.normalizer:
        added += normalizer.normalize_str(added)
    after_letters = [*product(["a", "é The"], _SNIPPETS + _GAPS)]
    cut_off = [sign for sign in PUNCTUATION if sign not in added and _cuts_off(plain.tokenizer, sign, "a")]
    safe = "".join(sign for sign in cut_off if _splits_at(plain, after_letters, sign))
    return safe + "\n" if "\n" not in added and _splits_at(plain, pairs, "\n") else safe


def _cuts_off(tokenizer: Tokenizer, sign: str, letter: str) -> bool:
    words = tokenizer.pre_tokenizer
    return bool(words and words.pre_tokenize_str(letter + sign + letter)[0][1] == (0, 1))


def _splits_at(engine: Engine, pairs: Sequence[tuple[str, str]], separator: str) -> bool:
    lefts = engine.encode(Ragged.from_texts([left for left, _ in pairs]))
    rights = engine.encode(Ragged.from_texts([separator + right for _, right in pairs]))
    return same_ids(engine.encode(Ragged.from_texts([*map(separator.join, pairs)])), join_rows(lefts, rights))


def _fastest_engine(traits: TokenizerTraits, plain: Transformers, texts: Ragged) -> EngineName:
    expected = plain.encode(texts)
    for name, engine in ENGINES.items():
        try:
            if same_ids(engine(plain, traits).encode(texts), expected):
                return name
        except (ImportError, ValueError, RuntimeError):  # not installed, or it refuses this tokenizer
            continue
    return "transformers"
