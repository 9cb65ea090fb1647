"""`corpus-assets build`."""

import signal
from functools import partial
from importlib import import_module
from typing import Any

from corpus_assets.cli.summary import console, errors, print_summary, print_work
from corpus_assets.errors import SettingsError
from corpus_assets.request import Request
from corpus_assets.settings import Branch
from corpus_assets.steps.branches import check_branch, freeze_tokenizer
from corpus_assets.steps.same_corpus import require_same_corpus
from corpus_assets.store.attempts import PartitionsError
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.datasets import begin_record
from corpus_assets.store.losses import describe_losses, planned_losses
from corpus_assets.store.memory import recall, recall_under, remember
from corpus_assets.store.new_defaults import changed_defaults
from corpus_assets.store.status import built_sources, status
from corpus_assets.store.tidy import remove, require_records, tidy
from corpus_assets.store.work import Work, find_work, with_followers
from corpus_resources.pretrained import load_pretrained

_SMALL_CORPUS_WORKERS = 100  # about its MB


def build(request: Request, sources: list[str], dry_run: bool, prune: bool, may_replace: bool) -> None:
    if not (request.raw or request.config):
        request = recall_under(request)
    asked = Corpus(request.settings())
    _check_sources(asked, sources)
    for note in changed_defaults(asked):
        errors.print(f"New default: {note}", soft_wrap=True)
    if dry_run:
        begin_record(asked, save=False)
        if not may_replace:
            require_same_corpus(asked)
        _, work, _ = _plan(request, asked, sources, prune)
        unsized = [name for name in asked.settings.tokenizers if not asked.sizes.coverage(name)]
        print_work(work, unsized, describe_losses(planned_losses(asked, work), "would be"))
        return
    for stop in (signal.SIGINT, signal.SIGTERM):  # Dagster heeds SIGINT even where a shell has it ignored
        signal.signal(stop, signal.default_int_handler)
    if asked.store.is_busy():
        errors.print(f"Waiting for another build of {asked.store.out}.", soft_wrap=True)
        asked = Corpus(asked.settings)  # its files are listed once the wait is over
    with asked.store.lock():
        begin_record(asked)
        if not may_replace:
            require_same_corpus(asked)
        _prepare_branches(asked)
        lasting, work, keep = _plan(request, asked, sources, prune)
        corpus, losses = Corpus(lasting.settings(), asked.listing), planned_losses(asked, work)
        if keep is not None:
            corpus.sizes.keep_only(keep)
        remember(lasting)
        named = [f"{name}-{size}" for name in asked.settings.tokenizers for size in asked.sizes.named(name)]

        def summarize(**changes: Any) -> None:
            lost = describe_losses([loss for loss in losses if loss.has_happened(corpus)], "is")
            print_summary(status(corpus, thorough=False) | changes, named, lost)

        try:
            _update(lasting, corpus, work)
        except PartitionsError:
            if corpus.has_records():
                summarize(failed={})  # the error says why
            raise
        summarize()


def _check_sources(corpus: Corpus, sources: list[str]) -> None:
    there = corpus.listing.sources
    if unknown := sorted({*sources} - there.keys()):
        raise SettingsError(f"There is no source {unknown[0]!r}. The sources are: {', '.join(there)}.")
    if sources and (away := sorted(built_sources(corpus).intersection(corpus.settings.split.valid) - there.keys())):
        raise SettingsError(f"The valid source {away[0]!r} is not in RAW, so its texts could not be kept out of train.")


def _plan(
    request: Request, asked: Corpus, sources: list[str], prune: bool
) -> tuple[Request, Work, dict[str, list[int]] | None]:
    """The request to remember, the work, and with `prune` the sizes to keep."""
    if sources and request.block_sizes:  # these sizes are for these sources only, so the earlier ones stand
        earlier = recall(asked.store.out)
        request = request.model_copy(update={"block_sizes": earlier.block_sizes if earlier else []})
    lasting = Corpus(request.settings(), asked.listing)
    named = {name: [*asked.sizes.named(name), *lasting.sizes.named(name)] for name in asked.settings.tokenizers}
    work = find_work(asked, named if prune else None)
    # A source cannot be kept apart from those that [split] names, unless they have been read.
    chosen = {*sources, *asked.settings.split.valid, *asked.settings.split.train} & asked.listing.sources.keys()
    return request, work.only(chosen) if sources else with_followers(asked, work), named if prune else None


def _prepare_branches(corpus: Corpus) -> None:
    """Before any work, so that a wrong name costs no time and changes nothing."""
    branches = corpus.settings.tokenizers.values()
    if new := [branch for branch in branches if not corpus.tokenizers.is_whole(branch)]:
        with console.status("Loading the tokenizer"):
            _freeze_tokenizers(corpus, new)
    for name, branch in corpus.settings.tokenizers.items():
        check_branch(corpus, branch)
        for size in corpus.sizes.named(name):
            corpus.sizes.check(name, size)


def _freeze_tokenizers(corpus: Corpus, branches: list[Branch]) -> None:
    """transformers and Dagster each take seconds to start, so another process has one while this has the other.

    That process stays for the checks, unless the build is so long that a new and smaller one is worth its start.
    """
    from corpus_assets.steps.reference import end_reference_process, reference_process

    loaders = [partial(load_pretrained, branch.name, branch.revision, branch.options) for branch in branches]
    try:
        frozen = reference_process().map(partial(freeze_tokenizer, corpus.tokenizers), branches, loaders)
        from corpus_assets.graph.instance import open_instance

        open_instance(corpus).dispose()
        for module in ("cli.progress", "graph.update", "steps.runner"):  # needed next
            import_module(f"corpus_assets.{module}")
        _warm_up(corpus)
        list(frozen)
    except BaseException:
        end_reference_process()
        raise
    if corpus.useful_workers > _SMALL_CORPUS_WORKERS:
        end_reference_process()


def _warm_up(corpus: Corpus) -> None:
    from corpus_resources.pool import Pool

    if not corpus.settings.compute.scheduler:
        Pool(corpus.settings.compute.workers, corpus.useful_workers).warm_up(
            "corpus_assets.steps.clean_corpus", "corpus_assets.steps.block_shards"
        )


def _update(request: Request, corpus: Corpus, work: Work) -> None:
    if not work.sources:
        require_records(corpus)
        remove(corpus, work)
        tidy(corpus)
        console.print("Everything is up to date.")
        return
    if work.stale:
        _warm_up(corpus)
    import dagster as dg

    from corpus_assets.cli.progress import progress_bars
    from corpus_assets.graph.instance import explaining_faults, open_instance
    from corpus_assets.graph.resources import Plan, default_resources
    from corpus_assets.graph.update import update

    try:
        with progress_bars() as progress, explaining_faults(corpus), open_instance(corpus) as instance:
            plan, tell = Plan(request, corpus.settings), partial(errors.print, soft_wrap=True)
            update(plan, corpus, work, instance, default_resources(corpus.settings), tell, progress)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
