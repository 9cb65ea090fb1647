"""Dataset cards. The front matter is what makes a folder load with `datasets.load_dataset`."""

import glob
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import starmap
from typing import Any

from corpus_assets.errors import CorpusError
from corpus_assets.store.chunks import chunk
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.names import config_name

SPLIT_NAMES = {"train": "train", "valid": "validation"}
CARD, ID_MAP = "README.md", "wwm_vocab.json"
NOTES_MARK = "<!-- A build keeps what you write below this line, and the keys that you add at the top. -->"
_MADE_WITH = "Made with corpus-assets."


def read_card(corpus: Corpus, dataset: str) -> str:
    return (corpus.store.read(f"datasets/{dataset}/{CARD}") or b"").decode(errors="surrogateescape")


def named_files(card: str, paths: Iterable[str]) -> list[str]:
    """Return those of the paths that a card of ours stands for: itself, its shards and its map of ids."""
    if _MADE_WITH not in card:
        return []
    configs = _front_and_notes(card)[0].get("configs", [])
    patterns = [pattern for config in configs[:1] for files in config["data_files"] for pattern in files["path"]]
    patterns += [CARD, ID_MAP] if ID_MAP in card else [CARD]
    return [path for path in paths if any(fnmatchcase(path, pattern) for pattern in patterns)]


def holds_only_notes(card: str) -> bool:
    return NOTES_MARK in card and _MADE_WITH not in card


def missing_sources(corpus: Corpus, manifests: list[Manifest]) -> list[str]:
    return sorted(corpus.listing.sources.keys() - {manifest.partition.source for manifest in manifests})


def write_card(corpus: Corpus, dataset: str, manifests: list[Manifest]) -> None:
    """Write or remove the card and the map of ids. What the user added to the card stays."""
    import yaml  # not at the top, so that `status` starts sooner

    store, filled, top = corpus.store, [manifest for manifest in manifests if manifest.parts], f"datasets/{dataset}"
    ours, old = store.written.names(top), read_card(corpus, dataset)
    if holds_only_notes(old):
        store.written.enter(top, ours := ours | {CARD})
    front, notes = _front_and_notes(old if CARD in ours else "")
    own_keys = {key: value for key, value in front.items() if key not in ("configs", "dataset_info")}
    front, body = (
        (_front_matter(filled), _body(dataset, filled, missing_sources(corpus, manifests))) if filled else ({}, "")
    )
    matter = yaml.safe_dump(front | own_keys, sort_keys=False, allow_unicode=True, default_style='"', width=9999)
    card = f"---\n{matter}---\n\n{body}\n{NOTES_MARK}\n{notes}".encode(errors="surrogateescape")
    made = filled[0].about.get("id_map") if filled else None
    files = ({CARD: card} if filled else {}) | ({ID_MAP: store.read(chunk(made))} if made else {})
    with store.written.changing(top, files) as before:
        for name in sorted(before | files.keys(), reverse=True):  # the card is last
            if content := files.get(name):
                store.write(f"{top}/{name}", content)
            elif name == CARD and (own_keys or notes.strip()):
                store.write(f"{top}/{name}", card)
            elif name not in files:
                store.delete(f"{top}/{name}")


def _front_and_notes(card: str) -> tuple[dict[str, Any], str]:
    """Return a card's front matter, and what the user wrote after the mark or, with no mark, after the tables."""
    import yaml

    matter = re.match(r"\ufeff?---\r?\n(.*?\n)---", card, re.DOTALL)
    try:
        front = yaml.load(matter[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if matter else {}
    except yaml.YAMLError as error:
        raise CorpusError(f"A dataset's README.md has front matter that is not YAML. Mend it: {error}") from None
    end = re.search(rf"{NOTES_MARK}\r?\n?", card) or re.search(r"\| setting \| value \|\r?\n(\|.*\n)*", card)
    return front if isinstance(front, dict) else {}, card[end.end() :] if end else ""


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
    patterns: dict[str, list[str]] = {split: [] for split in SPLIT_NAMES}
    for manifest in manifests:
        folder = glob.escape(config_name(manifest.partition.source))
        for split, paths in patterns.items():
            shards = [part for part in manifest.parts if part["split"] == split]
            paths += [
                f"data/{folder}/{split}-{numbers}.{shards[0]['ending']}" for numbers in _numbers_below(len(shards))
            ]
    return [{"split": SPLIT_NAMES[split], "path": paths} for split, paths in patterns.items() if paths]


def _numbers_below(count: int) -> Iterator[str]:
    """Yield patterns, in order, that fit the numbers of so many shards and no file of the user's beside them.

    >>> [*_numbers_below(1)], [*_numbers_below(12)], [*_numbers_below(1021)]
    (['000'], ['00[0-9]', '01[0-1]'], ['[0-9][0-9][0-9]', '10[0-1][0-9]', '1020'])
    """
    start = 0
    while start < count:
        digits = f"{start:03}"
        free = max(n for n in range(len(digits)) if start % 10**n == 0 and start + 10**n <= count)
        first = int(digits[-free - 1])
        last = min(first + (count - start) // 10**free - 1, 9)
        yield digits[: -free - 1] + (f"[{first}-{last}]" if last > first else str(first)) + "[0-9]" * free
        start += (last - first + 1) * 10**free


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
    lines = [f"# {_escape(dataset)}", "", f"{about['summary']} {_MADE_WITH}", ""]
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
