"""blocked: the documents whose URL is in a domain that a list names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from corpus_assets.config import Section, Settings
from corpus_assets.engine import Corpus, Manifest, Row, StepContext, Task, TaskResult, bind
from corpus_assets.errors import CorpusError, some_of
from corpus_assets.steps.base import drop
from corpus_assets.steps.filter.settings import URL, Filter

REASON = "blocked_domain"


class DomainList(TaskResult):
    domains: int


class BlockedList(drop.DropList):
    without_url: int  # records


class BlockedCounts(drop.DropCounts):
    domains: int
    records_without_url: int


BlockedManifest = Manifest[drop.DropList, BlockedCounts, drop.DropAbout]


class Blocked(drop.DropStep[BlockedManifest]):
    name = "blocked"
    description = "The documents whose URL is in a domain that `block_domains` lists."
    deps = drop.REMAINING_TEXT
    column_types = {**drop.DropStep.column_types, "domain": "string"}

    def enabled(self, settings: Settings) -> bool:
        return any(rules.block_domains for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].only("block_domains")]

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`block_domains`": settings[Filter].only("block_domains").cache_key().get("block_domains", ())}

    def run(self, context: StepContext) -> BlockedManifest:
        from corpus_assets.steps.filter.domains.tasks import block_chunk, read_lists

        files, source = context.settings[Filter].block_domains, context.partition.source
        (listed,) = context.compute_once([Task("_read", bind(read_lists, files), None)])
        lists = context.compute(
            Task("_block", bind(block_chunk, chunk, listed["key"] if files else None), chunk.identity, chunk.bytes)
            for chunk in drop.remaining_chunks(context)
        )
        without_url = sum(one["without_url"] for one in lists)
        if 0 < without_url == drop.text_input(context).counts["records_kept"]:
            raise CorpusError(
                f"`block_domains` needs a field {URL!r} with a URL, and no record of the source {source!r} has one. "
                "WARC and WET records have it; JSON, Parquet and CSV need a key or a column of that name. "
                f"To spare this source, set `by_source.{source}.block_domains = []` under [filter]."
            )
        parts, counts, about = drop.summarize_drops(context, lists)
        totals = BlockedCounts(**counts, domains=listed["domains"], records_without_url=without_url)
        return context.manifest(parts, totals, about)

    def explain(self, reason: str, settings: Settings) -> str:
        names = some_of(settings[Filter].rules().get("block_domains", []))
        return f"The document's URL is in a domain that is listed in {names} (block_domains)."

    def evidence(self, corpus: Corpus, manifest: BlockedManifest, tell: drop.Tell | None) -> drop.Evidence:
        return _listed_domains

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        for source, manifest in corpus.built(Blocked).items():
            if count := manifest.counts["records_without_url"]:
                yield f"In {source!r}, `block_domains` passed over the records that have no {URL!r}: {count:,}."
            if corpus.settings_of(manifest.partition)[Filter].block_domains and not manifest.counts["domains"]:
                yield f"The lists in `block_domains` name no domain for {source!r}."


def _listed_domains(index: int, drops: list[Row], texts: Any) -> list[Row]:
    return [{"measured": {"domain": one["domain"]}} for one in drops]
