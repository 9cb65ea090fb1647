"""A snapshot's tokenizer, as a folder that `AutoTokenizer` loads."""

import json
from typing import Any

from corpus_assets.conversations.chat_format import OWN_TEMPLATE, chat_format_if_any, read_template
from corpus_assets.engine import Corpus, TokenizerTraits
from corpus_assets.engine.tokenizers import TOKENIZER_CONFIG
from corpus_assets.steps.clean.census import conversation_sources
from corpus_assets.steps.tokenize.loading import AS_IT_IS, without_origin

TRAINED_TEMPLATE = "training_template.jinja"  # with the date that the rows have, if a template writes one


def tokenizer_files(corpus: Corpus, name: str) -> dict[str, str]:
    """Return the files of a branch's tokenizer, by name."""
    branch, traits = corpus.settings.tokenizers[name], corpus.traits(name)
    assert traits, "the dataset was made with it"
    definition = corpus.tokenizers.text(corpus.tokenizers.original(branch))
    files, spec = corpus.tokenizers.configuration(branch), json.loads(definition)
    config = without_origin(json.loads(files[TOKENIZER_CONFIG]) if files else _told_by_traits(spec, traits))
    if spec["model"]["type"] != "Unigram" or not files:  # it would read some scores of a Unigram wrong in the last bit
        config["tokenizer_class"] = AS_IT_IS
    if traits.lower_cased:
        config["do_lower_case"] = True
    if chat := chat_format_if_any(corpus, name) if conversation_sources(corpus) else None:
        files[TRAINED_TEMPLATE] = chat.template
    if branch.chat_template:
        files = {name: text for name, text in files.items() if "/" not in name}  # its other templates
        files[OWN_TEMPLATE] = read_template(branch.chat_template)
    return files | {"tokenizer.json": definition, TOKENIZER_CONFIG: json.dumps(config, indent=1, ensure_ascii=False)}


def _told_by_traits(spec: dict[str, Any], traits: TokenizerTraits) -> dict[str, Any]:
    """Return as much of a configuration as gives the same rows."""
    tokens = {token["id"]: token["content"] for token in spec["added_tokens"]}
    config = {
        "sep_token" if traits.end == () else "eos_token": traits.end_token,
        "unk_token": tokens.get(traits.unknown_id),
        "extra_special_tokens": [tokens[id_] for id_ in traits.special_ids if id_ in tokens],
        "model_max_length": traits.max_length,
    }
    return {key: value for key, value in config.items() if value}
