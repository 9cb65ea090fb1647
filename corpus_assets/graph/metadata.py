"""What Dagster is told about a materialization. The UI shows users' text only in tables, which stay text."""

from typing import TYPE_CHECKING, Any

import dagster as dg

from corpus_assets.settings import Settings
from corpus_assets.store.boxes import BOXES, Partition, card_settings
from corpus_assets.store.chunks import Store
from corpus_assets.store.identity import digest

if TYPE_CHECKING:
    from corpus_assets.steps.runner import Result

_DATA_VERSION = "dagster/data_version"


def describe(store: Store, result: "Result") -> dict[str, Any]:
    from corpus_assets.steps.previews import sample_rows

    manifest = result.manifest
    metadata: dict[str, Any] = {
        name: ", ".join(value) if isinstance(value, list) else value for name, value in manifest.counts.items()
    }
    metadata |= {f"dropped_{reason}": count for reason, count in metadata.pop("dropped", {}).items()}
    if manifest.folder:
        metadata["path"] = dg.MetadataValue.path(f"{store.out}/{manifest.folder}")
    if rows := sample_rows(store, manifest):
        schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
        metadata["sample"] = dg.TableMetadataValue([*map(dg.TableRecord, rows)], schema)
    return metadata | {"version": manifest.version, "chunks_computed": result.computed, "chunks_reused": result.reused}


def column_schema(columns: dict[str, str]) -> dict[str, Any]:
    return {"dagster/column_schema": dg.TableSchema([dg.TableColumn(name, kind) for name, kind in columns.items()])}


def code_version(settings: Settings, template: Partition) -> str:
    """It changes with the settings that an asset depends on, so that Dagster marks the asset too."""
    box, branch = BOXES[template.box], settings.tokenizers.get(template.branch)
    tokenizer = branch and branch.model_dump(
        include={"name", "revision", "options", "parse_special_tokens", "end_token"}
    )
    card = box.is_dataset and card_settings(settings, template)
    return digest(box.revision, box.recipe(settings, branch), tokenizer, card)[:12]


def data_version(instance: dg.DagsterInstance, asset: dg.AssetKey, results: dict[str, "Result"]) -> dg.DataVersion:
    """A run has one for all its partitions. If none changed, their last one stays, or all below would look stale."""
    earlier: set[str | None] = set()
    for key, result in results.items():
        event = None if result.computed else last_materialization(instance, asset, key)
        same = event and event.metadata.get("version") == dg.MetadataValue.text(result.manifest.version)
        earlier.add(event.tags.get(_DATA_VERSION) if event and event.tags and same else None)
    kept = earlier.pop() if len(earlier) == 1 else None
    return dg.DataVersion(kept or digest([result.manifest.version for result in results.values()]))


def last_materialization(instance: dg.DagsterInstance, asset: dg.AssetKey, key: str) -> dg.AssetMaterialization | None:
    records = instance.fetch_materializations(dg.AssetRecordsFilter(asset, asset_partitions=[key]), limit=1).records
    return records[0].asset_materialization if records else None
