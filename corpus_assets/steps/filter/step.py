"""filtered_out: the documents that break a rule under [filter]."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from corpus_assets.config import Section, Settings
from corpus_assets.config.plug_ins import FILTER, function_version
from corpus_assets.engine import Corpus, Row, StepContext, Task, TaskResult, bind
from corpus_assets.lazy import lazy
from corpus_assets.steps.base import Answer, FilterStep, Given, drop
from corpus_assets.steps.base.text import add_counts
from corpus_assets.steps.filter.languages import LANGUAGES
from corpus_assets.steps.filter.limits import PRESETS, in_words
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.storage import version_of
from corpus_resources.extras import require_extra

if TYPE_CHECKING:
    import pyarrow as pa

    from corpus_assets.steps.filter import rules as checking
    from corpus_assets.steps.filter import tasks
else:
    tasks = lazy("corpus_assets.steps.filter.tasks")
    checking = lazy("corpus_assets.steps.filter.rules")

_OF_OTHER_STEPS = {"deny", "block_domains", "score", "min_score", "max_score", "keep_score"}
_LEAST_SHARE = 0.2  # of a source's text, for a language to count as one of the source's
_NOTABLE_SHARE = 0.02  # and for a warning that it does not


class LanguageSizes(TaskResult):
    bytes: dict[str, int]


class Rules(NamedTuple):
    settings: Filter
    languages: list[str]  # by whose thresholds the documents are judged
    plug_in_version: str | None


class FilteredOut(FilterStep):
    name = "filtered_out"
    description = "The documents that break a rule under [filter], each with the first rule that it breaks."
    section = Filter

    def enabled(self, settings: Settings) -> bool:
        return any(rules.rules().keys() - _not_read(rules) for rules in settings[Filter].variants())

    def reads(self, settings: Settings) -> list[Section]:
        return [settings[Filter].without(*_not_read(settings[Filter]))]

    def cache_key(self, settings: Settings) -> object:
        if not settings[Filter].languages:
            return None
        require_extra("language", "pycld2")
        return version_of("pycld2")

    def private_settings(self) -> list[str]:
        return ["drop_matching", "keep_matching"]

    def takes_out(self, settings: Settings) -> Mapping[str, Iterable[object]]:
        return {"`drop_matching`": filter(None, [settings[Filter].drop_matching])}

    def run(self, context: StepContext) -> drop.DropManifest:
        rules = context.settings[Filter]
        shares = _language_shares(context) if rules.preset and not rules.languages else {}
        languages = [code for code, share in shares.items() if share >= _LEAST_SHARE] or _named_languages(rules)
        identity = [languages, "zh" in languages and version_of("rjieba")] if rules.preset else None
        manifest = self.apply(context, Given(Rules(rules, languages, _plug_in_version(rules)), identity))
        for part in manifest.parts:
            part["languages"] = languages
        reasons = manifest.counts["dropped"]
        manifest.about["explained"] = {reason: _explained(reason, rules, languages) for reason in reasons}
        manifest.about["shares"] = shares
        return manifest

    def judge(self, records: "pa.Table", settings: Rules) -> Answer:
        return tasks.judge_records(records, settings)

    def explain(self, reason: str, settings: Settings) -> str:
        return _explained(reason, settings[Filter], ["en"])

    def evidence(self, corpus: Corpus, manifest: drop.DropManifest, tell: drop.Tell | None) -> drop.Evidence:
        rules = corpus.settings_of(manifest.partition)[Filter]

        def find(index: int, drops: list[Row], texts: Any) -> list[Row]:
            found = checking.measured(
                texts, [row["reason"] for row in drops], rules, manifest.parts[index]["languages"]
            )
            return [{"measured": values} if values else {} for values in found]

        return find

    def warnings(self, corpus: Corpus, branch: str) -> Iterator[str]:
        variants = corpus.settings[Filter].variants()
        in_force = {limit.name for rules in variants for limit in PRESETS[rules.preset]}
        for name in sorted({name for rules in variants for name in rules.thresholds} - in_force):
            yield f"`thresholds` under [filter] has {name!r}, which no `preset` in use has."
        for source, manifest in corpus.built(FilteredOut).items():
            for code, share in manifest.about.get("shares", {}).items():
                if _NOTABLE_SHARE <= share < _LEAST_SHARE:
                    yield (
                        f"{share:.0%} of {source!r} looks {LANGUAGES[code].name}, which is too little for the preset "
                        "to follow that language. Name the languages to keep in `languages` under [filter]."
                    )


def _not_read(rules: Filter) -> set[str]:
    return _OF_OTHER_STEPS if rules.function else {*_OF_OTHER_STEPS, "batch_size"}


def _plug_in_version(rules: Filter) -> str | None:
    return rules.function and function_version(rules.function, FILTER)


def _named_languages(rules: Filter) -> list[str]:
    """Return those of `languages` that the preset knows. English stands for all that it does not know."""
    named = {code if code in LANGUAGES else "en" for code in rules.languages if rules.preset}
    return sorted(named) or ["en"]


def _language_shares(context: StepContext) -> dict[str, float]:
    chunks = drop.remaining_chunks(context)
    found = context.compute(Task("languages", bind(tasks.size_languages, chunk), chunk.identity) for chunk in chunks)
    sizes = Counter(add_counts(one["bytes"] for one in found))
    return {code: sizes[code] / sizes.total() for code in sorted(sizes)}


def _explained(reason: str, rules: Filter, languages: list[str]) -> str:
    plain = {
        "too_short": f"The document has fewer than {rules.min_chars:,} characters (min_chars).",
        "too_long": f"The document has more than {rules.max_chars or 0:,} characters (max_chars).",
        "matched": f"The regex {rules.drop_matching} is found in the document (drop_matching).",
        "not_matched": f"The regex {rules.keep_matching} is not found in the document (keep_matching).",
        "language": f"The document's main language is not {' or '.join(rules.languages)} (languages).",
        "function": f"Your function {rules.rules().get('function')} returned False for the document.",
    }
    if reason in plain:
        return plain[reason]
    words = {code: in_words(reason, rules.limits(code), LANGUAGES[code].stop_words) for code in languages}
    if languages == ["en"] or len(languages) > len({*words.values()}) == 1:
        sentence = words[languages[0]]
    else:
        sentence = "; ".join(f"in {LANGUAGES[code].name}, {said}" for code, said in words.items() if said)
    return f'{sentence[:1].upper()}{sentence[1:]} (preset = "{rules.preset}").'
