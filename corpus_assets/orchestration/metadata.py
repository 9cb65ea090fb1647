"""What Dagster is told about a materialization. Users' text goes only into tables, which the UI shows as text."""

import warnings
from collections.abc import Mapping
from typing import Any

import dagster as dg

from corpus_assets.config import Settings
from corpus_assets.engine import Corpus, Partition, Row, Scope
from corpus_assets.engine.graph import Graph
from corpus_assets.engine.manifests import manifest_path
from corpus_assets.engine.runner import PartitionResult
from corpus_assets.engine.step import step_version
from corpus_assets.orchestration.names import Names
from corpus_assets.publish.manifests import DatasetStep
from corpus_assets.storage import digest

DATA_VERSION = "dagster/data_version"
_SAMPLE_ROWS, _TABLE_ROWS, _CELL_CHARACTERS, _CELL_NUMBERS = 5, 100, 200, 16
_TOKENIZER_SETTINGS = {"name", "revision", "options", "parse_special_tokens", "end_token"}


def of_definition(names: Names, graph: Graph, settings: Settings, asset: Partition) -> dict[str, Any]:
    """Return what an asset's definition says: its columns and their lineage, and where its code is."""
    code, own = type(asset.step).run.__code__, settings.with_branch(asset.branch)
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        reference = dg.LocalFileCodeReference(file_path=code.co_filename, line_number=code.co_firstlineno)
        metadata: dict[str, Any] = {
            "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[reference])
        }
    # The columns of blocks follow the packing, which may follow a tokenizer that has not been loaded yet.
    if asset.step.scope < Scope.BLOCK_SIZE or own.branch.stated_packing != "auto":
        metadata |= _columns(names, graph, own, asset)
    return metadata


def of_asset(names: Names, corpus: Corpus, asset: Partition) -> dict[str, Any]:
    """Return what each materialization says of its whole asset."""
    manifests = (corpus.manifests.get(one) for one in corpus.partitions() if one.asset == asset.asset)
    rows = {"dagster/row_count": sum(map(asset.step.row_count, filter(None, manifests)))}
    return (
        rows | _columns(names, corpus.graph, corpus.settings_of(asset), asset)
        if asset.step.scope >= Scope.BLOCK_SIZE
        else rows
    )


def of_partition(corpus: Corpus, result: PartitionResult) -> dict[str, Any]:
    """Return what a materialization says of its partition: the counts, where it is, and a few of its rows."""
    store, manifest, step = corpus.store, result.manifest, result.manifest.partition.step
    counts = {**manifest.counts}
    counts |= counts.pop("tally", {})
    counts |= {f"dropped_{reason}": count for reason, count in counts.pop("dropped", {}).items()}
    metadata: dict[str, Any] = {name: ", ".join(one) if isinstance(one, list) else one for name, one in counts.items()}
    metadata["dagster/partition_row_count"] = step.row_count(manifest)
    metadata["dagster/uri"] = f"{store.out}/{manifest.folder or manifest_path(manifest.partition)}"
    if manifest.folder:
        metadata["path"] = dg.MetadataValue.path(f"{store.out}/{manifest.folder}")
    if rows := manifest.parts and step.sample_rows(store, manifest, _SAMPLE_ROWS):
        metadata["sample"] = table([{name: _shorten(cell) for name, cell in row.items()} for row in rows])
    metadata |= {name: table(rows) for name, rows in step.tables(manifest).items()}
    if examples := manifest.about.get("examples"):
        metadata["examples"] = table(examples)
    for name, entry in metadata.items():
        if isinstance(entry, dg.TableMetadataValue):  # users' text is nowhere else
            metadata[name] = table([corpus.shown({**record.data}) for record in entry.records])
    return metadata | {"version": manifest.version, "chunks_computed": result.computed, "chunks_reused": result.reused}


def table(rows: list[Row]) -> dg.TableMetadataValue:
    return dg.TableMetadataValue(
        [*map(dg.TableRecord, rows[:_TABLE_ROWS])], dg.TableSchema([*map(dg.TableColumn, rows[0])])
    )


def _columns(names: Names, graph: Graph, settings: Settings, asset: Partition) -> dict[str, Any]:
    """Return an asset's schema, and for each derived column the nearest earlier asset that has what it comes from."""
    columns, lineage = asset.step.columns(settings), {}
    for column, origin in asset.step.derived_columns.items():
        earlier = graph.upstream(asset)
        for above in earlier if column in columns else ():
            if origin in above.step.columns(settings):
                lineage[column] = [dg.TableColumnDep(names.asset(above.asset), origin)]
                break
            earlier += graph.upstream(above)
    schema = dg.TableSchema([dg.TableColumn(name, kind) for name, kind in columns.items()])
    return {"dagster/column_schema": schema, "dagster/column_lineage": dg.TableColumnLineage(lineage)}


def code_version(settings: Settings, asset: Partition) -> str:
    """Return a version that changes with the settings that an asset depends on, so that Dagster marks it stale too."""
    step, own = asset.step, (settings.of(asset.source) if asset.mix else settings).with_branch(asset.branch)
    tokenizer = own.branch.model_dump(include=_TOKENIZER_SETTINGS) if asset.branch else None
    card = isinstance(step, DatasetStep) and step.card_settings(settings, asset, None)
    return digest(step_version(step, own), tokenizer, card)[:12]


def data_version(
    instance: dg.DagsterInstance, asset: dg.AssetKey, results: Mapping[str | None, PartitionResult]
) -> dg.DataVersion:
    """Return the data version of this run.

    Dagster gives one version to all partitions of a run, so the previous one is reused when nothing changed. Otherwise
    every downstream asset would be marked stale.
    """
    earlier: set[str | None] = set()
    for key, result in results.items():
        event = None if result.computed else last_materialization(instance, asset, key)
        same = event and event.metadata.get("version") == dg.MetadataValue.text(result.manifest.version)
        earlier.add(event.tags.get(DATA_VERSION) if event and event.tags and same else None)
    kept = earlier.pop() if len(earlier) == 1 else None
    return dg.DataVersion(kept or digest([result.manifest.version for result in results.values()]))


def last_materialization(
    instance: dg.DagsterInstance, asset: dg.AssetKey, key: str | None
) -> dg.AssetMaterialization | None:
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=None if key is None else [key])
    records = instance.fetch_materializations(wanted, limit=1).records
    return records[0].asset_materialization if records else None


def _shorten(cell: Any) -> Any:
    if isinstance(cell, list):
        numbers = " ".join(str(int(number)) for number in cell[:_CELL_NUMBERS])
        return f"{numbers} …" if len(cell) > _CELL_NUMBERS else numbers
    if isinstance(cell, str):
        return f"{cell[:_CELL_CHARACTERS]}…" if len(cell) > _CELL_CHARACTERS else cell
    return str(cell) if cell is not None and not abs(cell) < 1 << 53 else cell  # a browser would round it
