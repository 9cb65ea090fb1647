"""A look at the data: rows for Dagster's UI, and spelled-out blocks for the report."""

import re
from typing import Any, cast

import numpy as np

from corpus_assets.stages.engines import Transformers
from corpus_assets.stages.profile import unspellable_name
from corpus_assets.steps.engines import load_engine, load_vocabulary
from corpus_assets.steps.job import Output
from corpus_assets.steps.plans import Shape
from corpus_assets.steps.shards import first_rows
from corpus_assets.steps.tables import read_table
from corpus_assets.store.boxes import BOXES, SIEVES
from corpus_assets.store.chunks import Facts, Store, chunk
from corpus_assets.store.manifests import Manifest

_ROWS, _CELL_CHARACTERS, _CELL_NUMBERS = 5, 200, 16
_BLOCKS, _BLOCK_TOKENS = 2, 160
_TABLE_OF = {"split_corpus": "split_table", "packed_blocks": "plan"}  # where a part names its table
_DISABLED = re.compile(unspellable_name(r"(\d+)"))  # a special token, as `stages.freeze` renames it


def sample_rows(store: Store, manifest: Manifest) -> list[dict[str, Any]]:
    """The first rows of a partition, with long cells cut short."""
    rows = _first_rows(store, manifest, manifest.parts[0]) if manifest.parts else []
    return [{name: _shorten(cell) for name, cell in row.items()} for row in rows[:_ROWS]]


def _first_rows(store: Store, manifest: Manifest, part: Facts) -> list[dict[str, Any]]:
    box = manifest.partition.box
    if box == "raw_text":
        return [{name: piece[name] for name in ("file", "first_line", "bytes", "digest")} for piece in part["pieces"]]
    if box in SIEVES:
        return _first_drops(store, manifest)
    if BOXES[box].is_dataset:
        return first_rows(store, part, _ROWS)
    if manifest.folder:
        with store.open(chunk(part["file"])) as file:
            return [{"tokens": np.frombuffer(file.read(4 * _CELL_NUMBERS + 4), manifest.counts["dtype"]).tolist()}]
    key = part["marks"][0] if box == "wwm_blocks" else part[_TABLE_OF.get(box, "key")]
    table = read_table(store, key)[:_ROWS]
    return [{name: _head(table[name][row]) for name in table.column_names} for row in range(len(table))]


def _first_drops(store: Store, manifest: Manifest) -> list[dict[str, Any]]:
    for part, table, clean in zip(manifest.parts, manifest.about["tables"], manifest.about["clean"], strict=True):
        if part["dropped"]:
            records = read_table(store, clean)
            firsts = np.flatnonzero(records["opens"].to_numpy())
            drops = read_table(store, table)[:_ROWS].to_pylist()
            return [drop | {"text": records["text"][firsts[drop["document"]]].as_py()} for drop in drops]
    return []


def _head(cell: Any) -> Any:
    """A whole book may be one cell, so lists are cut before they become Python objects."""
    return cell.values[: _CELL_NUMBERS + 1].to_pylist() if hasattr(cell, "values") else cell.as_py()


def _shorten(cell: Any) -> Any:
    if isinstance(cell, list):
        return " ".join(str(int(number)) for number in cell[:_CELL_NUMBERS]) + " …" * (len(cell) > _CELL_NUMBERS)
    if isinstance(cell, str):
        return cell[:_CELL_CHARACTERS] + "…" * (len(cell) > _CELL_CHARACTERS)
    return str(cell) if cell is not None and not abs(cell) < 1 << 53 else cell  # a browser would round it


def sample_blocks(output: Output, shard: Facts, shape: Shape) -> Facts:
    """How the first blocks begin, as words under whole-word masking and as tokens otherwise."""
    reference = cast(Transformers, load_engine(output.store, shape.profile, "transformers"))
    blocks = []
    for row in first_rows(output.store, shard, _BLOCKS):
        ids = np.array(row["input_ids"][:_BLOCK_TOKENS])
        continues = np.zeros(len(ids), bool)
        if shape.branch.wwm != "none":
            vocabulary = load_vocabulary(output.store, shape.profile)
            continues = vocabulary.is_piece[ids] | np.isin(np.arange(len(ids)), row.get("chinese_ref", []))
            continues[np.flatnonzero(np.array(row.get("segment_info", []))[: len(ids)] == 1)] = True
            ids = vocabulary.plain[ids]
        units: list[str] = []
        for text, joins in zip(reference.spell(ids.tolist()), continues, strict=True):
            if joins and units:
                units[-1] += text.strip()
            elif text:
                units.append(_DISABLED.sub(r"⟨\1⟩", text))
        blocks.append({"units": units, "tokens": len(row["input_ids"]), "cut": len(row["input_ids"]) > len(ids)})
    return {"blocks": blocks}
