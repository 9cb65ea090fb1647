"""Comparing sampled ids with those of transformers itself, given the tokenizer as it was before it was frozen.

transformers takes seconds to import and hundreds of MB, so one process has it for all workers.
"""

import atexit
import json
import os
import sys
import threading
from concurrent.futures import Executor
from functools import lru_cache
from importlib import import_module
from typing import Any, Literal, TypedDict

from corpus_assets.settings import Branch
from corpus_assets.stages.profile import Profile
from corpus_assets.steps.job import Output
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.tokenizers import Tokenizers

_ENGINE_ADVICE = 'Set `engine = "transformers"` for this tokenizer.'
_running: list[Any] = []
_starting = threading.Lock()


class Sample(TypedDict):
    name: str
    text: str
    ids: list[int]
    # "text": the ids are all of the text's. "document": so too, with the end token. "start": they begin alike.
    # "inside": the text is a part of a document, and its ids stand somewhere among these.
    kind: Literal["text", "document", "start", "inside"]


def reference_process() -> Executor:
    from corpus_resources.pool import new_workers

    with _starting:
        if not _running:
            _running.append(new_workers(1))
        process: Executor = _running[0]
        return process


@atexit.register
def end_reference_process() -> None:
    while _running:
        _running.pop().shutdown(kill_workers=True)


def import_transformers() -> None:
    if "transformers" not in sys.modules:
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]  # it would import that too, for nothing
    import_module("transformers").PreTrainedTokenizerFast  # noqa: B018


def compare(output: Output, files: list[str], original: str, branch: Branch, profile: Profile) -> Facts:
    """Compare the samples in these files."""
    tokenizer, unfrozen = _load(output.store, original)
    compared = 0
    for name in files:
        with output.store.open(chunk(name)) as file:
            samples: list[Sample] = json.load(file)
        for sample in samples:
            if branch.parse_special_tokens or not any(token in sample["text"] for token in unfrozen):
                ids = tokenizer(sample["text"], split_special_tokens=not branch.parse_special_tokens)["input_ids"]
                if not _agrees(sample, ids, profile):
                    return {"problem": f"{sample['name']} has other ids. {_ENGINE_ADVICE}"}
                compared += 1
    return {"compared": compared}


def _agrees(sample: Sample, expected: list[int], profile: Profile) -> bool:
    ids, unclosed = sample["ids"], expected[: len(expected) - len(profile.suffix)]
    if sample["kind"] == "start":
        return ids[: len(unclosed)] == unclosed[: len(ids)]
    if sample["kind"] == "inside":
        return "".join(map(chr, unclosed[len(profile.prefix) :])) in "".join(map(chr, ids))
    return ids == (expected if sample["kind"] == "text" else [*unclosed, *profile.closing])


@lru_cache(1)
def _load(store: Store, original: str) -> tuple[Any, list[str]]:
    """Return the tokenizer, and the special tokens that it finds in plain text though a build must not."""
    import tokenizers

    definition = Tokenizers(store).text(original)
    spec = json.loads(definition)
    is_unigram = (model := spec["model"])["type"] == "Unigram"
    backend = tokenizers.Tokenizer.from_str(definition)
    if is_unigram:  # Rust reads some scores wrong in the last bit, so it gets them from Python, and only once
        backend.model = tokenizers.models.Unigram()
    import_transformers()
    tokenizer = import_module("transformers").PreTrainedTokenizerFast(tokenizer_object=backend)
    if is_unigram:
        pieces = [*map(tuple, model["vocab"])]
        tokenizer.backend_tokenizer.model = tokenizers.models.Unigram(pieces, model["unk_id"], model["byte_fallback"])
    return tokenizer, [token["content"] for token in spec["added_tokens"] if token["special"] and is_unigram]
