"""How a branch writes conversations: its template, the tokens that a template may name, and what is learned."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from weakref import WeakKeyDictionary

from corpus_assets.config import Branch
from corpus_assets.engine import Corpus
from corpus_assets.engine.tokenizers import TOKENIZER_CONFIG, Tokenizers
from corpus_assets.errors import SettingsError
from corpus_assets.storage import digest

OWN_TEMPLATE, _TOOL_TEMPLATE = "chat_template.jinja", "additional_chat_templates/tool_use.jinja"
_TOKEN = re.compile(r"<[|｜][^<>\s]+[|｜]>")
_TURN_OPENERS = ("<|im_start|>", "<|start_header_id|>", "<start_of_turn>", "<|start|>", "<|assistant|>", "[/INST]")
_TODAY = re.compile(r"""strftime_now\(\s*(["'])([^"'\\]*)\1\s*\)""")


@dataclass(frozen=True)
class ChatFormat:
    name: str  # of the template, for messages
    template: str
    named_tokens: tuple[tuple[str, str], ...]  # such as `bos_token`
    tokenizer: str  # the hash of its tokenizer.json, as transformers gave it
    train_on: str

    @property
    def identity(self) -> str:
        return digest(self.template, self.named_tokens, self.tokenizer, self.train_on)


_formats = WeakKeyDictionary[Corpus, dict[str, ChatFormat]]()  # so that a build reads a template's file only once


def chat_format(corpus: Corpus, branch: str) -> ChatFormat:
    """Return the format of a branch whose tokenizer has been loaded, or raise a `SettingsError`."""
    known = _formats.setdefault(corpus, {})
    if branch not in known:
        known[branch] = _read_format(corpus.tokenizers, corpus.settings.tokenizers[branch])
    return known[branch]


def chat_format_if_any(corpus: Corpus, branch: str) -> ChatFormat | None:
    with suppress(SettingsError):
        return chat_format(corpus, branch) if corpus.traits(branch) else None
    return None


def turn_tokens(corpus: Corpus, branch: str) -> list[str]:
    """Return the tokens that show a text to be a written conversation: the usual ones, and those of this template."""
    chat = chat_format_if_any(corpus, branch)
    its_own = {*_TOKEN.findall(chat.template)} - {"<|endoftext|>"} if chat else set()
    return sorted(its_own.union(_TURN_OPENERS))


def _read_format(tokenizers: Tokenizers, branch: Branch) -> ChatFormat:
    files, day = tokenizers.configuration(branch), tokenizers.loaded_on(branch)
    template = _chosen_template(files, branch)
    if not files or (not day and _TODAY.search(template)):
        raise SettingsError(
            f"OUT keeps {branch.name} without all that its chat template needs. To load it again, "
            'change `revision` in its table in corpus.toml, for example to "main".'
        )
    if not template:
        raise SettingsError(
            f"There are conversations, and {branch.name} has no chat template. Choose an instruct model, as with "
            '`--tokenizer HuggingFaceTB/SmolLM2-135M-Instruct`, or set `chat_template = "my.jinja"` in its table '
            "under [tokenizers]."
        )
    config = json.loads(files[TOKENIZER_CONFIG]).items()
    return ChatFormat(
        name=Path(branch.chat_template).name if branch.chat_template else f"of {branch.name}",
        template=_dated(template, day) if day else template,
        named_tokens=tuple((key, token) for key, token in config if key.endswith("_token") and isinstance(token, str)),
        tokenizer=tokenizers.original(branch),
        train_on=branch.train_on,
    )


def _chosen_template(files: dict[str, str], branch: Branch) -> str:
    """Return the template that the settings name, or else the one among a tokenizer's files, or else ""."""
    if branch.chat_template:
        return read_template(branch.chat_template)
    default, for_tools = (files.get(name, "") for name in (OWN_TEMPLATE, _TOOL_TEMPLATE))
    if not for_tools:
        return default
    default, for_tools = (template.removesuffix("\n") for template in (default, for_tools))  # as Jinja does
    return f"{{% if tools %}}\n{for_tools}{{%+ else %}}\n{default}{{%+ endif %}}"


def read_template(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        problem = getattr(error, "strerror", "it is not in UTF-8")
        raise SettingsError(f"`chat_template` should name a file of Jinja. Cannot read {path}: {problem}.") from None


def _dated(template: str, day: date) -> str:
    """Write a day in the place of today, or each build would give other tokens."""
    return _TODAY.sub(lambda call: json.dumps(day.strftime(call[2]), ensure_ascii=False), template)
