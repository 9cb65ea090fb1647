"""What the checks of several steps share."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

from corpus_assets.engine import Check, CheckResult, Step, StepContext, Task
from corpus_assets.engine.context import R
from corpus_assets.engine.step import M

Totals = Iterable[tuple[str, int, int]]  # what is counted, how many came in, and how many went out
_SAMPLED_TASKS = 4


def counts_add_up(totals: Callable[[StepContext, M], Totals]) -> Check[M]:
    """Return the check that a step loses nothing, given the totals to compare."""

    def compare(context: StepContext, manifest: M) -> Iterator[CheckResult]:
        for what, came, went in totals(context, manifest):
            yield {"problem": f"{came:,} {what} came in, and {went:,} went out."} if came != went else {"compared": 1}

    return Check("counts_add_up", "What came in is what went out, plus what was dropped.", compare)


def earlier(context: StepContext, kind: type[Step[M]]) -> M:
    """Return an earlier step's manifest for a check. A check decides no bytes, so this need not be an input."""
    corpus = context.corpus
    return cast(M, corpus.manifest(context.partition.at(corpus.graph.step(kind))))


def sampled(context: StepContext, tasks: list[Task[R]]) -> list[Task[R]]:
    """Return a few of a check's tasks, or all after a failure. The last is among them, since new data arrives there."""
    return tasks if context.is_suspect else tasks[:: -(len(tasks) // _SAMPLED_TASKS + 1)]
