"""Scores, and the histograms by which a user chooses a threshold."""

import random
import re
from html import unescape

import pyarrow as pa
import pytest
from project import NO_TOKENIZERS
from reference import SENTENCES, jsonl

from corpus_assets import pipeline
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.steps.base.histograms import Chart, merged
from corpus_assets.steps.filter.rules import judge
from corpus_assets.steps.filter.scores.tasks import _number
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.filter.step import FilteredOut
from corpus_assets.steps.filter.tasks import _histograms

SCORER = """
def tens(texts):
    with open(__file__ + ".calls", "a") as calls:
        print(len(texts), file=calls)
    return [len(text) / 10 for text in texts]
"""


def histograms(texts, **settings):
    array = pa.array(texts, pa.large_string())
    return _histograms([*judge(array, Filter(**settings))], array, range(len(texts)))


def report(project):
    page = (project.root / "out/report.html").read_text("utf-8")
    assert "<i>x" not in page
    return " ".join(unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def pages():
    draw, english = random.Random(0), [sentence for sentence in SENTENCES if sentence.isascii()]
    lines = (draw.choices([*english, "a b c", "1 2 3 #"], k=draw.randint(2, 25)) for _ in range(120))
    return ["".join(line + draw.choice([" ", "\n", "\n\n"]) for line in some).strip() for some in lines]


def test_a_histogram_says_what_another_threshold_would_drop(pages):
    compared = 0
    for histogram in histograms(pages, preset="fineweb"):
        name, choices = histogram["setting"], Chart(histogram).choices
        # An edge that parts the documents is the hardest to get right.
        edge = min(choices, key=lambda edge: abs(choices[edge] - sum(histogram["counts"]) / 2))
        verdicts = judge(pa.array(pages, pa.large_string()), Filter(preset="fineweb", thresholds={name: edge}))
        own = next(verdict for _, _, verdict in verdicts if verdict.limit and verdict.limit.name == name)
        assert own.is_broken.sum() == choices[edge], name
        compared += choices[edge] > 0
    assert compared > 15


def test_the_histograms_of_chunks_add_up_to_that_of_the_whole(pages):
    def essence(found):
        return {one["setting"]: (one["counts"], [d["text"] for d in one["dropped"] + one["kept"]]) for one in found}

    halves = histograms(pages[:50], preset="fineweb") + histograms(pages[50:], preset="fineweb")
    assert essence(merged(halves)) == essence(histograms(pages, preset="fineweb"))


@pytest.mark.slow
def test_scores_are_thresholded_kept_shown_and_not_computed_again(project):
    project.write("raw/a.jsonl", jsonl("<i>" + "x" * count for count in range(1, 21)))
    project.write("raw/b.jsonl", jsonl(["<i>" + "x" * 30]))
    project.write("mine.py", SCORER)
    rules = "[filter]\nmin_chars = 6\nscore = 'mine.py:tens'\nbatch_size = 8\nkeep_score = true\n"
    others = "\n[split]\nvalid_fraction = 0.0\n" + NO_TOKENIZERS
    project.write("corpus.toml", rules + others)
    project.run("build")
    shown, calls = report(project), (project.root / "mine.py.calls").read_text()
    assert "min_score Not set; 19 documents have a score" in shown and "min_chars = 6 Drops 2 of 21" in shown
    assert "Dropped at 5 · a.jsonl:2 <i>xx Passes this rule at 6 · a.jsonl:3 <i>xxx" in shown
    sizes = [*map(int, calls.split())]
    assert (sum(sizes), max(sizes)) == (19, 8)

    project.write("corpus.toml", rules + "min_score = 1\nmax_score = 2.25" + others)
    project.run("build")
    assert (project.root / "mine.py.calls").read_text() == calls
    assert [row["filter_score"] for row in project.rows("text")] == [length / 10 for length in range(10, 23)]
    assert project.load("text")["train"].features["filter_score"].dtype == "float64"
    assert [(one["file"], one["measured"]) for one in project.dropped("--reason", "high_score")] == [
        ("a.jsonl", {"score": 2.3}),
        ("b.jsonl", {"score": 3.3}),
    ]
    assert "min_score = 1 Drops 4 of 19" in report(project) and "Dropped at 3.3 · b.jsonl:1" in report(project)
    page = (project.root / "out/report.html").read_text("utf-8")
    assert 'as <a href="#reason-low_score">low_score</a>' in page and '<h3 id="reason-low_score">' in page
    (chart,) = re.findall(r'<a href="#(chart-\d+)">chart of min_score = 1</a>', page)
    assert f'<figure id="{chart}"><figcaption><code>min_score = 1</code>' in page
    metadata = project.materializations("scored_out")[-1][1]
    least, most = (record.data for record in metadata["thresholds"].records)
    assert least["threshold"].startswith("min_score = 1 drops 4 of 19. It would drop 0 at 0.6, 2 at 0.8, 6 at 1.2")
    assert most["threshold"].startswith("max_score = 2.25 drops 2 of 15.") and "┃" in most["histogram"]
    near = [record.data["verdict"].partition(": ")[0] for record in metadata["near_thresholds"].records]
    assert near[:4] == ["dropped at 0.8", "dropped at 0.9", "passes this rule at 1", "passes this rule at 1.1"]


@pytest.mark.slow
def test_what_a_step_conceals_is_not_shown_near_a_threshold(project, monkeypatch):
    class Hiding(FilteredOut):
        def conceal(self, text, settings):
            return text.replace("pass\nword", "HIDDEN")

        judge = FilteredOut().judge  # a worker cannot import this class

    steps = [Hiding() if isinstance(step, FilteredOut) else step for step in pipeline.STEPS]
    monkeypatch.setattr(pipeline, "STEPS", steps)
    project.write("raw/a.jsonl", jsonl(["no", "My pass\nword is long."]))
    project.write("corpus.toml", "filter.min_chars = 5\n" + NO_TOKENIZERS)
    project.run("build")
    assert "My HIDDEN is long." in report(project)
    assert project.materializations("filtered_out")[0][1]["near_thresholds"].records[1].data["text"][3:9] == "HIDDEN"


@pytest.mark.slow
def test_a_score_belongs_to_a_whole_document_and_a_valid_source_has_none(project):
    project.write("raw/a/a.txt", "one\ntwo\n\nx\n\nthree\nfour\n")
    project.write("raw/held/a.jsonl", jsonl(["y"]))
    project.write("mine.py", "def length(text): return len(text)")
    reading = "read.by_source.a = { record = 'line', document = 'blank-line' }\nsplit.valid = ['held']\n"
    rules = "filter = { score = 'mine.py:length', min_score = 2, keep_score = true }\n"
    project.write("corpus.toml", reading + rules + NO_TOKENIZERS)
    project.run("build")
    scores = {row["text"]: row["filter_score"] for row in project.rows("text", "*")}
    assert scores == {"one": 7, "two": 7, "three": 10, "four": 10, "y": None}
    project.write("corpus.toml", reading + rules.replace("true", "false") + NO_TOKENIZERS)
    project.run("build")
    assert "filter_score" not in project.rows("text")[0]
    project.assert_as_fresh()


@pytest.mark.parametrize("answer", [None, "3", float("nan"), float("inf"), [1.0]])
def test_a_score_must_be_a_number(answer):
    with pytest.raises(CorpusError, match="finite number"):
        _number(answer, "mine.py:rate")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_score": 1}, "needs `score`"),
        ({"score": "a.py:b", "min_score": 2, "max_score": 1}, "above `max_score`"),
        ({"thresholds": {"min_word": 3}}, "did you mean 'min_words'"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(SettingsError, match=message):
        Filter.check(settings)
