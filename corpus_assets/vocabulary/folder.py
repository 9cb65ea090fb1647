"""The tokenizer that a new one is to be like, and the folder of the new one, which `AutoTokenizer` loads."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from corpus_assets.config import Branch
from corpus_assets.engine.tokenizers import TOKENIZER_CONFIG
from corpus_assets.engine.workers import end_extra_process, extra_process
from corpus_assets.errors import SettingsError
from corpus_assets.steps.tokenize.loading import AS_IT_IS, configuration_of, default_loader, explained, without_origin
from corpus_assets.steps.tokenize.reference import import_transformers
from corpus_assets.vocabulary.training import Spec, require_trainable


@dataclass(frozen=True)
class Like:
    spec: Spec
    files: dict[str, str]  # that go beside a tokenizer.json, by name. They hold no ids.

    @property
    def chat_templates(self) -> str:
        return "\n".join(text for name, text in self.files.items() if name != TOKENIZER_CONFIG)


def load_like(name: str) -> Like:
    """Load it in a process of its own, where transformers is kept from importing torch."""
    try:
        return extra_process().submit(_load, name).result()
    finally:
        end_extra_process()


def _load(name: str) -> Like:
    import_transformers()
    with explained(branch := Branch(name=name)):
        tokenizer = default_loader(branch)()
        files = configuration_of(tokenizer)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise SettingsError(f"{name} is not a fast tokenizer. Choose one that has a tokenizer.json.")
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    require_trainable(name, spec)
    config = without_origin(json.loads(files[TOKENIZER_CONFIG]))
    config = {key: value for key, value in config.items() if key not in ("added_tokens_decoder", "vocab_size")}
    config |= {
        "tokenizer_class": AS_IT_IS,
        "model_input_names": tokenizer.model_input_names,  # these two were in the code of its class
        "padding_side": tokenizer.padding_side,
        "clean_up_tokenization_spaces": tokenizer.clean_up_tokenization_spaces and spec["model"]["type"] != "BPE",
    }
    return Like(spec, files | {TOKENIZER_CONFIG: json.dumps(config, indent=1, ensure_ascii=False, sort_keys=True)})


def require_unused(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise SettingsError(
            f"{folder} is in use. A tokenizer is never replaced, since a model may need its ids. Name a new folder."
        )


def require_writable(folder: Path) -> None:
    """Refuse now a place that would fail only after the training."""
    if folder.resolve() == Path.cwd():
        raise SettingsError("The tokenizer would take the place of the current folder. Name a folder inside it.")
    above = next(parent for parent in folder.resolve().parents if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise SettingsError(f"Cannot make {folder}, since {above} is no folder that you may write to.")


def write_folder(folder: Path, files: dict[str, str]) -> None:
    """Write a folder so that it appears whole or not at all."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder.parent) as beside:
        for name, text in files.items():
            path = Path(beside, folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        require_unused(folder)
        Path(beside, folder.name).rename(folder)
