"""Getting a branch ready: its tokenizer is frozen, and is seen to suit the branch's settings."""

from collections.abc import Callable
from typing import Any

from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.settings import Branch
from corpus_assets.stages.profile import Profile
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.segmenter import segmenter_recipe
from corpus_assets.store.tokenizers import Tokenizers


def check_branch(corpus: Corpus, branch: Branch) -> None:
    profile = corpus.tokenizers.profile(branch)
    assert profile, "the tokenizer is frozen first"
    if branch.wwm != "none" and not (profile.is_wordpiece and profile.seams == "han"):
        raise SettingsError(
            f"Whole-word masking makes no sense for {branch.name}: it needs a WordPiece tokenizer that gives each "
            "Chinese character one token, such as google-bert/bert-base-chinese, and no added token that holds one. "
            "Choose such a tokenizer, or drop `wwm`."
        )
    if branch.wwm != "none":
        segmenter_recipe(corpus.settings.segmenter)  # fails if its library or a file of it is missing
    if branch.for_model(profile.is_encoder).takes_documents and profile.end is None:
        raise SettingsError(
            f"{branch.name} has no end token to close documents with. "
            'Name one with `end_token = "…"`, or use compact packing and no exports.'
        )


def freeze_tokenizer(tokenizers: Tokenizers, branch: Branch, load: Callable[[], Any]) -> Profile:
    from corpus_assets.stages.freeze import freeze, lower_case_if_needed

    lower_cased, original = False, ""

    def prepared() -> Any:
        """Only `freeze` holds on to the tokenizer, so that it can let it go."""
        nonlocal lower_cased, original
        tokenizer = load()
        if hasattr(tokenizer, "backend_tokenizer"):
            lower_cased, original = lower_case_if_needed(tokenizer, branch), tokenizer.backend_tokenizer.to_str()
        return tokenizer

    try:
        definition, profile = freeze(prepared(), branch)
    except CorpusError:
        raise
    except Exception as error:  # transformers raises all kinds for a name, a folder or an option that it cannot use
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        raise SettingsError(
            f"Cannot load the tokenizer {branch.name!r}: {cause}\n"
            "Give a Hub id such as openai-community/gpt2, or a folder that `save_pretrained` wrote."
            + " Check its `options` too."
            * bool(branch.options)
        ) from None
    profile = profile.model_copy(update={"lower_cased": lower_cased})
    tokenizers.put(branch, definition, profile, original)
    return profile
