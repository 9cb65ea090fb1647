"""The engine for BPE: gigatoken, which is quickest on one long text."""

import json
import secrets

import numpy as np
import psutil
import tokenizers

from corpus_assets.stages.engines.base import Engine, Transformers
from corpus_assets.stages.engines.known import KnownCharacters
from corpus_assets.stages.profile import Profile
from corpus_assets.stages.ragged import TILE_BYTES, Array, Ragged, joined_text, offsets_of, stack

_MOST_GROWTH, _TOKENS_BETWEEN_LOOKS = 300 << 20, 24 << 20
_WORTH_JOINING = 64  # texts


class Gigatoken(Engine):
    def __init__(self, plain: Transformers, profile: Profile) -> None:
        if not isinstance(plain.tokenizer.model, tokenizers.models.BPE):
            raise ValueError("this tokenizer is no BPE")
        head, model = plain.tokenizer.to_str().split(',"model":', 1)  # the model comes last, and is long
        spec = json.loads(head + "}")
        # Many texts go through one call, with a token between them that none of them can hold.
        self._divider, self._divider_id = f"\x01{secrets.token_urlsafe(9)}", profile.vocabulary_size
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
        spec["added_tokens"].append({"id": self._divider_id, "content": self._divider, **flags})
        self._definition, self._tokens_left = f'{json.dumps(spec)[:-1]},"model":{model}', _TOKENS_BETWEEN_LOOKS
        self._id_type, self._plain = profile.id_type, plain
        self._known = KnownCharacters(normalizes=spec["normalizer"] is not None)
        self._load()
        self._token_bytes: Array | None = None
        if spec["normalizer"] is None:  # then the tokens spell the text
            vocabulary, self._token_bytes = self._tokenizer.vocab, np.zeros(self._tokenizer.vocab_size, np.int32)
            self._token_bytes[[*vocabulary]] = [*map(len, vocabulary.values())]
        self._memory_limit = _memory() + _MOST_GROWTH
        # Llama's kind puts a space before a text, but not after an added token.
        self._divides = np.array_equal(self._run(f"{self._divider}a".encode())[1:], self._run(b"a"))

    def encode(self, texts: Ragged) -> Ragged:
        if len(texts) and (len(texts) < _WORTH_JOINING or not self._divides):
            rows = [*map(self.encode_one, texts.to_bytes().to_pylist())]
            return Ragged(offsets_of(np.fromiter(map(len, rows), np.int64)), np.concatenate(rows))
        if (is_doubtful := self._known.doubtful_rows(texts)).any():
            ours, others = np.flatnonzero(~is_doubtful), np.flatnonzero(is_doubtful)
            ids = stack([self.encode(texts.take(ours)), self._plain.encode(texts.take(others))])
            return ids.take(np.argsort(np.concatenate([ours, others]), kind="stable"))
        return self._encode_known(texts)

    def _encode_known(self, texts: Ragged) -> Ragged:
        is_filled = texts.lengths > 0
        ids = self._run(joined_text(texts, self._divider, is_filled).values.tobytes())
        is_divider, filled_before = ids == self._divider_id, offsets_of(is_filled)
        return Ragged(np.append(np.flatnonzero(is_divider), len(ids))[filled_before] - filled_before, ids[~is_divider])

    def encode_one(self, text: bytes) -> Array:
        return self._plain.encode_one(text) if self._known.is_doubtful(text) else self._run(text)

    def _run(self, text: bytes) -> Array:
        ids = self._tokenizer.encode(text)
        self._spend(len(ids))
        return ids.view(np.int32)

    def encode_spans(self, spans: Ragged) -> Ragged:
        return stack([self._encode_tile(tile).astype(self._id_type) for tile in spans.batches(TILE_BYTES)])

    def _encode_tile(self, spans: Ragged) -> Ragged:
        """One text is quicker than its spans, and the lengths of its tokens tell where they meet."""
        whole = Ragged(spans.offsets[[0, -1]], spans.values)
        if self._token_bytes is not None and not self._known.doubtful_rows(whole)[0]:
            ids = self._run(spans.values.tobytes())
            edges = np.zeros(len(ids) + 1, np.int32)
            self._token_bytes.take(ids).cumsum(dtype=np.int32, out=edges[1:])
            offsets = edges.searchsorted(spans.offsets.astype(np.int32))
            if offsets[-1] == len(ids) and np.array_equal(edges[offsets], spans.offsets):
                return Ragged(offsets, ids)
            self._token_bytes = None  # it adds or drops some of the text
        return self.encode(spans)

    def _spend(self, tokens: int) -> None:
        self._tokens_left -= tokens
        if self._tokens_left < 0:
            # gigatoken remembers every word that it has seen. That makes it quick, until it has to be replaced.
            self._tokens_left = _TOKENS_BETWEEN_LOOKS
            if _memory() > self._memory_limit:
                del self._tokenizer
                self._load()

    def _load(self) -> None:
        import gigatoken

        self._tokenizer = gigatoken.Tokenizer.from_json(self._definition).backend


def _memory() -> int:
    """Of this process, without the files that it has mapped."""
    used = psutil.Process().memory_info()
    return int(used.rss - getattr(used, "shared", 0))
