"""Loading a branch's tokenizer into the store, once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from corpus_assets.config import Branch
from corpus_assets.engine.tokenizers import TOKENIZER_CONFIG, Tokenizers
from corpus_assets.errors import CorpusError, SettingsError, TokenizerError
from corpus_assets.lazy import lazy
from corpus_resources.pretrained import load_pretrained

if TYPE_CHECKING:
    from corpus_assets.steps.tokenize.engines import giga
    from corpus_assets.steps.tokenize.freezing import freeze as freezing
else:
    giga = lazy("corpus_assets.steps.tokenize.engines.giga")
    freezing = lazy("corpus_assets.steps.tokenize.freezing.freeze")

# A model's own class builds its pipeline anew, and not alike in every release. This one takes tokenizer.json as it is.
AS_IT_IS = "PreTrainedTokenizerFast"
_OF_ITS_ORIGIN = ("auto_map", "tokenizer_file", "name_or_path", "is_local", "local_files_only", "subfolder")


def default_loader(branch: Branch) -> Callable[[], Any]:
    if branch.loader:
        raise SettingsError(
            f"The tokenizer {branch.name!r} has to be loaded by the resource {branch.loader.partition('-')[0]}. "
            "Launch `update` in the Dagster that has it, or edit the tokenizer in corpus.toml to use another."
        )
    return partial(load_pretrained, branch.name, branch.revision, branch.options)


def freeze_tokenizer(tokenizers: Tokenizers, branch: Branch, load: Callable[[], Any]) -> None:
    """Load a transformers tokenizer, and store it frozen, with its traits and its original form."""
    lower_cased, original, saved = False, "", dict[str, str]()

    def prepared() -> Any:
        """Return the tokenizer with no reference left here, so that `freeze` can free its memory."""
        nonlocal lower_cased, original, saved
        with ThreadPoolExecutor(1) as meanwhile:  # loading waits for the Hub
            meanwhile.submit(giga.prepare)
            tokenizer = load()
        if hasattr(tokenizer, "backend_tokenizer"):
            lower_cased = freezing.lower_case_if_needed(tokenizer, branch)
            original, saved = tokenizer.backend_tokenizer.to_str(), configuration_of(tokenizer)
        return tokenizer

    with explained(branch):
        definition, traits = freezing.freeze(prepared(), branch)
    tokenizers.put(branch, definition, traits.model_copy(update={"lower_cased": lower_cased}), original, saved)


@contextmanager
def explained(branch: Branch) -> Iterator[None]:
    """Turn a failure to load a tokenizer into a message."""
    try:
        yield
    except CorpusError:
        raise
    except Exception as error:  # transformers raises all kinds for a name, a folder or an option that it cannot use
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        options = " Check its `options` too." if branch.options else ""
        raise TokenizerError(
            f"Cannot load the tokenizer {branch.name!r}: {cause}\n"
            f"Give a Hub id such as openai-community/gpt2, or a folder that `save_pretrained` wrote.{options}"
        ) from None


def configuration_of(tokenizer: Any) -> dict[str, str]:
    """Return the files that tell transformers a tokenizer's special tokens and chat templates, by name."""
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        files = [Path(folder, TOKENIZER_CONFIG), *Path(folder).rglob("*.jinja")]
        return {file.relative_to(folder).as_posix(): file.read_text("utf-8") for file in files}


def without_origin(config: dict[str, Any]) -> dict[str, Any]:
    """Return a tokenizer's configuration without the keys that tell where it was loaded from."""
    return {key: value for key, value in config.items() if key not in _OF_ITS_ORIGIN}
