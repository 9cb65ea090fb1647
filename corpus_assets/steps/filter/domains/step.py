"""blocked: the documents whose URL is in a domain that a list names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from corpus_assets.config import Section, Settings
from corpus_assets.engine import Column, Corpus, StepContext, Task, TaskResult, bind
from corpus_assets.errors import CorpusError, some_of
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, DropManifest, FilterStep, Given
from corpus_assets.steps.base.answers import StoredTable
from corpus_assets.steps.base.drop import text_input
from corpus_assets.steps.filter.settings import URL, Filter

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.filter.domains import tasks
else:
    tasks = lazy("corpus_assets.steps.filter.domains.tasks")

REASON = "blocked_domain"


class DomainList(TaskResult):
    domains: int


class Blocked(FilterStep):
    name = "blocked"
    description = "The documents whose URL is in a domain that `block_domains` lists."

    def enabled(self, settings: Settings) -> bool:
        return any(rules.block_domains for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("block_domains")]

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`block_domains`": settings[Filter].list_versions("block_domains")}

    def columns(self, settings: Settings) -> list[Column]:
        return [*super().columns(settings), Column("domain", "string")]

    def run(self, context: StepContext) -> DropManifest:
        files, source = context.settings[Filter].block_domains, context.partition.source
        (listed,) = context.compute([Task("read", bind(tasks.read_lists, files), None)])
        manifest = self.apply(context, Given(StoredTable(context.store, listed["key"])) if files else None)
        tally = manifest.counts["tally"]
        tally["domains"] = listed["domains"]
        if 0 < tally.setdefault("records_without_url", 0) == text_input(context).counts["records_kept"]:
            raise CorpusError(
                f"`block_domains` needs a field {URL!r} with a URL, and no record of the source {source!r} has one. "
                "WARC and WET records have it; JSON, Parquet and CSV need a key or a column of that name. "
                f"To spare this source, set `by_source.{source}.block_domains = []` under [filter]."
            )
        return manifest

    def judge(self, records: "pa.Table", settings: StoredTable) -> Answer:
        return tasks.find_blocked(records, settings)

    def explain(self, reason: str, settings: Settings) -> str:
        names = some_of(settings[Filter].rules().get("block_domains", []))
        return f"The document's URL is in a domain that is listed in {names} (block_domains)."

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        for source, manifest in corpus.built(Blocked).items():
            tally = manifest.counts["tally"]
            if count := tally["records_without_url"]:
                yield f"In {source!r}, `block_domains` passed over the records that have no {URL!r}: {count:,}."
            if corpus.settings_of(manifest.partition)[Filter].block_domains and not tally["domains"]:
                yield f"The lists in `block_domains` name no domain for {source!r}."
