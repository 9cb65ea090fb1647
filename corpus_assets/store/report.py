"""OUT/report.html: one file with no script, made from the manifests alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from html import escape
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from corpus_assets.store.corpus import Corpus
from corpus_assets.store.datasets import datasets
from corpus_assets.store.listing import raw_digest
from corpus_assets.store.manifests import Manifest, add_up, dropped_in
from corpus_assets.store.status import REPORT, REPORT_HEAD, has_our_report, lagging, status

_EXAMPLES, _SAMPLED_SOURCES = 5, 4
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u206f\ufeff]")


def write_report(corpus: Corpus) -> None:
    if not has_our_report(corpus):
        return
    report, published = status(corpus, thorough=False), datasets(corpus)
    cleaned = [*corpus.built("clean_corpus").values()]
    blocks = {name: manifests for name, manifests in published.items() if name != "text"}
    page = [
        REPORT_HEAD + ' content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f'<meta name="raw" content="{raw_digest(corpus.settings.raw)}">',  # see `steps.same_corpus`
        f"<style>{Path(__file__).with_name('report.css').read_text('utf-8')}</style>",
        "<h1>Corpus report</h1>",
        *(f'<p class="note">{_text(note)}</p>' for note in [*lagging(report), *report["warnings"]]),
        *_records(report["sources"]),
        *_datasets(report["datasets"]),
        *_histograms(cleaned, blocks),
        *_changes(cleaned),
        *_samples(blocks),
    ]
    corpus.store.write_text(REPORT, "\n".join(page) + "\n")


def _text(text: str) -> str:
    """Users' text stays text, and what would be invisible is spelled out."""
    return escape(_UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text))


