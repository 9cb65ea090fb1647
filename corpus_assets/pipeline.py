"""The list of steps. It is the only registry: the settings, the asset graph and every command follow from it."""

from typing import Any

from corpus_assets.config import Section, Settings
from corpus_assets.config.mix import require_free_names
from corpus_assets.config.overrides import Override, apply_overrides, load_overrides
from corpus_assets.engine import AnyStep, Corpus, Listing, Scope
from corpus_assets.errors import SettingsError
from corpus_assets.steps.base import FilterStep, RewriteStep
from corpus_assets.steps.clean.step import CleanCorpus
from corpus_assets.steps.decontaminate.step import Contaminated
from corpus_assets.steps.dedup.step import Duplicates, Signatures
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
from corpus_assets.steps.tokenize.step import Tokenized
from corpus_assets.steps.write.step import BlockShards, TextShards
from corpus_assets.steps.wwm.word_starts import WordStarts
from corpus_assets.steps.wwm.wwm_blocks import WwmBlocks
from corpus_assets.storage import open_store

STEPS: list[AnyStep] = [
    RawText(),
    CleanCorpus(),
    Blocked(),
    FilteredOut(),
    Contaminated(),
    C4Lines(),
    Scored(),
    ScoredOut(),
    # New steps that drop or rewrite documents go here.
    UniqueLines(),
    Redacted(),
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


def check_settings(table: dict[str, Any]) -> Settings:
    """Validate the content of a corpus.toml, with the table of every step."""
    _check_steps()
    settings = Settings.with_sections(*(step.section for step in STEPS if step.section.table)).check(table)
    require_free_names(settings.mix, settings.tokenizers, [step.name for step in STEPS if step.scope == Scope.SOURCE])
    return settings


def open_corpus(settings: Settings, listing: Listing | None = None, overrides: list[Override] | None = None) -> Corpus:
    """Return the corpus of these settings. By default it lists RAW when it has to, and has the overrides of OUT."""
    applied = apply_overrides(settings, load_overrides(open_store(settings.out)) if overrides is None else overrides)
    return Corpus(applied, STEPS, lambda: listing or list_raw(applied))


def _check_steps() -> None:
    """Refuse a list of steps that would give wrong data with no error."""
    names, tables = [step.name for step in STEPS], [*Settings.model_fields, *(step.section.table for step in STEPS)]
    after_contaminated, signatures = names.index(Contaminated.name) + 1, names.index(Signatures.name)
    for at, step in enumerate(STEPS):
        section, problem = step.section, None
        if names.count(step.name) > 1:
            problem = "has the name of another step"
        elif section is not Section and (not section.table or tables.count(section.table) > 1):
            problem = "needs a `table` of its own in its section"
        elif any(field.is_required() for field in section.model_fields.values()):
            problem = "needs a default for each setting"
        elif isinstance(step, FilterStep | RewriteStep) and at > signatures:
            problem = "must stand above Signatures(), so that dedup sees the text that is split"
        elif isinstance(step, RewriteStep) and at < after_contaminated:
            problem = "must stand below Contaminated(), since evaluation files are cleaned but not rewritten"
        if problem:
            raise SettingsError(f"The step {step.name} in corpus_assets/pipeline.py {problem}.")
