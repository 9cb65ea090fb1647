"""`corpus-assets build`."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from corpus_assets.building import prepare_checks
from corpus_assets.cli.lock import locked
from corpus_assets.cli.start_up import end_workers, freeze_tokenizers, warm_up_workers
from corpus_assets.cli.summary import console, errors, print_notes, print_plan, print_shares, print_summary
from corpus_assets.config.overrides import still_in_force
from corpus_assets.config.record import Override, read_record, update_record
from corpus_assets.config.split import Split
from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import PartitionsError
from corpus_assets.engine.history import note_build, note_cleared
from corpus_assets.engine.holdings import Holdings
from corpus_assets.engine.plan import Plan, plan_build, plan_stale, with_followers
from corpus_assets.errors import SettingsError
from corpus_assets.inspection.report import finish_build
from corpus_assets.inspection.same_corpus import require_same_corpus
from corpus_assets.inspection.status import built_sources, copies_that_came_back, is_up_to_date, status
from corpus_assets.migrations.out import migrate, needs_migration, open_out
from corpus_assets.pipeline import check_branch, open_corpus
from corpus_assets.publish.clean_up import prune_store
from corpus_assets.publish.datasets import begin_record
from corpus_assets.publish.losses import actual_losses, describe_losses, planned_losses
from corpus_assets.publish.take_out import of_unknown_origin, take_out
from corpus_assets.request import Request, load_request
from corpus_assets.steps.mix.scope import check_mix
from corpus_assets.steps.mix.step import planned_shares
from corpus_assets.steps.split.step import require_records
from corpus_assets.steps.write.step import TextShards


def build(request: Request, sources: list[str], shuffle: bool, dry_run: bool, prune: bool, may_replace: bool) -> None:
    if not (request.raw or request.config):
        request = request.over_saved()
    if shuffle and sources:
        raise SettingsError("--shuffle mixes all sources, so it cannot go with --source.")
    settings = request.settings()
    if not dry_run and needs_migration(settings.out):
        _migrate(open_corpus(settings), sources, may_replace)
    overrides = _overrides_to_keep(request, prune)
    asked = open_corpus(settings, overrides=overrides)
    _check_sources(asked, sources)
    if dry_run:
        begin_record(asked, save=False)
        if not may_replace:
            require_same_corpus(asked)
        request, asked = _with_shuffles(request, asked, overrides, shuffle)
        _, plan, _ = _plan(request, asked, sources, prune)
        unsized = [name for name in asked.settings.tokenizers if not asked.sizes.coverage(name)]
        shares = {} if sources else planned_shares(asked)  # first, since it may refuse a mix
        print_plan(plan, unsized, describe_losses(planned_losses(asked, plan), "would be"))
        print_shares(shares)
        return
    _heed_signals()
    with locked(asked) as was_busy:
        if was_busy:  # the other build may have changed the overrides, and files may have arrived
            asked = open_corpus(request.settings(), overrides=(overrides := _overrides_to_keep(request, prune)))
        begin_record(asked)
        if not may_replace:
            require_same_corpus(asked)
        try:
            _prepare_branches(asked)
        except SettingsError as error:
            if all(one["from_code"] for one in overrides):
                raise
            raise SettingsError(f"{error}\nIf this was set in the Launchpad, `build --prune` ends that.") from None
        request, asked = _with_shuffles(request, asked, overrides, shuffle)
        to_save, plan, keep = _plan(request, asked, sources, prune)
        update_record(asked.store, overrides=overrides)
        corpus, losses = open_corpus(to_save.settings(), asked.listing), planned_losses(asked, plan)
        if keep is not None:
            corpus.sizes.keep_only(keep)
        to_save.save()
        start_ns = time.time_ns()
        has_history_to_clear = note_build(corpus)
        if prune and has_history_to_clear:
            _clear_history(to_save, corpus)

        def summarize(**changes: Any) -> None:
            if prune:
                prune_store(corpus)
            lost = [*describe_losses(actual_losses(corpus, losses), "is"), *copies_that_came_back(corpus, start_ns)]
            if not corpus.has_records():
                print_notes(lost)
                return
            report = status(corpus, thorough=False) | changes
            if not plan.subjects and is_up_to_date(report):
                console.print("Everything is up to date.")
            print_summary(report, [*_named_blocks(asked), *asked.settings.mix], lost)

        try:
            _update(to_save, corpus, plan)
        except PartitionsError:
            summarize(failed={})  # the error says why
            raise
        summarize()


@contextmanager
def built_text(request: Request) -> Iterator[Corpus]:
    """Bring the dataset `text` up to date, and hold the lock. It loads no tokenizer, which may be yet to be trained."""
    settings = request.settings()
    if needs_migration(settings.out):
        _migrate(open_corpus(settings), [], may_replace=False)
    _heed_signals()
    corpus = open_corpus(settings)
    _check_sources(corpus, [])
    with locked(corpus) as was_busy:
        if was_busy:
            corpus = open_corpus(settings)
        begin_record(corpus)
        require_same_corpus(corpus)
        texts = [partition for partition in corpus.partitions() if isinstance(partition.step, TextShards)]
        plan = plan_stale(corpus, texts)
        if plan.subjects:
            request.save()
            note_build(corpus)
            _update(request, corpus, plan)
            end_workers(corpus)  # the trainer needs their memory
        yield corpus


def _heed_signals() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # Dagster heeds SIGINT even where a shell has it ignored
        signal.signal(stop, signal.default_int_handler)


def _migrate(corpus: Corpus, sources: list[str], may_replace: bool) -> None:
    """Migrate OUT, unless the build is meant for another. There is no way back."""
    _check_sources(corpus, sources)
    if not may_replace:
        begin_record(corpus, save=False)
        require_same_corpus(corpus)
    migrate(corpus.settings.out)


def _clear_history(request: Request, corpus: Corpus) -> None:
    from corpus_assets.orchestration.context import GraphContext
    from corpus_assets.orchestration.forgetting import clear_history

    clear_history(corpus, GraphContext(request, corpus.settings).names)
    note_cleared(corpus)
    console.print("Dagster's records of earlier runs are removed, since they may quote text that was taken out.")


def _overrides_to_keep(request: Request, prune: bool) -> list[Override]:
    """Return OUT's overrides. `--prune` ends those of runs, and `--tokenizer` ends a tokenizer swapped in code."""
    settings = request.settings()
    saved = still_in_force(settings, read_record(open_out(settings.out))["overrides"])
    return [one for one in saved if not (one["name"] and request.tokenizers if one["from_code"] else prune)]


