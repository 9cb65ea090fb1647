"""`corpus-assets build`."""

import signal
from functools import partial
from importlib import import_module

from corpus_assets.cli.summary import console, errors, print_summary, print_work
from corpus_assets.errors import SettingsError
from corpus_assets.request import Request
from corpus_assets.settings import Branch
from corpus_assets.steps.branches import check_branch, freeze_tokenizer
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.memory import recall, recall_under, remember
from corpus_assets.store.new_defaults import changed_defaults
from corpus_assets.store.status import status
from corpus_assets.store.tidy import require_records, tidy
from corpus_assets.store.work import Work, find_work, with_followers
from corpus_resources.pretrained import load_pretrained


def build(request: Request, sources: list[str], dry_run: bool, prune: bool) -> None:
    if not (request.raw or request.config):
        request = recall_under(request)
    asked = Corpus(request.settings())
    for source in {*sources} - asked.listing.sources.keys():
        raise SettingsError(f"There is no source {source!r}. The sources are: {', '.join(asked.listing.sources)}.")
    for note in changed_defaults(asked):
        errors.print(f"New default: {note}", soft_wrap=True)
    if dry_run:
        _, work, _ = _plan(request, asked, sources, prune)
        print_work(work, [name for name in asked.settings.tokenizers if not asked.sizes.coverage(name)])
        return
    for stop in (signal.SIGINT, signal.SIGTERM):  # Dagster heeds SIGINT even where a shell has it ignored
        signal.signal(stop, signal.default_int_handler)
    if asked.store.is_busy():
        errors.print(f"Waiting for another build of {asked.store.out}.", soft_wrap=True)
        asked = Corpus(asked.settings)  # its files are listed once the wait is over
    with asked.store.lock():
        _prepare_branches(asked)
        lasting, work, keep = _plan(request, asked, sources, prune)
        corpus = Corpus(lasting.settings(), asked.listing)
        if keep is not None:
            corpus.sizes.keep_only(keep)
        remember(lasting)
        if work.sources:
            _run(lasting, corpus, work)
        else:
            require_records(corpus)
            tidy(corpus)
            console.print("Everything is up to date.")
        named = [f"{name}-{size}" for name in asked.settings.tokenizers for size in asked.sizes.named(name)]
        print_summary(status(corpus, thorough=False), named)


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
    # A source cannot be kept apart from valid ones that have not been read.
    chosen = {*sources, *asked.settings.split.valid}
    work = Work(work.only(chosen).stale, work.unwanted) if sources else with_followers(asked, work)
    return request, work, named if prune else None


def _prepare_branches(corpus: Corpus) -> None:
    """Before any work, so that a wrong name costs no time and changes nothing."""
    branches = corpus.settings.tokenizers.values()
    if new := [branch for branch in branches if not corpus.tokenizers.profile(branch)]:
        with console.status("Loading the tokenizer"):
            _freeze_tokenizers(corpus, new)
    for name, branch in corpus.settings.tokenizers.items():
        check_branch(corpus, branch)
        for size in corpus.sizes.named(name):
            corpus.sizes.check(name, size)


def _freeze_tokenizers(corpus: Corpus, branches: list[Branch]) -> None:
    """transformers and Dagster each take seconds to start, so another process has one while this has the other.

    That process then ends, and its memory with it.
    """
    from corpus_resources.pool import new_workers

    helper = new_workers(1)
    loaders = [partial(load_pretrained, branch.name, branch.revision, branch.options) for branch in branches]
    try:
        frozen = helper.map(partial(freeze_tokenizer, corpus.tokenizers), branches, loaders)
        from corpus_assets.graph.instance import open_instance

        open_instance(corpus).dispose()
        for module in ("cli.progress", "graph.update", "steps.runner"):  # needed next
            import_module(f"corpus_assets.{module}")
        _warm_up(corpus)
        list(frozen)
    finally:
        helper.shutdown(kill_workers=True)


def _warm_up(corpus: Corpus) -> None:
    from corpus_resources.pool import Pool

    if not corpus.settings.compute.scheduler:
        Pool(corpus.settings.compute.workers, corpus.useful_workers).warm_up(
            "corpus_assets.steps.clean_corpus", "corpus_assets.steps.block_shards"
        )


def _run(request: Request, corpus: Corpus, work: Work) -> None:
    if work.stale:
        _warm_up(corpus)
    import dagster as dg

    from corpus_assets.cli.progress import progress_bars
    from corpus_assets.graph.instance import open_instance
    from corpus_assets.graph.resources import Plan, default_resources
    from corpus_assets.graph.update import update

    try:
        with progress_bars() as progress, open_instance(corpus) as instance:
            plan, tell = Plan(request, corpus.settings), partial(errors.print, soft_wrap=True)
            update(plan, corpus, work, instance, default_resources(corpus.settings), tell, progress)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
