"""Dataset cards. The front matter is what makes a folder load with `datasets.load_dataset`."""

import glob
import re
from collections.abc import Iterator
from itertools import starmap
from typing import Any

from corpus_assets.description import PAGED
from corpus_assets.engine import Corpus, SplitName
from corpus_assets.publish.shares import shares_tables
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.storage import digest
from corpus_assets.storage.names import config_name

SPLIT_NAMES: dict[SplitName, str] = {"train": "train", "valid": "validation"}
_OF_SPEED = ("engine", "extra_split_points")  # traits that change no row
CARD, ID_MAP = "README.md", "wwm_vocab.json"
NOTES_MARK = "<!-- Your own text goes below this line. A build keeps it, and the keys that you add at the top. -->"
_MADE_WITH = "Made with corpus-assets."
_OUR_KEYS = re.compile(r'"?(configs|dataset_info)"?:')
_OUR_TEXT = re.compile(
    rf"(?m)(?:\A\n*# .*|^.* {_MADE_WITH}|^\*\*Partial\.\*\* .*|^The default config holds every source.*"
    r"|^\| (?:config \| train rows|source \| tokens available|stage \| first row|setting \| value) .*(?:\n\|.*)*)$\n*"
)


def read_card(corpus: Corpus, dataset: str) -> str:
    return (corpus.store.read(f"datasets/{dataset}/{CARD}") or b"").decode(errors="surrogateescape")


def users_part(card: str) -> tuple[str, str]:
    """Return the keys and the text that the user added to a card, as they were typed."""
    entries, body = _parts(card)
    above, _, below = body.replace("\r\n", "\n").partition(f"{NOTES_MARK}\n")
    added = (_OUR_TEXT.sub("", above, count=6) if _MADE_WITH in above else above).strip("\n")
    return "".join(entry for entry in entries if not _OUR_KEYS.match(entry)), (f"\n{added}\n" if added else "") + below


def holds_only_notes(card: str) -> bool:
    return NOTES_MARK in card and _MADE_WITH not in card


def missing_sources(corpus: Corpus, manifests: list[DatasetManifest]) -> list[str]:
    missing = corpus.listing.sources.keys() - {manifest.partition.source for manifest in manifests}
    return [] if manifests[0].partition.name else sorted(missing)


def card_text(corpus: Corpus, dataset: str, manifests: list[DatasetManifest], old: str) -> bytes | None:
    """Return a dataset's card, with what the user added to the `old` one. With neither rows nor notes it has none."""
    import yaml  # not at the top, so that `status` starts sooner

    filled = [manifest for manifest in manifests if manifest.parts]
    own_keys, notes = users_part(old)
    if not (filled or own_keys or notes.strip()):
        return None
    matter = body = ""
    if filled:
        front = _front_matter(filled)
        matter = yaml.safe_dump(front, sort_keys=False, allow_unicode=True, default_style='"', width=9999)
        body = _body(corpus, dataset, filled, missing_sources(corpus, manifests))
    return f"---\n{matter}{own_keys}---\n\n{body}\n{NOTES_MARK}\n{notes}".encode(errors="surrogateescape")


def _parts(card: str) -> tuple[list[str], str]:
    """Return the top-level entries of a card's front matter, and the text after it."""
    if not (matter := re.match(r"(?s)\ufeff?---\r?\n(|.*?\n)---(?:\r?\n|\Z)", card)):
        return [], card
    return [*filter(None, re.split(r"(?m)^(?=[^\s-])", matter[1]))], card[matter.end() :]


def content_of(manifests: list[DatasetManifest]) -> str:
    shards = [shard for manifest in manifests for shard in manifest.parts]
    kind = PAGED if any("has_pages" in shard for shard in shards) else ""
    return kind + digest([shard["digest"] for shard in shards])


def settings_of(manifest: DatasetManifest) -> str:
    """Hash only what the card shows. With a hash of the private settings, a reader could test a guess of them."""
    about = manifest.about
    traits = about.get("traits") and {name: value for name, value in about["traits"].items() if name not in _OF_SPEED}
    return digest(about["settings"], about["columns"], traits, about.get("shard_format"))


def _front_matter(manifests: list[DatasetManifest]) -> dict[str, Any]:
    configs = {"default": manifests} | {config_name(m.partition.source): [m] for m in manifests if not m.partition.name}
    return {
        "configs": [{"config_name": name, "data_files": _data_files(group)} for name, group in configs.items()],
        "dataset_info": [
            {
                "config_name": name,
                # `datasets` caches by the front matter, so it must change whenever the data does.
                "description": f"settings {settings_of(group[0])}, content {content_of(group)}",
                "features": _features(group),
            }
            for name, group in configs.items()
        ],
    }


def _data_files(manifests: list[DatasetManifest]) -> list[dict[str, Any]]:
    patterns: dict[SplitName, list[str]] = {split: [] for split in SPLIT_NAMES}
    for manifest in manifests:
        folder = glob.escape(manifest.folder.split("/", 2)[2])
        for split, paths in patterns.items():
            shards = [part for part in manifest.parts if part["split"] == split]
            paths += [f"{folder}/{split}-{numbers}.{shards[0]['ending']}" for numbers in _numbers_below(len(shards))]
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


def _features(manifests: list[DatasetManifest]) -> list[dict[str, str]]:
    """Return the columns' types. `steps.write.formats` says why a column of dates is called JSON."""
    dates = {name for manifest in manifests for name in manifest.about["dates"]}
    like_json = {name for manifest in manifests for name in manifest.about["like_json"]}
    columns = manifests[0].about["columns"] | dict.fromkeys(dates - like_json, "json")
    return [*starmap(_feature, columns.items())]


def _feature(name: str, kind: str) -> dict[str, str]:
    inner = re.fullmatch(r"list<(\w+)>", kind)
    return {"name": name, "list": inner[1]} if inner else {"name": name, "dtype": kind}


def _body(corpus: Corpus, dataset: str, manifests: list[DatasetManifest], missing: list[str]) -> str:
    about = manifests[0].about
    lines = [f"# {_escape(dataset)}", "", f"{about['summary']} {_MADE_WITH}", ""]
    if missing:
        lines += [
            f"**Partial.** These sources have not been built with these settings: {', '.join(map(_escape, missing))}.",
            "",
        ]
    if "shares" in about:
        lines += [line for table in shares_tables(about).values() for line in _table(*table)]
    else:
        lines += ["The default config holds every source, and each source is also a config of its own.", ""]
        rows = [
            [config_name(m.partition.source), *(f"{m.counts[split]:,}" for split in SPLIT_NAMES)] for m in manifests
        ]
        lines += _table(["config", "train rows", "validation rows"], rows)
    lines += ["| setting | value |", "|---|---|"]
    lines += [
        f"| {_escape(name)} | {_escape(repr(value))} |" for name, value in corpus.shown(about["settings"]).items()
    ]
    return "\n".join(lines) + "\n"


def _table(titles: list[str], rows: list[list[str]]) -> list[str]:
    """Return the lines of a table whose first column is names, and whose others are figures."""
    head, *body = (f"| {' | '.join(map(_escape, cells))} |" for cells in [titles, *rows])
    return [head, "|---|" + "--:|" * (len(titles) - 1), *body, ""]


def _escape(text: str) -> str:
    """Escape users' text, so that it stays text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$#!\x00-\x1f]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"&#{ord(match[0])};", text)
