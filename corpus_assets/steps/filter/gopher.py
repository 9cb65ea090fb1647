"""The quality and repetition rules of Gopher (Rae et al., 2021, appendix A).

Each rule yields a `Measure` of all the texts. A position indexes the tokens of the whole batch.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module

import numpy as np
import polars as pl
import pyarrow as pa

from corpus_assets.arrays import Array, Ragged, offsets_of
from corpus_assets.arrays.ngrams import ODD, owners, tokens_of
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.limits import REPEATED_NGRAMS, TOP_NGRAMS, Limit
from corpus_assets.steps.filter.measures import Measure, edges_around

# Words and punctuation are tokens of their own, as in spaCy's English, on which the thresholds are commonly used.
_EDGE = r"[\w&&[^_]]"
TOKEN = (
    r"(?:[a-z]+://|www\.)\S*[\w/]"  # a URL
    r"|(?:[A-Za-z]\.){2,}|(?:[A-Z]|Dr|Mrs?|Ms|St|Inc|Corp|vs)\.(?-u:\B)"  # an abbreviation
    r"|(?-u:\b)'\p{L}+"  # the end of "it's"
    r"|\d+(?:[.,:/]\d+)+"  # a number, a date or a time
    rf"|(?:(?-u:\B)[/.@-])?{_EDGE}(?:(?:[\w.@&+]|-\d)*{_EDGE}|-\d)?"  # a word
    r"|\.{2,}|-{2,}|\S"  # punctuation
)


def tokens_in(texts: pa.Array, language: str) -> tuple[pl.Series, Ragged]:
    """Return the distinct tokens, and for each text the indices of its own. Chinese is cut into words by jieba."""
    if language != "zh":
        return tokens_of(texts, "|".join(filter(None, [LANGUAGES[language].token, TOKEN])))
    cut = import_module("rjieba").cut
    return tokens_of(pa.array([" ".join(cut(text)) for text in texts.to_pylist()], texts.type), r"\S+")


class Gopher:
    def __init__(self, texts: pa.Array, language: str) -> None:
        self._texts = pl.Series(texts)
        self._characters = self._texts.str.len_chars().to_numpy()
        self._tokens, indices = tokens_in(texts, language)
        self._indices, self._offsets = indices.values.astype(np.intp), indices.offsets
        self._owners = owners(self._offsets)
        self._char_offsets = offsets_of(self._by_position(self._tokens.str.len_chars()))

    def quality(self, stop_words: list[str]) -> Iterator[Measure]:
        tokens, lines = np.diff(self._offsets), self._count("\n") + 1
        symbols = np.flatnonzero(~self._by_position(self._tokens.str.contains(r"[^\p{P}[:punct:]]")))
        words = tokens - self._sum_by_text(symbols)
        chars = self._char_offsets
        letters = np.diff(chars[self._offsets]) - self._sum_by_text(symbols, chars[symbols + 1] - chars[symbols])
        yield Measure("words", words)
        yield Measure("mean_word_length", letters, words)
        yield Measure("hashes_per_token", self._count("#"), tokens)
        yield Measure("ellipses_per_token", self._count(r"\.\.\.|…"), tokens)
        yield Measure("share_of_bullet_lines", self._count(r"(?m)^[^\S\n]*[•-]"), lines)
        yield Measure("share_of_ellipsis_lines", self._count(r"(?m)(\.\.\.|…)[^\S\n]*$"), lines)
        letterless = np.flatnonzero(~self._by_position(self._tokens.str.contains(r"\p{L}")))
        yield Measure("share_of_tokens_with_a_letter", tokens - self._sum_by_text(letterless), tokens)
        numbers = range(1, len(stop_words) + 1)
        numbered = self._tokens.replace_strict(stop_words, numbers, default=0, return_dtype=pl.Int8)
        has = np.zeros((len(tokens), len(stop_words) + 1), bool)
        has[self._owners, self._by_position(numbered)] = True
        yield Measure("stop_words", has[:, 1:].sum(axis=1))

    def repetition(self, limits: Mapping[str, list[Limit]], is_dropped: Array) -> Iterator[Measure]:
        """Yield the measures of repetition. The n-grams of texts that are already dropped are not measured."""
        for name, separator in (("paragraphs", "\n\n"), ("lines", "\n")):
            share, characters = self._repeated_parts(separator)
            yield Measure(f"share_of_repeated_{name}", share)
            yield Measure(f"share_of_characters_in_repeated_{name}", characters, self._characters)
        # An n-gram can only recur where the one that is a word shorter does, so the positions soon become few.
        ends, words = self._offsets[1:][self._owners], self._by_position(self._tokens.hash())
        at = np.flatnonzero(~is_dropped[self._owners])
        hashes = words[at] + self._owners[at].astype(np.uint64)
        broken = np.zeros(len(self._texts), bool)
        for n in range(2, max(REPEATED_NGRAMS) + 1):
            hashes = hashes * ODD + words.take(at + n - 1, mode="clip")
            whole = np.flatnonzero(at + n <= ends[at])
            counts = pl.DataFrame({"hash": hashes[whole]}).select(pl.len().over("hash")).to_series().to_numpy()
            again = np.flatnonzero(counts > 1)
            at, hashes, counts = at[whole[again]], hashes[whole[again]], counts[again]
            characters = self._char_offsets[at + n] - self._char_offsets[at]
            if n in TOP_NGRAMS:
                top = self._top(at, counts, characters + n - 1)
                yield Measure(f"share_of_characters_in_top_{n}gram", top, self._characters)
            else:
                (limit,) = limits[f"share_of_characters_in_repeated_{n}grams"]
                floors = np.where(broken, np.inf, edges_around(limit)[0] * self._characters)
                yield (measure := Measure(limit.measure, self._repeats(floors, at, hashes, n), self._characters))
                broken |= measure.breaks(limit)

    def _by_position(self, of_tokens: pl.Series) -> Array:
        """Spread a value of each distinct token over the positions at which that token stands."""
        return of_tokens.to_numpy().take(self._indices)

    def _count(self, pattern: str) -> Array:
        return self._texts.str.count_matches(pattern).to_numpy()

    def _sum_by_text(self, at: Array, weights: Array | None = None) -> Array:
        return np.bincount(self._owners[at], weights, len(self._texts))

    def _repeated_parts(self, separator: str) -> tuple[Array, Array]:
        """Return the share of each text's lines or paragraphs that repeat an earlier one, and their characters."""
        part, again = pl.col("part"), ~pl.struct("text", "part").is_first_distinct()
        parts = pl.DataFrame({"part": self._texts.str.split(separator)}).with_row_index("text").explode("part")
        parts = parts.with_columns(part.str.strip_chars("\n")).filter(part != "")
        text, repeats, lengths = parts.select("text", again.alias("again"), part.str.len_chars()).to_numpy().T
        count, repeated, chars = (np.bincount(text, of, len(self._texts)) for of in (None, repeats, repeats * lengths))
        return repeated / np.maximum(count, 1), chars

    def _top(self, at: Array, counts: Array, characters: Array) -> Array:
        """Return the characters in all copies of each text's most frequent n-gram. The first one wins a tie."""
        most = np.zeros(len(self._texts), counts.dtype)
        np.maximum.at(most, self._owners[at], counts)
        best = np.flatnonzero(counts == most[self._owners[at]])
        firsts = best[np.diff(self._owners[at[best]], prepend=-1) > 0]
        return self._sum_by_text(at[firsts], counts[firsts] * characters[firsts])

    def _repeats(self, floors: Array, at: Array, hashes: Array, n: int) -> Array:
        """Return each text's characters in repeated n-grams, without overlap, or -inf if they cannot pass its floor."""
        chars, edges = self._char_offsets, np.searchsorted(at, self._offsets)
        later = at[~pl.Series(hashes).is_first_distinct().to_numpy()]
        covered = chars[np.minimum(later + n, np.append(later[1:], len(chars)))] - chars[later]
        most = self._sum_by_text(later, covered)  # an upper bound
        repeats = np.where(most > 0, -np.inf, 0)
        for text in np.flatnonzero(most > floors):
            span, seen, free, found = slice(*edges[text : text + 2]), set(), 0, 0
            for start, ngram in zip(at[span].tolist(), hashes[span].tolist(), strict=True):
                if start >= free and ngram in seen:
                    found, free = found + chars[start + n] - chars[start], start + n
                elif start >= free:
                    seen.add(ngram)
            repeats[text] = found
        return repeats
