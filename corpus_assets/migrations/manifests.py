"""Manifests, whose keys have new names, and which now note whose text they hold."""

from functools import cache
from itertools import groupby
from typing import Any

from corpus_assets.storage import Store, chunk_path, digest

Json = dict[str, Any]
_MANIFESTS = "store/manifests"
TRAITS = {"splits_at_seams": "splits_at_spaces", "seams": "split_points", "more_seams": "extra_split_points"}


def old_manifests(store: Store) -> dict[str, Json]:
    names = [f"{_MANIFESTS}/{name}" for name in store.names(_MANIFESTS)]
    found = zip(names, store.each(store.read_json, names), strict=True)
    return {name: manifest for name, manifest in found if manifest and "recipe" in manifest}


def converted(store: Store, old: dict[str, Json]) -> dict[str, Json]:
    """Return the manifests in their new form, with the receipts and the lists of files that they need."""
    new = {name: _manifest(store, manifest) for name, manifest in old.items()}
    files = _add_holdings(old, new)
    versions = {(step_of(old[name]), digest(old[name]["parts"])): digest(new[name]["parts"]) for name in old}
    for manifest in new.values():
        for name, version in manifest["inputs"].items():
            manifest["inputs"][name] = versions.get((name.partition("/")[0], version), version)
    published = [
        chunk_path(f"{key}.json") for manifest in old.values() if manifest["folder"] for key in manifest["keys"]
    ]
    for name, receipt in zip(published, store.each(store.read_json, published), strict=True):
        if receipt:
            files[name] = renamed(receipt, facts="result")
    return files | new


def step_of(manifest: Json) -> str:
    return str(manifest["partition"]["box"])


def _manifest(store: Store, old: Json) -> Json:
    step, source = step_of(old), old["partition"]["source"]
    name = source.removeprefix("mix/") if source.startswith("mix/") else ""
    about = _about(step, old)
    is_compact = "records_cut" in old["counts"] or step == "wwm_blocks"
    parts = [_part(store, step, part, old["about"], is_compact) for part in old["parts"]]
    return {
        "partition": renamed(old["partition"], box="step") | {"source": "" if name else source, "name": name},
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
    step, source = step_of(old), old["partition"]["source"]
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
            return renamed(part, pieces="slices")
        case "filtered_out":
            return part | {"languages": about.get("languages", ["en"])}
        case "signatures":
            return renamed(part, clean="text")
        case "split_corpus" | "tokenized":
            return _chunk(part, is_compact=False)
        case "packed_blocks" | "wwm_blocks":
            return renamed(part, sides="chunks") | {"chunks": [_chunk(chunk, is_compact) for chunk in part["sides"]]}
        case "bin" | "megatron" if "digest" not in part:
            return part | {"digest": hash_of(store, chunk_path(part["file"]))}
    return part


def _chunk(old: Json, is_compact: bool) -> Json:
    without_passages = {"has_lines": False, "gaps": [0, 0], "gap": 0, "goes_on": False}
    chunk = without_passages | renamed(old, clean="text", pieces="fragments")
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
    about = renamed(old["about"], clean="text", profile="traits")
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
        about["traits"] = renamed(about["traits"], **TRAITS)
    return about


def _add_holdings(old: dict[str, Json], new: dict[str, Json]) -> dict[str, Json]:
    """Note in each new manifest whose text it holds, and return the lists of files that the notes refer to.

    No rule counts as applied, since those releases let text through.
    """
    by_place = {(step_of(manifest), *place_of(manifest)): name for name, manifest in old.items()}
    lists: dict[str, Json] = {}

    @cache
    def holdings(name: str) -> Json:
        manifest = old[name]
        if manifest.get("holdings"):
            return dict(manifest["holdings"])
        source, branch, size = place_of(manifest)
        if step_of(manifest) == "raw_text":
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


def place_of(manifest: Json) -> tuple[str, str, int]:
    partition = manifest["partition"]
    return partition["source"], partition["branch"], partition["size"]


def _contents(raw_text: Json) -> Json:
    slices = (piece for chunk in raw_text["parts"] for piece in chunk["pieces"])
    files = groupby(slices, lambda piece: (piece["file"], piece.get("archive", piece["file"])))
    return {
        name: {"raw_file": raw_file, "digest": digest([piece["digest"] for piece in pieces])}
        for (name, raw_file), pieces in files
    }


def hash_of(store: Store, name: str) -> str:
    """Hash a file, unless it is as it was when it was last hashed."""
    return _hash_of(store, name, str(store.stat(name)))


@cache
def _hash_of(store: Store, name: str, stat: str) -> str:
    return store.digest_of(name) or ""


def renamed(values: Json, **names: str) -> Json:
    return {names.get(key, key): value for key, value in values.items()}
