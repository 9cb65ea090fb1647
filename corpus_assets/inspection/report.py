"""OUT/report.html: one page with no script, made from the manifests and a few examples by report.html.j2."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from corpus_assets.engine import Corpus
from corpus_assets.inspection import thresholds
from corpus_assets.inspection.concealed import has_hidden_text, shown_blocks, shown_changes
from corpus_assets.inspection.reasons import SavedExamples, rules_by_reason
from corpus_assets.inspection.rewrites import rewrites
from corpus_assets.inspection.status import REPORT, has_our_report, lagging, status
from corpus_assets.publish.clean_up import clean_up
from corpus_assets.publish.datasets import datasets
from corpus_assets.publish.shares import shares_tables
from corpus_assets.publish.steps import DatasetManifest
from corpus_assets.steps.base.histograms import number
from corpus_assets.steps.base.sections import section_in_words
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.clean.step import ChangesOfOption, CleanCorpus, CleanManifest, add_histograms
from corpus_assets.steps.read.files.listing import raw_digest

if TYPE_CHECKING:
    import jinja2

_EXAMPLES, _SAMPLED_SOURCES = 5, 4
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u206f\ufeff]")
Difference = list[tuple[bool, str, str]]  # for each span: whether it changed, what it was, and what it is


def finish_build(corpus: Corpus) -> None:
    """Clean up after a build, and write the report unless a file of the user's has its name."""
    clean_up(corpus)
    corpus.store.written.note_raw(raw_digest(corpus.settings.raw))
    saved = SavedExamples(corpus.store)
    if has_our_report(corpus):
        corpus.store.write_text(REPORT, _render(corpus, saved))
    saved.save()


@cache
def templates() -> "jinja2.Environment":
    """Return the templates, compiled. Each value passes the function `readable` that a page is rendered with."""
    import jinja2  # not at the top, so that a build starts its workers sooner

    folder = Path(__file__).parent
    finalize = jinja2.pass_context(lambda page, value: page["readable"](value))
    loader = jinja2.FileSystemLoader(folder)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, finalize=finalize)
    for file in folder.glob("*.j2"):
        environment.get_template(file.name)
    return environment


def _render(corpus: Corpus, saved: SavedExamples) -> str:
    report, cleaned = status(corpus, thorough=False), [*corpus.built(CleanCorpus).values()]
    mixes = {name: shares_tables(one) for name, one in report["datasets"].items() if "shares" in one}
    blocks = {name: manifests for name, manifests in datasets(corpus).items() if name not in ["text", *mixes]}
    lengths = add_histograms(manifest.about["lengths"] for manifest in cleaned)
    charts = [("Records by length", lengths, [f"{1 << bit:,} B" for bit in range(len(lengths) + 1)])]
    for name, manifests in blocks.items():
        fill = add_histograms(shard["fill"] for manifest in manifests for shard in manifest.parts)
        charts.append(
            (f"Blocks of {name} by fill", fill, [f"{n / (len(fill) or 1):.0%}" for n in range(len(fill) + 1)])
        )
    # Each tokenizer is sampled at one size, since the others begin alike.
    smallest = {manifests[0].partition.branch: (name, manifests) for name, manifests in reversed(blocks.items())}
    largest = {manifests[0].partition.branch: (name, manifests) for name, manifests in blocks.items()}
    return (
        templates()
        .get_template("report.html.j2")
        .render(
            report,
            readable=partial(_readable, corpus),
            notes=[*lagging(report), *report["warnings"]],
            dropped=Counter(add_counts(source["dropped"] for source in report["sources"].values())).most_common(),
            mixes=mixes,
            charts=charts,
            thresholds=thresholds.charts(corpus),
            number=number,
            section=section_in_words,
            rules=rules_by_reason(corpus, saved),
            changes=[*_changes(corpus, cleaned)],
            rewrites=rewrites(corpus),
            samples=[*_with_samples(corpus, [*reversed(smallest.values())], "samples")],
            conversations=[*_with_samples(corpus, [*largest.values()], "conversation")],
        )
    )


def _with_samples(
    corpus: Corpus, blocks: list[tuple[str, list[DatasetManifest]]], kind: str
) -> Iterator[tuple[str, DatasetManifest]]:
    """Yield the first sources of each dataset that have this kind of sample."""
    for name, manifests in blocks:
        sampled = (manifest for manifest in shown_blocks(corpus, manifests) if manifest.about.get(kind))
        yield from ((name, manifest) for manifest in islice(sampled, _SAMPLED_SOURCES))


def _readable(corpus: Corpus, value: object) -> object:
    """Return a value as the page shows it: numbers with separators, and invisible characters spelled out."""
    if isinstance(value, int):
        return f"{value:,}"
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], corpus.shown(value)) if type(value) is str else value


def _changes(corpus: Corpus, cleaned: list[CleanManifest]) -> Iterator[tuple[list[str], str, int, list[Difference]]]:
    """Yield each kind of change: its options, the TOML that turns it off, its records, and some examples."""
    kinds, settings = defaultdict[str, dict[str, ChangesOfOption]](dict), corpus.settings[Clean]
    for manifest in cleaned:
        source, is_hidden = manifest.partition.source, has_hidden_text(corpus, manifest.partition)
        for kind, found in manifest.about["changes"].items():
            kinds[kind][source] = {**found, "examples": []} if is_hidden else found
    records = Counter({kind: round(sum(one["records"] for one in kinds[kind].values())) for kind in kinds if kind})
    for kind, count in records.most_common():
        in_turns = filter(None, chain(*zip_longest(*(found["examples"] for found in kinds[kind].values()))))
        examples = [_difference(*pair) for pair in islice(dict.fromkeys(shown_changes(corpus, in_turns)), _EXAMPLES)]
        yield kind.split(), settings.turning_off(kind.split(), kinds[kind]), count, examples


def _difference(before: str, after: str) -> Difference:
    is_cut = before.endswith("…") or after.endswith("…")
    edits = SequenceMatcher(None, before.removesuffix("…"), after.removesuffix("…"), autojunk=False).get_opcodes()
    if is_cut and len(edits) > 2 and edits[-1][0] != "equal":  # the two excerpts need not end at the same word
        edits.pop()
    spans = [(edit != "equal", before[a:b], after[c:d]) for edit, a, b, c, d in edits]
    return [*spans, (False, "…", "…")] if is_cut else spans
