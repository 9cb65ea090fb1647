"""Dataset cards. The front matter is what makes a folder load with `datasets.load_dataset`."""

import glob
import re
from collections.abc import Iterator
from itertools import starmap
from typing import Any

from corpus_assets.store.chunks import chunk
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.identity import digest
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.names import config_name

SPLIT_NAMES = {"train": "train", "valid": "validation"}
CARD, ID_MAP = "README.md", "wwm_vocab.json"
NOTES_MARK = "<!-- Your own text goes below this line. A build keeps it, and the keys that you add at the top. -->"
_MADE_WITH = "Made with corpus-assets."
_OUR_KEYS = re.compile(r'"?(configs|dataset_info)"?:')
_OUR_TEXT = re.compile(
    rf"(?m)(?:\A\n*# .*|^.* {_MADE_WITH}|^\*\*Partial\.\*\* .*|^The default config holds every source.*"
    r"|^\| (?:config \| train rows|setting \| value) .*(?:\n\|.*)*)$\n*"
)


def read_card(corpus: Corpus, dataset: str) -> str:
    return (corpus.store.read(f"datasets/{dataset}/{CARD}") or b"").decode(errors="surrogateescape")


def described_configs(card: str) -> dict[str, tuple[list[str], str]]:
    """Return, for each source of a card of ours, the patterns of its shards and the digest of their digests."""
    import yaml  # not at the top, so that `status` starts sooner

    ours = "".join(entry for entry in _parts(card)[0] if _OUR_KEYS.match(entry))
    try:
        front = yaml.safe_load(ours) if _MADE_WITH in card else {}
        contents = {info["config_name"]: info["description"].rpartition(" ")[2] for info in front["dataset_info"]}
        return {
            name: ([pattern for files in config["data_files"] for pattern in files["path"]], contents[name])
            for config in front["configs"]
            if (name := config["config_name"]) != "default"
        }
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        return {}


def notes_beside(card: str) -> list[str]:
    """Return the files beside the shards that a card of ours stands for."""
    return ([CARD, ID_MAP] if ID_MAP in card else [CARD]) if _MADE_WITH in card else []


def is_card_of(card: str, dataset: str) -> bool:
    """Return whether a build wrote this card for this dataset, and not for the one that it is a copy of."""
    return _MADE_WITH in card and f"# {_escape(dataset)}" in card.splitlines()


def users_part(card: str) -> tuple[str, str]:
    """Return the keys and the text that the user added to a card, as they were typed."""
    entries, body = _parts(card)
    above, _, below = body.replace("\r\n", "\n").partition(f"{NOTES_MARK}\n")
    added = (_OUR_TEXT.sub("", above, count=6) if _MADE_WITH in above else above).strip("\n")
    return "".join(entry for entry in entries if not _OUR_KEYS.match(entry)), (f"\n{added}\n" if added else "") + below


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
    own_keys, notes = users_part(old if CARD in ours else "")
    matter = body = ""
    if filled:
        matter = yaml.safe_dump(
            _front_matter(filled), sort_keys=False, allow_unicode=True, default_style='"', width=9999
        )
        body = _body(dataset, filled, missing_sources(corpus, manifests))
    card = f"---\n{matter}{own_keys}---\n\n{body}\n{NOTES_MARK}\n{notes}".encode(errors="surrogateescape")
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


def _parts(card: str) -> tuple[list[str], str]:
    """Return the top-level entries of a card's front matter, and the text after it."""
    if not (matter := re.match(r"(?s)\ufeff?---\r?\n(|.*?\n)---(?:\r?\n|\Z)", card)):
        return [], card
    return [*filter(None, re.split(r"(?m)^(?=[^\s-])", matter[1]))], card[matter.end() :]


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
