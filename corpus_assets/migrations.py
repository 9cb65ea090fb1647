"""Format version 1 of OUT, and the way from it to version 2. No other module knows an old format.

`_changes` works out the new files and writes nothing. Commands that only look read those from memory. `migrate` first
puts them all into the stamp, in one write that also raises the version, and then moves them to their places. So a
kill leaves either version 1 as it was, or version 2 with a list of what is still to be moved.

Version 1 was written by releases 0.1 and 0.2. Their steps have all been revised since, so each is computed again.
"""

import fnmatch
import io
import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from itertools import groupby, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from corpus_assets.storage import Store, chunk_path, content_digest, digest, open_store
from corpus_assets.storage.description import DESCRIPTION, MADE_WITH, Description, ShardEntry
from corpus_assets.storage.store import FORMAT_VERSION, STAMP
from corpus_assets.storage.written import WRITTEN, record_of

if TYPE_CHECKING:
    import pyarrow as pa

Json = dict[str, Any]
_MANIFESTS, _TOKENIZERS = "store/manifests", "store/tokenizers"
_TRAITS = {"splits_at_seams": "splits_at_spaces", "seams": "split_points", "more_seams": "extra_split_points"}
_QUEUE = """\
concurrency:  # one build at a time has the lock, so the others wait in the queue
  pools:
    granularity: run
    default_limit: 1
"""


class _Changes(NamedTuple):
    files: dict[str, str | None]  # their new text, or None for those that go
    tables: dict[str, Callable[[], bytes | None]]  # these only gain columns, so version 1 can still read them


def open_out(out: Path | str) -> Store:
    """Return the store of an OUT of any version, to be read as one of the present version. It writes nothing."""
    store = open_store(out)
    files, tables = _changes(store)
    if files:
        store.shadows = {name: partial(_encoded, text) for name, text in files.items()} | tables
    return store


def migrate(out: Path | str) -> None:
    """Bring an OUT to the present version. Whatever is going to write to it calls this first."""
    store = open_store(out)
    if store.format_version() in (None, FORMAT_VERSION) and not _changes(store).files:
        return
    with store.lock():
        files, tables = _changes(store)
        for name, convert in tables.items():
            content = convert()
            if content:
                store.write(name, content)
        store.write_json(STAMP, {"format_version": FORMAT_VERSION, "to_move": files})
        store.each(partial(_move, store), files.items())
        store.write_json(STAMP, {"format_version": FORMAT_VERSION})


def description_in_card(card: str, files: Collection[str]) -> Description | None:
    """Return what a dataset's card tells, given its files. Version 1 had no dataset.json; people train on copies."""
    import yaml

    matter = re.match(r"(?s)\ufeff?---\n(.*?\n)---", card.replace("\r\n", "\n"))
    entries = re.split(r"(?m)^(?=[^\s-])", matter[1]) if matter else []
    try:  # only our own keys are parsed, since the user's may be anything
        front = yaml.safe_load("".join(entry for entry in entries if re.match(r'"?(configs|dataset_info)"?:', entry)))
        infos = {info["config_name"]: info for info in front["dataset_info"]}
        contents = {
            name: re.fullmatch(r"settings \w+, content (\w+)", info["description"]) for name, info in infos.items()
        }
        if not all(contents.values()):
            return None
        configs = [config for config in front["configs"] if config["config_name"] != "default"] or front["configs"]
        title = re.search(r"(?m)^# (.*?)\r?$", card)
        return Description(
            made_with=MADE_WITH,
            dataset=re.sub(r"&#(\d+);", lambda code: chr(int(code[1])), title[1]) if title else "",
            columns={feature["name"]: str(feature.get("dtype", "list")) for feature in infos["default"]["features"]},
            content=infos["default"]["description"].rpartition(" ")[2],
            sources={unquote(name): found[1] for name, found in contents.items() if found and name != "default"},
            notes=["README.md", "wwm_vocab.json"] if "wwm_vocab.json" in card else ["README.md"],
            shards=[shard for config in configs for shard in _shards_in(config, files)],
        )
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        return None


def _shards_in(config: Json, files: Collection[str]) -> Iterator[ShardEntry]:
    source = None if config["config_name"] == "default" else unquote(config["config_name"])
    for split in config["data_files"]:
        for pattern in split["path"]:
            yield from (ShardEntry(path=path, source=source, split=split["split"]) for path in _paths(pattern, files))


