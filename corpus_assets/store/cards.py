"""Dataset cards. The front matter is what makes a folder load with `datasets.load_dataset`."""

import glob
import re
from itertools import starmap
from typing import Any

from corpus_assets.store.chunks import chunk
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.names import config_name

SPLIT_NAMES = {"train": "train", "valid": "validation"}
CARD, ID_MAP = "README.md", "wwm_vocab.json"


def read_card(corpus: Corpus, dataset: str) -> str:
    return (corpus.store.read(f"datasets/{dataset}/{CARD}") or b"").decode(errors="replace")


def folders_named(card: str) -> set[str]:
    """The folders under data/ that a card of ours describes."""
    import yaml  # not at the top, so that `status` starts sooner

    return set(map(yaml.safe_load, re.findall(r'^- "config_name": (".*")$', card, re.MULTILINE))) - {"default"}


def missing_sources(corpus: Corpus, manifests: list[Manifest]) -> list[str]:
    return sorted(corpus.listing.sources.keys() - {manifest.partition.source for manifest in manifests})


def write_card(corpus: Corpus, dataset: str, manifests: list[Manifest]) -> None:
    import yaml

    store, filled = corpus.store, [manifest for manifest in manifests if manifest.parts]
    card, id_map = (f"datasets/{dataset}/{name}" for name in (CARD, ID_MAP))
    if made := filled and filled[0].about.get("id_map"):
        if content := store.read(chunk(made)):
            store.write(id_map, content)
    elif store.mark(id_map):
        store.delete(id_map)
    if filled:
        front = yaml.safe_dump(
            _front_matter(filled), sort_keys=False, allow_unicode=True, default_style='"', width=9999
        )
        body = _body(dataset, filled, missing_sources(corpus, manifests))
        store.write_text(card, f"---\n{front}---\n\n{body}")
    else:
        store.delete(card)


def version_note(manifests: list[Manifest]) -> str:
    content = digest([part["digest"] for manifest in manifests for part in manifest.parts])
    return f"settings {manifests[0].about['kind']}, content {content}"


def _front_matter(manifests: list[Manifest]) -> dict[str, Any]:
    configs = {"default": manifests} | {config_name(m.partition.source): [m] for m in manifests}
    return {
        "configs": [{"config_name": name, "data_files": _data_files(group)} for name, group in configs.items()],
        "dataset_info": [
            {
                "config_name": name,
                # `datasets` caches by the front matter, so it must change whenever the data does.
                "description": version_note(group),
                "features": _features(group),
            }
            for name, group in configs.items()
        ],
    }


def _data_files(manifests: list[Manifest]) -> list[dict[str, Any]]:
    patterns: dict[str, dict[str, None]] = {split: {} for split in SPLIT_NAMES}
    for manifest in manifests:
        folder = glob.escape(config_name(manifest.partition.source))
        for part in manifest.parts:
            # One pattern for each number of digits, or shard 1000 would sort before shard 101.
            patterns[part["split"]][f"data/{folder}/{re.sub(r'[0-9]', '?', part['name'])}"] = None
    return [{"split": SPLIT_NAMES[split], "path": list(paths)} for split, paths in patterns.items() if paths]


def _features(manifests: list[Manifest]) -> list[dict[str, str]]:
    """See `stages.looks` for why a column of dates is called JSON."""
    dates, like_json = ({name for m in manifests for name in m.about.get(key, ())} for key in ("dates", "like_json"))
    columns = manifests[0].about["columns"] | dict.fromkeys(dates - like_json, "json")
    return [*starmap(_feature, columns.items())]


def _feature(name: str, kind: str) -> dict[str, str]:
    inner = re.fullmatch(r"list<(\w+)>", kind)
    return {"name": name, "list": inner[1]} if inner else {"name": name, "dtype": kind}


def _body(dataset: str, manifests: list[Manifest], missing: list[str]) -> str:
    about = manifests[0].about
    lines = [f"# {_escape(dataset)}", "", f"{about['summary']} Made with corpus-assets.", ""]
    if missing:
        lines += [
            f"**Partial.** These sources have not been built with these settings: {', '.join(map(_escape, missing))}.",
            "",
        ]
    lines += ["The default config holds every source, and each source is also a config of its own.", ""]
    lines += ["| config | train rows | validation rows |", "|---|--:|--:|"]
    for manifest in manifests:
        rows = [manifest.counts[split] for split in SPLIT_NAMES]
        lines.append(f"| {_escape(config_name(manifest.partition.source))} | {rows[0]:,} | {rows[1]:,} |")
    lines += ["", "| setting | value |", "|---|---|"]
    lines += [f"| {_escape(name)} | {_escape(repr(value))} |" for name, value in about["settings"].items()]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$#!\x00-\x1f]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"&#{ord(match[0])};", text)
