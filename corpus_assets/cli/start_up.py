"""The first seconds of a build. Transformers, Dagster and the workers' libraries are slow to load, so they overlap."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from corpus_assets.config import Branch
from corpus_assets.engine import Corpus
from corpus_assets.engine.workers import end_extra_process, extra_process
from corpus_assets.inspection.report import templates
from corpus_assets.lazy import lazy
from corpus_assets.steps import import_tasks
from corpus_assets.steps.tokenize.loading import default_loader, freeze_tokenizer
from corpus_assets.steps.tokenize.reference import import_auto_tokenizer

if TYPE_CHECKING:
    from corpus_assets.steps.tokenize import stored
    from corpus_assets.steps.tokenize.engines import giga
    from corpus_resources.pool import Pool
else:
    giga = lazy("corpus_assets.steps.tokenize.engines.giga")
    stored = lazy("corpus_assets.steps.tokenize.stored")

_LARGE_VOCABULARY = 100_000
_NEEDED_LATER = ["cli.progress", "orchestration.update", "steps.write.stored", "inspection.dropped"]


def freeze_tokenizers(corpus: Corpus, branches: list[Branch]) -> None:
    """Load tokenizers in the extra process while this one gets ready.

    That process stays for the checks, unless it has grown so large that a new one is worth its start.
    """
    loaders = [*map(default_loader, branches)]
    try:
        if not any(branch.options.get("trust_remote_code") for branch in branches):  # such code may need torch
            extra_process().submit(import_auto_tokenizer)
        frozen = extra_process().map(partial(freeze_tokenizer, corpus.tokenizers), branches, loaders)
        _get_ready(corpus)
        list(frozen)
    except BaseException:
        end_extra_process()
        raise
    traits = [*filter(None, map(corpus.tokenizers.traits, branches))]
    if corpus.useful_workers == 1:  # there is so little to clean that the tokenizer is needed at once
        warm_up_workers(corpus, partial(stored.preload_engine, corpus.store, traits[0]))
    elif sum(tokenizer.vocabulary_size for tokenizer in traits) > _LARGE_VOCABULARY:
        end_extra_process()


def warm_up_workers(corpus: Corpus, function: Callable[[], None] = import_tasks) -> None:
    if pool := _local_pool(corpus):
        pool.warm_up(function)


def end_workers(corpus: Corpus) -> None:
    if pool := _local_pool(corpus):
        pool.stop()


def _local_pool(corpus: Corpus) -> "Pool | None":
    from corpus_resources.pool import Pool

    compute = corpus.settings.compute
    return None if compute.scheduler else Pool(compute.workers, corpus.useful_workers)


def _get_ready(corpus: Corpus) -> None:
    from corpus_assets.orchestration.instance import open_instance

    with open_instance(corpus):
        warm_up_workers(corpus)
    if corpus.useful_workers == 1:
        warm_up_workers(corpus, giga.prepare)
    for module in _NEEDED_LATER:
        import_module(f"corpus_assets.{module}")
    templates()
