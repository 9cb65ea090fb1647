"""The list of steps. It is the only registry: the settings, the asset graph and every command follow from it."""

import re
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, cast

from corpus_assets.config import Section, Settings
from corpus_assets.config.mix import require_free_names
from corpus_assets.config.overrides import apply_overrides
from corpus_assets.config.plug_ins import load_class
from corpus_assets.config.record import Override, read_record
from corpus_assets.conversations.chat_format import read_template
from corpus_assets.engine import BY_SOURCE, AnyStep, Corpus, Listing, Partition, Step
from corpus_assets.errors import SettingsError
from corpus_assets.migrations.out import open_out
from corpus_assets.steps.base import DropStep, FilterStep, RewriteStep, TextStep
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.decontaminate.step import Contaminated
from corpus_assets.steps.dedup.step import Duplicates, Signatures
from corpus_assets.steps.deny.step import Denied, DeniedAfterRewriting
from corpus_assets.steps.export.step import Bin, Megatron
from corpus_assets.steps.filter.c4.step import C4Lines
from corpus_assets.steps.filter.domains.step import Blocked
from corpus_assets.steps.filter.scores.step import Scored, ScoredOut
from corpus_assets.steps.filter.step import FilteredOut
from corpus_assets.steps.lines.step import UniqueLines
from corpus_assets.steps.mix.exports import MixBin, MixMegatron
from corpus_assets.steps.mix.step import MixShards
from corpus_assets.steps.pack.step import PackedBlocks
from corpus_assets.steps.read.files.listing import list_raw
from corpus_assets.steps.read.step import RawText
from corpus_assets.steps.redact.step import Redacted
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.steps.tokenize.step import Tokenized, require_end_token
from corpus_assets.steps.words.step import WordStarts, require_wordpiece
from corpus_assets.steps.write.step import BlockShards, TextShards
from corpus_assets.steps.wwm.step import WwmBlocks

STEPS: list[AnyStep] = [
    RawText(),
    CleanCorpus(),
    Denied(),
    Blocked(),
    FilteredOut(),
    Contaminated(),
    C4Lines(),
    Scored(),
    ScoredOut(),
    # The user's own filters and rewriters go here.
    UniqueLines(),
    Redacted(),
    DeniedAfterRewriting(),
    Signatures(),
    Duplicates(),
    SplitCorpus(),
    TextShards(),
    WordStarts(),
    Tokenized(),
    Megatron(),
    Bin(),
    PackedBlocks(),
    WwmBlocks(),
    BlockShards(),
    MixShards(),
    MixMegatron(),
    MixBin(),
]


def steps_with(plug_ins: Sequence[str]) -> list[AnyStep]:
    """Return the steps with the user's own. Filters and rewriters go before `unique_lines`, and any others last."""
    own = [_instance(cast(Hashable, load_class(name, Step))) for name in plug_ins]
    on_text = [step for step in own if isinstance(step, DropStep | TextStep)]
    place = [step.name for step in STEPS].index(UniqueLines.name)
    steps = [*STEPS[:place], *on_text, *STEPS[place:], *(step for step in own if step not in on_text)]
    _check_steps(steps)
    return steps


def check_settings(table: dict[str, Any]) -> Settings:
    """Validate the content of a corpus.toml, with the table of every step."""
    steps = steps_with(Settings.check({"steps": table.get("steps", [])}).steps)
    settings = Settings.with_sections(*(step.section for step in steps if step.section.table)).check(table)
    require_free_names(settings.mix, settings.tokenizers, [step.name for step in steps if step.scope is BY_SOURCE])
    return settings


def check_branch(corpus: Corpus, branch: str) -> None:
    """Raise a `SettingsError` if the steps cannot serve a branch's tokenizer, which has been loaded."""
    settings, traits = corpus.settings_of(Partition(corpus.graph.step(Tokenized), branch=branch)), corpus.traits(branch)
    assert traits
    require_wordpiece(settings, traits)
    require_end_token(settings, traits)
    if settings.branch.chat_template:
        read_template(settings.branch.chat_template)


def open_corpus(settings: Settings, listing: Listing | None = None, overrides: list[Override] | None = None) -> Corpus:
    """Return the corpus of these settings. By default it lists RAW when it has to, and has the overrides of OUT."""
    store = open_out(settings.out)
    applied = apply_overrides(settings, read_record(store)["overrides"] if overrides is None else overrides)
    return Corpus(applied, steps_with(settings.steps), store, lambda: listing or list_raw(applied))


@cache
def _instance(kind: Any) -> AnyStep:
    """Return the one instance of a step, by which its partitions are compared."""
    name = getattr(kind, "name", "")
    if not (re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and hasattr(kind, "description")):
        raise SettingsError(f"The step {kind.__name__} needs a `description`, and a `name` of letters, digits and '_'.")
    return cast(AnyStep, kind())


def _check_steps(steps: list[AnyStep]) -> None:
    """Refuse a list of steps that would give wrong data with no error."""
    names = [step.name for step in steps]
    tables = [*Settings.model_fields, *(step.section.table for step in steps)]
    for position, step in enumerate(steps):
        section, problem = step.section, None
        if names.count(step.name) > 1:
            problem = "has the name of another step"
        elif section is not Section and (not section.table or tables.count(section.table) > 1):
            problem = "needs a `table` of its own in its section"
        elif any(field.is_required() for field in section.model_fields.values()):
            problem = "needs a default for each setting"
        elif isinstance(step, FilterStep | RewriteStep) and position > names.index(Signatures.name):
            problem = "must stand above Signatures(), so that dedup sees the text that is split"
        elif isinstance(step, RewriteStep) and position < names.index(Contaminated.name):
            problem = "must stand below Contaminated(), since evaluation files are cleaned but not rewritten"
        if problem:
            raise SettingsError(f"The step {step.name} {problem}.")