def _named_blocks(corpus: Corpus) -> list[str]:
    return [f"{name}-{size}" for name in corpus.settings.tokenizers for size in corpus.sizes.named(name)]


def _with_shuffles(request: Request, asked: Corpus, overrides: list[Override], shuffle: bool) -> tuple[Request, Corpus]:
    """Add a mix of each dataset of blocks that is asked for. Its name has the size, which a tokenizer may decide."""
    if not (shuffle or request.shuffled):
        return request, asked
    request = request.model_copy(update={"shuffled": _named_blocks(asked)})
    return request, open_corpus(request.settings(), asked.listing, overrides)


def _check_sources(corpus: Corpus, sources: list[str]) -> None:
    there = corpus.listing.sources
    if unknown := sorted({*sources} - there.keys()):
        raise SettingsError(f"There is no source {unknown[0]!r}. The sources are: {', '.join(there)}.")
    if sources and (away := sorted(built_sources(corpus).intersection(corpus.settings[Split].valid) - there.keys())):
        raise SettingsError(f"The valid source {away[0]!r} is not in RAW, so its texts could not be kept out of train.")


def _plan(
    request: Request, asked: Corpus, sources: list[str], prune: bool
) -> tuple[Request, Plan, dict[str, list[int]] | None]:
    """Return the request to save, the plan, and with `prune` the block sizes to keep."""
    if sources and request.block_sizes:  # these sizes are for these sources only, so the earlier ones stand
        earlier = load_request(asked.store.out)
        request = request.model_copy(update={"block_sizes": earlier.block_sizes if earlier else []})
    lasting = open_corpus(request.settings(), asked.listing)
    named = {name: [*asked.sizes.named(name), *lasting.sizes.named(name)] for name in asked.settings.tokenizers}
    for mix in asked.settings.mix.values():
        named[mix.branch] += [mix.size] if mix.size else []
    plan = plan_build(asked, keep := named if prune else None)
    # A mix that is wrong must not keep deleted text in the other datasets, so it then fails only in its turn.
    if not (sources or _has_text_to_take_out(asked, plan)):
        for name in asked.settings.mix:
            check_mix(asked, name)
    # A source cannot be kept apart from those that [split] names, unless they have been read.
    chosen = {*sources, *asked.settings[Split].named_sources()} & asked.listing.sources.keys()
    return request, plan.only(chosen) if sources else with_followers(asked, plan), keep


def _has_text_to_take_out(corpus: Corpus, plan: Plan) -> bool:
    holdings = Holdings(corpus)
    manifests = filter(None, map(corpus.manifests.get, [*plan.stale, *plan.unwanted]))
    unknown = [*plan.orphans, *of_unknown_origin(corpus, plan, plan.stale)]
    return bool(unknown) or any(map(holdings.leftovers, manifests))


def _prepare_branches(corpus: Corpus) -> None:
    """Load and check the tokenizers before any work, so that a wrong name costs no time and changes nothing."""
    if new := [branch for branch in corpus.settings.tokenizers.values() if not corpus.tokenizers.is_whole(branch)]:
        with console.status("Loading the tokenizer"):
            freeze_tokenizers(corpus, new)
    for name in corpus.settings.tokenizers:
        check_branch(corpus, name)
        for size in corpus.sizes.named(name):
            corpus.sizes.check(name, size)


def _update(request: Request, corpus: Corpus, plan: Plan) -> None:
    if not plan.subjects:
        require_records(corpus)
        take_out(corpus, plan)
        finish_build(corpus)
        return
    if plan.stale:
        warm_up_workers(corpus)
        prepare_checks(corpus, plan)  # the run would, but only after Dagster has been imported
    from corpus_assets.cli.progress import progress_bars
    from corpus_assets.orchestration.context import GraphContext
    from corpus_assets.orchestration.update import run_build

    with progress_bars() as progress:
        run_build(GraphContext(request, corpus.settings).names, corpus, plan, errors.print, progress)
