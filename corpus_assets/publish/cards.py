"""Dataset cards. The front matter is what makes a folder load with `datasets.load_dataset`."""

import glob
import re
from collections.abc import Iterator
from itertools import starmap
from typing import Any

from corpus_assets.engine import Corpus, SplitName
from corpus_assets.publish.steps import DatasetManifest, shares_table
from corpus_assets.storage import chunk_path, digest
from corpus_assets.storage.names import config_name

SPLIT_NAMES: dict[SplitName, str] = {"train": "train", "valid": "validation"}
CARD, ID_MAP = "README.md", "wwm_vocab.json"
NOTES_MARK = "<!-- Your own text goes below this line. A build keeps it, and the keys that you add at the top. -->"
_MADE_WITH = "Made with corpus-assets."
_OUR_KEYS = re.compile(r'"?(configs|dataset_info)"?:')
_OUR_TEXT = re.compile(
    rf"(?m)(?:\A\n*# .*|^.* {_MADE_WITH}|^\*\*Partial\.\*\* .*|^The default config holds every source.*"
    r"|^\| (?:config \| train rows|source \| tokens available|setting \| value) .*(?:\n\|.*)*)$\n*"
)


def read_card(corpus: Corpus, dataset: str) -> str:
    return (corpus.store.read(f"datasets/{dataset}/{CARD}") or b"").decode(errors="surrogateescape")


def described_configs(card: str) -> dict[str, tuple[list[str], str]]:
    """Return, for each source of a card of ours, the patterns of its shards and the digest of their digests.

    A mix is not divided by source, and is returned under the name "".
    """
    import yaml  # not at the top, so that `status` starts sooner

    ours = "".join(entry for entry in _parts(card)[0] if _OUR_KEYS.match(entry))
    try:
        front = yaml.safe_load(ours) if _MADE_WITH in card else {}
        contents = {info["config_name"]: info["description"].rpartition(" ")[2] for info in front["dataset_info"]}
        configs = {
            name: ([pattern for files in config["data_files"] for pattern in files["path"]], contents[name])
            for config in front["configs"]
            for name in [config["config_name"]]
        }
        whole = configs.pop("default")
        return configs or {"": whole}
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


def missing_sources(corpus: Corpus, manifests: list[DatasetManifest]) -> list[str]:
    missing = corpus.listing.sources.keys() - {manifest.partition.source for manifest in manifests}
    return [] if manifests[0].partition.name else sorted(missing)


def write_card(corpus: Corpus, dataset: str, manifests: list[DatasetManifest]) -> None:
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
        body = _body(corpus, dataset, filled, missing_sources(corpus, manifests))
    card = f"---\n{matter}{own_keys}---\n\n{body}\n{NOTES_MARK}\n{notes}".encode(errors="surrogateescape")
    made = filled[0].about.get("id_map") if filled else None
    files = ({CARD: card} if filled else {}) | ({ID_MAP: store.read(chunk_path(made))} if made else {})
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


def version_note(manifests: list[DatasetManifest]) -> str:
    content = digest([part["digest"] for manifest in manifests for part in manifest.parts])
    return f"{settings_note(manifests[0])}, content {content}"


def settings_note(manifest: DatasetManifest) -> str:
    """Hash only what the card shows. With a hash of the private settings, a reader could test a guess of them."""
    about = manifest.about
    return f"settings {digest(about['settings'], about['columns'], about.get('profile'), about.get('shard_format'))}"


def _front_matter(manifests: list[DatasetManifest]) -> dict[str, Any]:
    configs = {"default": manifests} | {config_name(m.partition.source): [m] for m in manifests if not m.partition.name}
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
    dates = {name for manifest in manifests for name in manifest.about.get("dates", ())}
    like_json = {name for manifest in manifests for name in manifest.about.get("like_json", ())}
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
        lines += _table(*shares_table(about["shares"]))
    else:
        lines += ["The default config holds every source, and each source is also a config of its own.", ""]
        rows = [
            [config_name(m.partition.source), *(f"{m.counts[split]:,}" for split in SPLIT_NAMES)] for m in manifests
        ]
        lines += _table(["config", "train rows", "validation rows"], rows)
    lines += ["", "| setting | value |", "|---|---|"]
    lines += [
        f"| {_escape(name)} | {_escape(repr(value))} |" for name, value in corpus.shown(about["settings"]).items()
    ]
    return "\n".join(lines) + "\n"


def _table(titles: list[str], rows: list[list[str]]) -> list[str]:
    """Return the lines of a table whose first column is names, and whose others are figures."""
    head, *body = (f"| {' | '.join(map(_escape, cells))} |" for cells in [titles, *rows])
    return [head, "|---|" + "--:|" * (len(titles) - 1), *body]


def _escape(text: str) -> str:
    """Escape users' text, so that it stays text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$#!\x00-\x1f]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"&#{ord(match[0])};", text)
