"""What Dagster is told about a materialization. Users' text goes only into tables, which the UI shows as text."""

import warnings
from collections import defaultdict, deque
from functools import cached_property
from itertools import starmap
from typing import Any

import dagster as dg

from corpus_assets.config import Settings
from corpus_assets.engine import AnyManifest, Corpus, Partition, Row
from corpus_assets.engine.graph import Graph
from corpus_assets.engine.manifests import manifest_path
from corpus_assets.engine.runner import Built
from corpus_assets.errors import cut
from corpus_assets.inspection.concealed import hiding_steps
from corpus_assets.orchestration.names import Names
from corpus_assets.publish.steps import DatasetStep
from corpus_assets.steps.base import TextStep

_TABLE_ROWS, _CELL_CHARACTERS, _CELL_NUMBERS = 100, 200, 16
_SCHEMA = "dagster/column_schema"


def of_definition(names: Names, graph: Graph, settings: Settings, asset: Partition) -> dict[str, Any]:
    """Return what an asset's definition says: its columns and their lineage, and where its code is."""
    code, chosen = _own_code(asset), settings.with_branch(asset.branch)
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        reference = dg.LocalFileCodeReference(file_path=code.co_filename, line_number=code.co_firstlineno)
        metadata: dict[str, Any] = {
            "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[reference])
        }
    # The columns of blocks follow the packing, which may follow a tokenizer that has not been loaded yet.
    if "size" not in asset.step.scope.dimensions or chosen.branch.stated_packing != "auto":
        metadata |= _columns(names, graph, chosen, asset)
    return metadata


class Described:
    """The metadata of materializations. It keeps count of the rows of each asset as its partitions are described."""

    def __init__(self, names: Names, corpus: Corpus) -> None:
        self._names, self._corpus = names, corpus
        self._columns: dict[str, dict[str, Any]] = {}

    def of(self, built: Built) -> dict[str, Any]:
        """Return a partition's counts, where it is, a few of its rows, and the totals of its asset."""
        manifest, partition, out = built.manifest, built.manifest.partition, self._corpus.store.out
        rows = self._rows[partition.asset]
        rows[partition] = manifest.rows
        metadata = {
            "dagster/row_count": sum(rows.values()),
            "dagster/partition_row_count": manifest.rows,
            "dagster/uri": f"{out}/{manifest.folder or manifest_path(partition)}",
            **self._columns_of_dataset(manifest),
            **_counts(manifest),
            **self._tables(manifest),
        }
        if manifest.folder:
            metadata["path"] = dg.MetadataValue.path(f"{out}/{manifest.folder}")
        return metadata | {
            "version": manifest.version,
            "chunks_computed": built.computed,
            "chunks_reused": built.reused,
        }

    @cached_property
    def _rows(self) -> dict[str, dict[Partition, int]]:
        rows: dict[str, dict[Partition, int]] = defaultdict(dict)
        for manifest in filter(None, map(self._corpus.manifests.get, self._corpus.partitions())):
            rows[manifest.partition.asset][manifest.partition] = manifest.rows
        return rows

    def _columns_of_dataset(self, manifest: AnyManifest) -> dict[str, Any]:
        """Return the columns that only the tokenizer or the data could tell."""
        partition, is_dataset = manifest.partition, isinstance(manifest.partition.step, DatasetStep)
        if (partition.size or is_dataset) and partition.asset not in self._columns:
            settings = self._corpus.settings_of(partition) if partition.size else self._corpus.settings
            columns = self._columns[partition.asset] = _columns(self._names, self._corpus.graph, settings, partition)
            if is_dataset:
                columns[_SCHEMA] = dg.TableSchema([*starmap(dg.TableColumn, manifest.about["columns"].items())])
        return self._columns.get(partition.asset, {})

    def _tables(self, manifest: AnyManifest) -> dict[str, dg.TableMetadataValue]:
        step = manifest.partition.step
        preview = step.preview(self._corpus.store, manifest) if manifest.parts else {}
        if hiding_steps(self._corpus, after=step):  # they have yet to see the documents that this step keeps
            preview.pop("sample" if isinstance(step, TextStep) else "near_thresholds", None)
        if "sample" in preview:
            preview["sample"] = [{name: _shorten(cell) for name, cell in row.items()} for row in preview["sample"]]
        return {name: table(self._corpus.shown(rows[:_TABLE_ROWS])) for name, rows in preview.items() if rows}


def table(rows: list[Row]) -> dg.TableMetadataValue:
    return dg.TableMetadataValue(
        [*map(dg.TableRecord, rows[:_TABLE_ROWS])], dg.TableSchema([*map(dg.TableColumn, rows[0])])
    )


def _own_code(asset: Partition) -> Any:
    """Return the code of the method that does a step's own work. A user's filter inherits its `run`."""
    kind = type(asset.step)
    methods = [vars(kind)[name] for name in ("run", "reasons", "judge", "rewrite", "edit") if name in vars(kind)]
    return [*methods, kind.run][0].__code__


def _counts(manifest: AnyManifest) -> dict[str, Any]:
    counts = {**manifest.counts}
    counts |= counts.pop("tally", {})
    counts |= {f"dropped_{reason}": count for reason, count in counts.pop("dropped", {}).items()}
    return {name: ", ".join(value) if isinstance(value, list) else value for name, value in counts.items()}


def _columns(names: Names, graph: Graph, settings: Settings, asset: Partition) -> dict[str, Any]:
    """Return an asset's schema, and where each derived column comes from."""
    columns, lineage = asset.step.columns(settings), {}
    for column in columns:
        holder = _nearest_with(column.origin, graph, settings, asset) if column.origin else None
        if holder:
            lineage[column.name] = [dg.TableColumnDep(names.asset(holder.asset), column.origin)]
    schema = dg.TableSchema([dg.TableColumn(column.name, column.type) for column in columns])
    return {_SCHEMA: schema, "dagster/column_lineage": dg.TableColumnLineage(lineage)}


def _nearest_with(name: str, graph: Graph, settings: Settings, asset: Partition) -> Partition | None:
    earlier = deque(graph.upstream(asset))
    while earlier:
        above = earlier.popleft()
        if any(column.name == name for column in above.step.columns(settings)):
            return above
        earlier += graph.upstream(above)
    return None


def _shorten(cell: Any) -> Any:
    if isinstance(cell, list):
        numbers = " ".join(str(int(number)) for number in cell[:_CELL_NUMBERS])
        return f"{numbers} …" if len(cell) > _CELL_NUMBERS else numbers
    if isinstance(cell, str):
        return cut(cell, _CELL_CHARACTERS)
    is_exact_in_a_browser = cell is None or (isinstance(cell, int | float) and abs(cell) < 1 << 53)
    return cell if is_exact_in_a_browser else str(cell)
