"""Comparing sampled ids with those of transformers itself, given the tokenizer as it was before it was frozen.

transformers takes seconds to import and hundreds of MB, so this runs in one extra process, and not in the workers.
"""

import gc
import json
import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypedDict

from corpus_assets.config import Branch
from corpus_assets.conversations.reference import ConversationSample, problem_with
from corpus_assets.engine import CheckResult, StoredFile, TokenizerTraits
from corpus_assets.engine.tokenizers import Tokenizers
from corpus_assets.storage import Store, TaskOutput, chunk_path

_ENGINE_ADVICE = 'Set `engine = "transformers"` for this tokenizer.'


class Sample(TypedDict):
    name: str
    text: str
    ids: list[int]
    # "text": the ids are all of the text's. "document": so too, with the end token. "start": they begin alike.
    # "inside": the text is a part of a document, and its ids stand somewhere among these.
    kind: Literal["text", "document", "start", "inside"]


def write_samples(output: TaskOutput, samples: Iterable[Sample | ConversationSample]) -> StoredFile:
    with output.file(name := f"{output.key}.samples") as file:
        file.write(json.dumps([*samples]).encode())
    return {"file": name}


def import_transformers() -> None:
    if "transformers" not in sys.modules:
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]  # it would import that too, for nothing
        import_module("transformers").PreTrainedTokenizerFast  # noqa: B018
        gc.freeze()  # as in `import_tasks`


def import_auto_tokenizer() -> None:
    """Import `AutoTokenizer`, a third of a second sooner.

    transformers scans its folder of models twice, since its cache takes the folder and its __init__.py for two places.
    """
    import_transformers()
    scans: Any = sys.modules["transformers.utils.import_utils"]
    if scan := getattr(scans, "create_import_structure_from_path", None):
        models = Path(scans.__file__).parents[1] / "models"
        again = str(models / "__init__.py")
        scans.create_import_structure_from_path = lambda path: scan(models if path == again else path)
    import_module("transformers").AutoTokenizer  # noqa: B018


def load_reference(store: Store, branch: Branch) -> None:
    """Get ready for `compare_samples`, while the workers are still cleaning."""
    _load(store, Tokenizers(store).original(branch))


def compare_samples(
    output: TaskOutput, files: list[str], original: str, branch: Branch, traits: TokenizerTraits
) -> CheckResult:
    tokenizer, unfrozen = _load(output.store, original)
    compared = 0
    for name in files:
        with output.store.open(chunk_path(name)) as file:
            samples: list[Any] = json.load(file)
        for sample in samples:
            if "segments" in sample:
                if problem := problem_with(sample, tokenizer):
                    return {"problem": f"{sample['name']} {problem}. {_ENGINE_ADVICE}"}
                compared += 1
            elif branch.parse_special_tokens or not any(token in sample["text"] for token in unfrozen):
                ids = tokenizer(sample["text"], split_special_tokens=not branch.parse_special_tokens)["input_ids"]
                if not _agrees(sample, ids, traits):
                    return {"problem": f"{sample['name']} has other ids. {_ENGINE_ADVICE}"}
                compared += 1
    return {"compared": compared}


def _agrees(sample: Sample, expected: list[int], traits: TokenizerTraits) -> bool:
    ids, unclosed = sample["ids"], expected[: len(expected) - len(traits.suffix)]
    if sample["kind"] == "start":
        return ids[: len(unclosed)] == unclosed[: len(ids)]
    if sample["kind"] == "inside":
        return "".join(map(chr, unclosed[len(traits.prefix) :])) in "".join(map(chr, ids))
    return ids == (expected if sample["kind"] == "text" else [*unclosed, *traits.closing])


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
