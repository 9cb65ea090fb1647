"""What starts an update by itself: a sensor on the raw files, and a cron schedule."""

import json
import time
from collections.abc import Iterator

import dagster as dg

from corpus_assets.engine import Corpus
from corpus_assets.engine.attempts import Attempts
from corpus_assets.engine.plan import plan_build
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.queue import queued_sources, terminated_states
from corpus_assets.orchestration.runs import plan_tags
from corpus_assets.orchestration.update import JOB, UpdateConfig, run_config

_ASK_AGAIN_SECONDS = 60  # if a run left no record of an attempt, as when OUT was out of reach


class _Survey:
    """What a tick finds: the sources that are due, and why the others that need work are not."""

    def __init__(self, shared: GraphContext, corpus: Corpus, instance: dg.DagsterInstance) -> None:
        self._shared, self._corpus, self._plan = shared, corpus, plan_build(corpus, thorough=False)
        self.due: dict[str, str] = {}  # the state of each source
        self.notes: list[str] = []
        self.is_busy = bool(self._plan.subjects) and corpus.store.is_busy()
        if not self._plan.subjects:
            return
        attempts = Attempts(corpus)
        self._attempts, self._waiting = attempts.unfinished(), {*self._waiting_for_sources()}
        self._queued, self._terminated = queued_sources(shared, instance, corpus), terminated_states(shared, instance)
        for subject in self._plan.subjects:
            state = attempts.state(subject)
            why_not = self._why_not(subject, state)
            if why_not:
                self.notes.append(self.note(subject, why_not))
            else:
                self.due[subject] = state

    def note(self, subject: str, what: str) -> str:
        is_gone = any(partition.subject == subject for partition in self._plan.unwanted)
        return f"{subject} is gone from RAW, and the removal of its output {what}" if is_gone else f"{subject} {what}"

    def _why_not(self, subject: str, state: str) -> str | None:
        attempt = self._attempts.get(subject)
        is_stopped = attempt and not (attempt["problem"] or attempt["retry_at"])
        if subject in self._waiting:  # the run for its last stale source builds it too
            return "waits for its sources."
        if attempt and attempt["is_latest"] and not attempt["problem"] and self.is_busy:
            return "is under way." if subject not in self._corpus.listing.sources else "is being built."
        if subject in self._queued and self._terminated.get(subject) != state:
            return "has a run in the queue."
        if is_stopped or self._terminated.get(subject) == state:
            return "was stopped. To go on, launch the job `update`."
        if not attempt or (attempt["retry_at"] and attempt["retry_at"] <= time.time()):
            return None
        if attempt["retry_at"]:
            when = time.strftime("%H:%M:%S UTC", time.gmtime(attempt["retry_at"]))
            return f"is tried again from {when}. {attempt['problem'] or 'Its build was killed.'}"
        return f"waits for its files or settings to change. {attempt['problem']}"

    def _waiting_for_sources(self) -> Iterator[str]:
        for partition in self._plan.stale:
            inputs = self._corpus.upstream(partition) if not partition.source else []
            if any(above.source and above in self._plan.stale for above in inputs):
                yield partition.subject

    def request(self, sources: list[str], wait_seconds: float = 0) -> dg.RunRequest:
        config = UpdateConfig(
            sources=sources, states={one: self.due[one] for one in sources}, wait_seconds=wait_seconds
        )
        plan = self._plan.only(sources)
        return dg.RunRequest(run_config=run_config(self._shared, config), tags=plan_tags(plan))

    def skip(self, *notes: str) -> dg.SkipReason:
        return dg.SkipReason("\n".join([*notes, *self.notes]) or "Everything is up to date.")


def raw_files_sensor(shared: GraphContext) -> dg.SensorDefinition:
    schedule = shared.settings.schedule

    @dg.sensor(
        name=shared.names.of("raw_files"),
        job_name=shared.names.of(JOB),
        description=f"Updates each stale source once its files have not changed for {schedule.settle_seconds:g} s.",
        default_status=dg.DefaultSensorStatus.RUNNING if schedule.watches else dg.DefaultSensorStatus.STOPPED,
        minimum_interval_seconds=shared.sensor_interval_seconds,
        required_resource_keys=shared.resource_keys,
    )
    def raw_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            survey, now = _Survey(shared, shared.corpus(shared.resources(context)), context.instance), time.time()
        except (CorpusError, OSError) as error:  # as a failed tick, it would print a traceback every few seconds
            return dg.SkipReason(f"Error: {error}")
        # The cursor has, for each state of a source, the time from which it may be built.
        earlier = json.loads(context.cursor or "{}")
        ready_at = {state: earlier.get(state, now + schedule.settle_seconds) for state in survey.due.values()}
        ready = [source for source, state in survey.due.items() if ready_at[state] <= now and not survey.is_busy]
        context.update_cursor(json.dumps(ready_at | {survey.due[source]: now + _ASK_AGAIN_SECONDS for source in ready}))
        if ready:
            return survey.request(ready)
        waits_for = "another build to end" if survey.is_busy else "its files to settle"
        return survey.skip(*(survey.note(source, f"waits for {waits_for}.") for source in survey.due))

    return raw_files


def cron_schedules(shared: GraphContext) -> list[dg.ScheduleDefinition]:
    schedule = shared.settings.schedule
    if schedule.cron is None:
        return []

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            survey = _Survey(shared, shared.corpus(shared.resources(context)), context.instance)
        except (CorpusError, OSError) as error:
            return dg.SkipReason(f"Error: {error}")
        return survey.request([*survey.due], schedule.settle_seconds) if survey.due else survey.skip()

    try:
        return [
            dg.ScheduleDefinition(
                shared.names.of("cron"),
                job_name=shared.names.of(JOB),
                cron_schedule=schedule.cron,
                execution_timezone=schedule.timezone,
                execution_fn=tick,
                description="Updates the stale sources whose files have settled.",
                default_status=dg.DefaultScheduleStatus.RUNNING,
                required_resource_keys=shared.resource_keys,
            )
        ]
    except dg.DagsterInvalidDefinitionError:
        raise SettingsError(f"schedule.cron: should be like '0 3 * * *', not {schedule.cron!r}") from None