def _paths(pattern: str, files: Collection[str]) -> list[str]:
    """Return the shards that a pattern stands for, whether or not they are there. Release 0.1 left the numbers open.

    >>> _paths("data/a[[]1]/train-0[0-1]9.parquet", [])
    ['data/a[1]/train-009.parquet', 'data/a[1]/train-019.parquet']
    """
    if "???" in pattern:
        return sorted(fnmatch.filter(files, pattern))
    choices = [
        [*map(str, range(int(low), int(high) + 1))] if low else [escaped or plain]
        for low, high, escaped, plain in re.findall(r"\[(\d)-(\d)]|\[(.)]|(.)", pattern)
    ]
    return [*map("".join, product(*choices))]


def _encoded(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _move(store: Store, file: tuple[str, str | None]) -> None:
    name, text = file
    if text is None:
        store.delete(name)
    else:
        store.write_text(name, text)


def _changes(store: Store) -> _Changes:
    stamp = store.read_json(STAMP) or {}
    if "to_move" in stamp:
        return _Changes(stamp["to_move"], {})
    changes = _Changes({}, {})
    manifests: dict[str, Json] = {}
    if stamp.get("format_version") != FORMAT_VERSION:  # the stamp may be gone with the store, or be empty
        manifests = _old_manifests(store)
        stored = _record(store) | _tokenizers(store) | _converted(store, manifests, changes.tables)
        changes.files.update({name: None if value is None else json.dumps(value) for name, value in stored.items()})
        changes.files.update(_dagster_settings(store))
    changes.files.update(_written(store, [*manifests.values()]))
    return changes


# What flags and the UI had added, and what was known of tokenizers and attempts


def _record(store: Store) -> dict[str, Json | None]:
    names = {key: f"store/{key}.json" for key in ("request", "overrides", "sizes")}
    record = {key: store.read_json(name) for key, name in names.items()}
    record = {key: value for key, value in record.items() if value is not None}
    files: dict[str, Json | None] = {"store/record.json": record, **dict.fromkeys(names.values())} if record else {}
    attempts = store.read_json("store/attempts.json")
    if attempts:
        defaults = {"tries": 1, "retry_at": None, "is_latest": False}
        files["store/attempts.json"] = {source: defaults | attempt for source, attempt in attempts.items()}
    return files


def _tokenizers(store: Store) -> dict[str, Json | None]:
    files: dict[str, Json | None] = {}
    for name in store.names(_TOKENIZERS):
        traits = store.read_json(f"{_TOKENIZERS}/{name}") if name.endswith(".profile.json") else None
        if traits:
            files[f"{_TOKENIZERS}/{name.replace('.profile.', '.traits.')}"] = _renamed(traits, **_TRAITS)
            files[f"{_TOKENIZERS}/{name}"] = None
    return files


def _dagster_settings(store: Store) -> dict[str, str]:
    """Add the queue to a dagster.yaml that is as a build wrote it before there was one."""
    name = "dagster_home/dagster.yaml"
    text = (store.read(name) or b"").decode(errors="replace")
    is_unedited = text.startswith("telemetry:") and text.endswith("failure: 7\n") and "concurrency" not in text
    return {name: text + _QUEUE} if is_unedited else {}


# Manifests


def _old_manifests(store: Store) -> dict[str, Json]:
    names = [f"{_MANIFESTS}/{name}" for name in store.names(_MANIFESTS)]
    found = zip(names, store.each(store.read_json, names), strict=True)
    return {name: manifest for name, manifest in found if manifest and "recipe" in manifest}


def _converted(store: Store, old: dict[str, Json], tables: dict[str, Callable[[], bytes | None]]) -> dict[str, Json]:
    """Return the manifests in their new form, with the receipts and the lists of files that they need."""
    new = {name: _manifest(store, manifest) for name, manifest in old.items()}
    files = _add_holdings(old, new)
    versions = {(_step(old[name]), digest(old[name]["parts"])): digest(new[name]["parts"]) for name in old}
    for manifest in new.values():
        for name, version in manifest["inputs"].items():
            manifest["inputs"][name] = versions.get((name.partition("/")[0], version), version)
    published = [
        chunk_path(f"{key}.json") for manifest in old.values() if manifest["folder"] for key in manifest["keys"]
    ]
    for name, receipt in zip(published, store.each(store.read_json, published), strict=True):
        if receipt:
            files[name] = _renamed(receipt, facts="result")
    tables.update(_dropped_lists(store, old))
    tables.update(_outlines(store, old))
    return files | new


def _step(manifest: Json) -> str:
    return str(manifest["partition"]["box"])


def _manifest(store: Store, old: Json) -> Json:
    step, source = _step(old), old["partition"]["source"]
    name = source.removeprefix("mix/") if source.startswith("mix/") else ""
    about = _about(step, old)
    is_compact = "records_cut" in old["counts"] or step == "wwm_blocks"
    parts = [_part(store, step, part, old["about"], is_compact) for part in old["parts"]]
    return {
        "partition": _renamed(old["partition"], box="step") | {"source": "" if name else source, "name": name},
        "parts": parts,
        "counts": _counts(old),
        "compared": about.pop("compared", {}),
        "about": about,
        "rows": sum(part.get("rows", 0) for part in parts),
        "cache_key": old["recipe"],
        "inputs": _inputs(old),
        **{key: old[key] for key in ("fingerprint", "keys", "made_ns")},
    }


def _inputs(old: Json) -> dict[str, str]:
    """Return a manifest's inputs, where those of another source are now named by their step and their source."""
    step, source = _step(old), old["partition"]["source"]
    if step in ("mix_shards", "mix_megatron"):
        above = "block_shards" if step == "mix_shards" else "tokenized"
        is_the_mix = {name: step == "mix_megatron" and name == "mix_shards" for name in old["inputs"]}
        return {name if is_the_mix[name] else f"{above}/{name}": version for name, version in old["inputs"].items()}
    compared = old["about"].get("signatures", {})
    return {
        **old["inputs"],
        **{f"signatures/{other}": version for other, version in compared.items() if other != source},
    }


def _part(store: Store, step: str, part: Json, about: Json, is_compact: bool) -> Json:
    match step:
        case "raw_text":
            return _renamed(part, pieces="slices")
        case "filtered_out":
            return part | {"languages": about.get("languages", ["en"])}
        case "signatures":
            return _renamed(part, clean="text")
        case "split_corpus" | "tokenized":
            return _chunk(part, is_compact=False)
        case "packed_blocks" | "wwm_blocks":
            return _renamed(part, sides="chunks") | {"chunks": [_chunk(chunk, is_compact) for chunk in part["sides"]]}
        case "bin" | "megatron" if "digest" not in part:
            path = chunk_path(part["file"])
            return part | {"digest": _hash_of(store, path, str(store.stat(path)))}
    return part


def _chunk(old: Json, is_compact: bool) -> Json:
    without_passages = {"has_lines": False, "gaps": [0, 0], "gap": 0, "goes_on": False}
    chunk = without_passages | _renamed(old, clean="text", pieces="fragments")
    if "document_stream" in chunk:
        in_documents = chunk.pop("document_stream")
        chunk |= {"form": "rows"} if is_compact else {"form": "documents", "stream": in_documents}
    return chunk


def _counts(old: Json) -> Json:
    if "tables" not in old["about"]:  # it is no drop list
        return dict(old["counts"])
    counts = {key: old["counts"][key] for key in ("records_dropped", "dropped")}
    return counts | {"tally": {key: value for key, value in old["counts"].items() if key not in counts}}


def _about(step: str, old: Json) -> Json:
    about = _renamed(old["about"], clean="text", profile="traits")
    for key in ("signatures", "languages"):
        about.pop(key, None)
    if step == "raw_text":
        about.setdefault("passed_over", {})
    if step == "clean_corpus" and not about.pop("has_options", False):  # its examples were filed by other names
        about["changes"] = {}
    if step in ("contaminated", "duplicates") and old["keys"]:
        about["ngrams"] = old["keys"][0]
    if "summary" in about:
        about = {"dates": [], "like_json": []} | about
    if "traits" in about:
        about["traits"] = _renamed(about["traits"], **_TRAITS)
    return about


def _add_holdings(old: dict[str, Json], new: dict[str, Json]) -> dict[str, Json]:
    """Note in each new manifest whose text it holds, and return the lists of files that the notes refer to.

    No rule counts as applied, since those releases let text through.
    """
    by_place = {(_step(manifest), *_place(manifest)): name for name, manifest in old.items()}
    lists: dict[str, Json] = {}

    @cache
    def holdings(name: str) -> Json:
        manifest = old[name]
        if manifest.get("holdings"):
            return dict(manifest["holdings"])
        source, branch, size = _place(manifest)
        if _step(manifest) == "raw_text":
            contents = _contents(manifest)
            lists[f"store/files/{digest(contents)}.json"] = contents
            return {source: {"files": digest(contents), "rules": []}}
        held: Json = {}
        for input_name, version in _inputs(manifest).items():
            step, _, other = input_name.partition("/")
            if other and not source.startswith("mix/"):  # it was only compared with that source
                continue
            places = [(step, other or source, *rest) for rest in ((branch, size), (branch, 0), ("", 0))]
            above = next((by_place[place] for place in places if place in by_place), None)
            if above and (step == "raw_text" or digest(old[above]["parts"]) == version):
                held |= holdings(above)
            else:  # it was made from an earlier state of that input, whose files are not known
                held |= {
                    lost: {"files": "unknown", "rules": []}
                    for lost in (holdings(above) if above else [other or source])
                }
        return held

    for name, manifest in new.items():
        manifest["holdings"] = holdings(name)
    return lists


def _place(manifest: Json) -> tuple[str, str, int]:
    partition = manifest["partition"]
    return partition["source"], partition["branch"], partition["size"]


def _contents(raw_text: Json) -> Json:
    slices = (piece for chunk in raw_text["parts"] for piece in chunk["pieces"])
    files = groupby(slices, lambda piece: (piece["file"], piece.get("archive", piece["file"])))
    return {
        name: {"raw_file": raw_file, "digest": digest([piece["digest"] for piece in pieces])}
        for (name, raw_file), pieces in files
    }


@cache
def _hash_of(store: Store, name: str, stat: str) -> str:
    """Hash a file, once for each `stat` of it."""
    try:
        with store.open(name) as file:
            return content_digest(file)
    except FileNotFoundError:
        return ""


def _renamed(values: Json, **names: str) -> Json:
    return {names.get(key, key): value for key, value in values.items()}


# Tables, for `dropped` and `trace`


def _dropped_lists(store: Store, manifests: dict[str, Json]) -> dict[str, Callable[[], bytes | None]]:
    """Release 0.1 did not store why cleaning dropped a line."""

    def with_reasons(table: "pa.Table") -> Json:
        return {"reason": ["bad_record" if problem else "empty" for problem in table["problem"].to_pylist()]}

    cleaned = [
        part for manifest in manifests.values() if _step(manifest) == "clean_corpus" for part in manifest["parts"]
    ]
    keys = [
        digest(part["key"], "dropped") for part in cleaned if "has_lines" not in part and any(part["dropped"].values())
    ]
    return {chunk_path(f"{key}.arrow"): partial(_with_columns, store, key, with_reasons) for key in keys}


def _outlines(store: Store, manifests: dict[str, Json]) -> dict[str, Callable[[], bytes | None]]:
    """The outline of a chunk of documents now says where each row lies among its tokens."""
    traits = {_place(old): old["about"]["profile"] for old in manifests.values() if _step(old) == "block_shards"}
    tables: dict[str, Callable[[], bytes | None]] = {}
    for plan in manifests.values():
        if _step(plan) == "packed_blocks" and "records_cut" not in plan["counts"] and _place(plan) in traits:
            for chunk in (chunk for shard in plan["parts"] for chunk in shard["sides"]):
                spans = partial(_row_spans, store, chunk, traits[_place(plan)])
                tables[chunk_path(f"{chunk['outline']}.arrow")] = partial(_with_columns, store, chunk["outline"], spans)
    return tables


def _row_spans(store: Store, chunk: Json, traits: Json, outline: "pa.Table") -> Json:
    """Version 1 had the tokens of rows. A document swapped those of its first word, or had a column of its own."""
    import numpy as np
    import pyarrow.compute as pc

    if "opens" in outline.column_names:
        opens = outline["opens"].to_numpy()
    else:
        mask = _table(store, chunk["split_table"])
        is_chosen = mask["kept"].to_numpy() & (mask["valid"].to_numpy() == (chunk["split"] == "valid"))
        opens = mask["opens"].to_numpy()[is_chosen]
    first_words = outline["first_word"].to_numpy()
    if "document" in outline.column_names:
        counts = pc.list_value_length(outline["document"]).to_numpy()
        has_own, overlaps = opens | (counts > 0), np.where(opens, 0, first_words)
        has_own[0] = True
    else:
        swapped = pc.list_value_length(outline["opening"]).to_numpy() - first_words
        counts = outline["count"].to_numpy() + opens * swapped
        has_own, overlaps = np.ones(len(opens), bool), np.zeros(len(opens), int)
    closes = np.append(opens[has_own][1:], not chunk.get("goes_on"))
    closing = len(traits["suffix"]) + len(traits["end"] or ())
    offsets = np.append(0, np.cumsum(counts[has_own] + opens[has_own] * len(traits["prefix"]) + closes * closing))
    owners = np.cumsum(has_own) - 1
    document_starts = np.maximum.accumulate(offsets[owners] * opens)
    starts = np.maximum(offsets[owners] - overlaps * has_own, document_starts)
    return {"start": starts.astype(np.int32), "end": offsets[owners + 1].astype(np.int32)}


def _table(store: Store, key: str) -> "pa.Table":
    import pyarrow as pa

    with store.open(chunk_path(f"{key}.arrow")) as file:
        return pa.ipc.open_file(file.read()).read_all()


def _with_columns(store: Store, key: str, columns_for: Callable[["pa.Table"], Json]) -> bytes | None:
    import pyarrow as pa

    try:
        table = _table(store, key)
        columns = columns_for(table)
    except (FileNotFoundError, pa.ArrowInvalid):  # it was lost already
        return None
    for name, values in columns.items():
        if name not in table.column_names:
            table = table.append_column(name, [values])
    file = io.BytesIO()
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


# The record of written files, which outlives the store


def _written(store: Store, manifests: list[Json]) -> dict[str, str]:
    """Release 0.1 kept no such record, and 0.2 noted in the report where RAW was."""
    if store.written.raw() or store.written.is_a_users_file():
        return {}
    noted = re.search(rb'<meta name="raw" content="(\w+)">', store.read("report.html") or b"")
    folders = store.written.by_folder()
    if folders is None:
        folders = _vouched_for(store, manifests)
    elif not noted:
        return {}
    return {WRITTEN: record_of(folders, noted[1].decode() if noted else None).decode()} if folders else {}


def _vouched_for(store: Store, manifests: list[Json]) -> dict[str, list[str]]:
    """Return the files that the manifests name, or else that a card of ours does."""
    names = store.names("datasets")
    if not manifests and any(name.partition("/")[2] == DESCRIPTION for name in names):
        return {}
    folders = {old["folder"]: [part["name"] for part in old["parts"]] for old in manifests if old["folder"]}
    for dataset in [name.removesuffix("/README.md") for name in names if re.fullmatch(r"[^/]+/README\.md", name)]:
        top = f"datasets/{dataset}"
        description = description_in_card(
            (store.read(f"{top}/README.md") or b"").decode(errors="replace"), store.names(top)
        )
        if not description or description["dataset"] != dataset:  # a copy under another name is the user's
            continue
        folders[top] = description["notes"]
        contents = description["sources"] or {"": description["content"]}
        places = {shard["source"] or "": shard["path"].rpartition("/")[0] for shard in description["shards"]}
        for source, content in contents.items():
            folder = f"{top}/{places.get(source, '')}"
            if folder not in folders and re.fullmatch(r"data(/(?!\.\.$)[^/]+)?", places.get(source, "")):
                folders[folder] = _shards_with(store, folder, content)
    return folders


def _shards_with(store: Store, folder: str, content: str) -> list[str]:
    """Return the first shards of each split whose hashes give the one on the card, or none."""

    def of_split(split: str) -> list[str]:
        names = [name for name in store.names(folder) if re.fullmatch(rf"{split}-\d+\.(parquet|json\.gz)", name)]
        return sorted(names, key=lambda name: (len(name), name))

    train, valid = of_split("train"), of_split("valid")
    paths = {name: f"{folder}/{name}" for name in train + valid}
    hashes = {name: _hash_of(store, path, str(store.stat(path))) for name, path in paths.items()}
    for train_count, valid_count in product(range(len(train), -1, -1), range(len(valid), -1, -1)):
        shards = train[:train_count] + valid[:valid_count]
        if digest([hashes[name] for name in shards]) == content:
            return shards
    return []