def _table(titles: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    yield '<table class="figures"><tr>' + "".join(f"<th>{title}" for title in titles)
    for row in rows:
        yield "<tr>" + "".join(f"<td>{cell:,}" if isinstance(cell, int) else f"<td>{_text(cell)}" for cell in row)
    yield "</table>"


def _records(sources: dict[str, Any]) -> Iterator[str]:
    dropped = Counter(dropped_in(sources.values()))
    columns = {"read": "records_read", "kept": "records_kept", "train": "train", "valid": "valid"}
    read, *rest = ((title, sum(source[key] for source in sources.values())) for title, key in columns.items())
    yield '<h2>Records</h2><table class="funnel">'
    for title, count in [read, *((f"dropped: {reason}", count) for reason, count in dropped.most_common()), *rest]:
        share, kind = count / (read[1] or 1), "lost" if title.startswith("dropped") else "kept"
        yield f'<tr class="{kind}"><td>{_text(title)}<td>{count:,} <small>{share:.1%}</small>'
        yield f'<td><i style="width:{share:.2%}"></i>' if count else "<td>"
    yield "</table><h3>By source</h3>"
    yield from _table(
        ["source", "read", "dropped", "kept", "train", "valid"],
        (
            [name, source["records_read"], sum(source["dropped"].values())]
            + [source[key] for key in ("records_kept", "train", "valid")]
            for name, source in sources.items()
        ),
    )
    if len(sources) > 1 and len(dropped) > 1:
        rows = ([name, *drop] for name, source in sources.items() for drop in Counter(source["dropped"]).most_common())
        yield from [
            "<details><summary>Dropped, by source and reason</summary>",
            *_table(["source", "reason", "records"], rows),
            "</details>",
        ]


def _datasets(found: dict[str, Any]) -> Iterator[str]:
    yield "<h2>Datasets</h2>"
    yield from _table(
        ["dataset", "train rows", "validation rows", "tokens", "fill", "MB"],
        (
            [name + " (partial)" * facts["partial"], facts["train"], facts["valid"], facts.get("tokens", ""),
             f"{facts['fill']:.1%}" if "fill" in facts else "", f"{facts['bytes'] / 1e6:,.1f}"]
            for name, facts in found.items()
        ),
    )  # fmt: skip


def _histograms(cleaned: list[Manifest], blocks: dict[str, list[Manifest]]) -> Iterator[str]:
    yield '<h2>Lengths</h2><div class="charts">'
    lengths = add_up(manifest.about["lengths"] for manifest in cleaned)
    yield from _histogram("Records by length", lengths, [f"{1 << bit:,} B" for bit in range(len(lengths) + 1)])
    for name, manifests in blocks.items():
        fill = add_up(shard["fill"] for manifest in manifests for shard in manifest.parts)
        edges = [f"{step / (len(fill) or 1):.0%}" for step in range(len(fill) + 1)]
        yield from _histogram(f"Blocks of {name} by fill", fill, edges)
    yield "</div>"


def _histogram(title: str, counts: list[int], edges: list[str]) -> Iterator[str]:
    if not any(counts):
        return
    yield f'<figure><figcaption>{_text(title)}; the tallest bar is {max(counts):,}</figcaption><div class="columns">'
    for count, low, high in zip(counts, edges, edges[1:], strict=False):
        height = max(count / max(counts), 0.01 * bool(count))
        yield f'<span title="{low} to {high}: {count:,}"><i style="height:{height:.1%}"></i></span>'
    middle = edges[len(counts) // 2] if len(counts) % 2 == 0 else ""
    yield f'</div><small class="axis"><span>{edges[0]}</span><span>{middle}</span><span>{edges[-1]}</span></small>'
    yield "</figure>"


def _changes(cleaned: list[Manifest]) -> Iterator[str]:
    kinds = defaultdict(list)
    for manifest in cleaned:
        for option, kind in manifest.about["changes"].items():
            kinds[option].append(kind)
    records = {option: round(sum(kind["records"] for kind in found)) for option, found in kinds.items()}
    yield "<h2>What cleaning changed</h2><p><small>"
    yield "By the option under [clean] that does it. Counts are estimated from a sample, and a record counts once."
    yield "</small></p>" + "<p>Nothing.</p>" * (not kinds)
    for option, count in Counter(records).most_common():
        yield f"<h3><code>{_text(option)}</code> <small>about {count:,} record{'s' * (count != 1)}</small></h3>"
        yield '<table class="changes"><tr><th>before<th>after'
        in_turns = filter(None, chain(*zip_longest(*(kind["examples"] for kind in kinds[option]))))
        yield from (_difference(*example) for example in islice(dict.fromkeys(map(tuple, in_turns)), _EXAMPLES))
        yield "</table>"


def _difference(before: str, after: str) -> str:
    more = "…" * (before.endswith("…") or after.endswith("…"))
    steps = SequenceMatcher(None, before.removesuffix("…"), after.removesuffix("…"), autojunk=False).get_opcodes()
    if more and len(steps) > 2 and steps[-1][0] != "equal":  # the two excerpts need not end at the same place
        steps.pop()
    old = new = ""
    for step, old_start, old_end, new_start, new_end in steps:
        was, now = _text(before[old_start:old_end]), _text(after[new_start:new_end])
        old += was if step == "equal" else f"<del>{was}</del>"
        new += now if step == "equal" else f"<ins>{now}</ins>"
    return f"<tr><td>{old}{more}<td>{new}{more}"


def _samples(blocks: dict[str, list[Manifest]]) -> Iterator[str]:
    """Of one size for each tokenizer, since the others begin alike."""
    smallest = {manifests[0].partition.branch: (name, manifests) for name, manifests in reversed(blocks.items())}
    yield "<h2>Sample blocks</h2>" * bool(blocks)
    for name, manifests in reversed(smallest.values()):
        for manifest in [manifest for manifest in manifests if manifest.parts][:_SAMPLED_SOURCES]:
            unit = "token" if manifest.about["settings"]["wwm"] == "none" else "word"
            yield f"<h3>{_text(name)}, {_text(manifest.partition.source)} <small>each shade is a {unit}</small></h3>"
            for block in manifest.about["samples"][0]["blocks"]:
                units = "".join(f"<span>{_text(text)}</span>" for text in block["units"])
                yield f'<p class="block">{units}{" …" * block["cut"]} <small>{block["tokens"]:,} tokens</small></p>'
