"""The versions by which Dagster marks assets as stale. They follow the store's, which decides what is built."""

from collections.abc import Collection
from functools import cache, partial

import dagster as dg

from corpus_assets.config import Settings
from corpus_assets.engine import Corpus, Partition
from corpus_assets.engine.runner import Built
from corpus_assets.engine.step import step_version
from corpus_assets.orchestration.names import Names, to_key
from corpus_assets.publish.steps import DatasetStep
from corpus_assets.storage import digest

DATA_VERSION = "dagster/data_version"
_TOKENIZER_SETTINGS = {"name", "revision", "options", "parse_special_tokens", "end_token"}


def code_version(settings: Settings, asset: Partition) -> str:
    """Return a version that changes with the settings that an asset depends on."""
    step = asset.step
    chosen = (settings.with_mix(asset.name) if asset.name else settings).with_branch(asset.branch)
    tokenizer = chosen.branch.model_dump(include=_TOKENIZER_SETTINGS) if asset.branch else None
    card = isinstance(step, DatasetStep) and step.card_settings(settings, asset, None)
    chat = (
        chosen.branch.model_dump(include={"chat_template", "train_on"}, exclude_defaults=True) if asset.branch else {}
    )
    return digest(step_version(step, chosen), tokenizer and tokenizer | chat, card)[:12]


class Versions:
    def __init__(self, instance: dg.DagsterInstance, names: Names, corpus: Corpus) -> None:
        self._instance, self._names, self._graph = instance, names, corpus.graph
        self._code_version = cache(partial(code_version, corpus.settings))
        self._as_input: dict[dg.AssetKey, dict[str, str]] = {}

    def data_version(self, results: Collection[Built]) -> dg.DataVersion:
        """Return one data version for these partitions, as Dagster wants it for all those of a run.

        The previous one is used again if nothing has changed, or every asset downstream would be marked as stale.
        """
        earlier = {*map(self._earlier_version, results)}
        kept = earlier.pop() if len(earlier) == 1 else None
        return dg.DataVersion(kept or digest([built.manifest.version for built in results]))

    def tags(self, asset: Partition, built: Built) -> dict[str, str]:
        """Return the tags that Dagster puts on the materialization of an output, for one that is only logged."""
        tags = {
            DATA_VERSION: self.data_version([built]).value,
            "dagster/data_version_is_user_provided": "true",
            "dagster/code_version": self._code_version(asset),
        }
        for above in self._graph.upstream(asset):
            tags |= self._input_tags(self._names.asset(above.asset))
        return tags

    def forget(self, key: dg.AssetKey) -> None:
        """Note that an asset has new materializations."""
        self._as_input.pop(key, None)

    def last_event(self, partition: Partition) -> dg.AssetMaterialization | None:
        key = to_key(partition)
        wanted = dg.AssetRecordsFilter(self._names.asset(partition.asset), asset_partitions=[key] if key else None)
        records = self._instance.fetch_materializations(wanted, limit=1).records
        return records[0].asset_materialization if records else None

    def _earlier_version(self, built: Built) -> str | None:
        event = None if built.has_changed else self.last_event(built.manifest.partition)
        if event and event.tags and event.metadata.get("version") == dg.MetadataValue.text(built.manifest.version):
            return event.tags.get(DATA_VERSION)
        return None

    def _input_tags(self, key: dg.AssetKey) -> dict[str, str]:
        if key not in self._as_input:
            self._as_input[key] = {}
            for record in self._instance.fetch_materializations(key, limit=1).records:
                event, name = record.asset_materialization, key.to_user_string()
                assert event
                self._as_input[key] = {
                    f"dagster/input_data_version/{name}": (event.tags or {}).get(DATA_VERSION, "NULL"),
                    f"dagster/input_event_pointer/{name}": str(record.storage_id),
                }
        return self._as_input[key]
