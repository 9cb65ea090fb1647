"""Where a file is cut into slices: by content, and with a bound on lines as well as bytes."""

import io
import random

import pytest
from project import NO_TOKENIZERS
from reference import LAYOUTS, SENTENCES, book, jsonl

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read import slicing
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.slicing import slice_file
from corpus_assets.steps.read.step import LINE_BYTES
from corpus_assets.steps.read.text.plain_text import Extent, read_plain


def sliced(text, reader, size):
    slices = [*slice_file(io.BytesIO(text.encode()), reader, Read(), size)]
    assert b"".join(one.data for one in slices) == text.encode()
    assert [one.line + one.lines for one in slices] == [one.line for one in slices[1:]] + [len(text.splitlines())]
    return slices


def records(draw, count):
    words = " ".join(SENTENCES).split()
    return jsonl(" ".join(draw.choices(words, k=draw.randint(5, 60))) for _ in range(count))


@pytest.mark.parametrize("reader", ["jsonl", "passages"])
@pytest.mark.parametrize("seed", range(3))
def test_an_edit_moves_only_the_slices_near_it(reader, seed):
    draw, size = random.Random(seed), 20_000 if reader == "jsonl" else 150_000
    lines = (records(draw, 3000) if reader == "jsonl" else book(seed, 4_000_000, LAYOUTS[seed])).split("\n")
    before, at = {one.data for one in sliced("\n".join(lines), reader, size)}, len(lines) // 4
    assert len(before) > 25 and max(map(len, before)) <= size
    for edited in (lines[:at] + lines[at + 1 :], lines[:at] + lines[-9:-1] + lines[at:]):
        assert 1 <= len({one.data for one in sliced("\n".join(edited), reader, size)} - before) <= 3


@pytest.mark.parametrize("line", ["\n", "a\n", "{}\n"])
def test_short_lines_make_short_slices(line):
    assert max(one.lines for one in sliced(line * 5000, "text", 100 * LINE_BYTES)) == 100


@pytest.mark.parametrize("line", ["a\n", "abc\n\n", "same as ever!\n"])
def test_a_text_that_repeats_itself_is_cut_and_keeps_its_passages(monkeypatch, line):
    text = (
        book(0, 30_000, LAYOUTS[0])
        + "\n"
        + line * (1_000_000 // len(line.strip()))
        + book(1, 30_000, LAYOUTS[0])
        + "\n"
    )

    def passages(slices):
        gaps = [0, *(one.gap_after for one in slices)]
        for one, gap in zip(slices, gaps, strict=False):
            found = read_plain(one.data, Read(), "passages", "none", [Extent(one.lines, gap, one.gap_after)])
            yield from zip(one.line + found.lines, found.gaps, found.texts.to_pylist(), strict=False)

    assert max(len(one.data) for one in sliced(text, "passages", 100_000)) < len(text) * 0.6
    whole = [*passages(sliced(text, "passages", 60_000_000))]
    assert [*passages(sliced(text, "passages", 100_000))] == whole
    monkeypatch.setattr(slicing, "MAX_DOCUMENT_BYTES", 700_000)
    assert [*passages(sliced(text, "passages", 60_000_000))] == whole


@pytest.mark.slow
def test_a_build_cleans_and_tokenizes_only_near_an_edit(project):
    lines = records(random.Random(0), 3000).split("\n")
    project.write("corpus.toml", "compute.chunk_mb = 0.02")
    for text in (lines, [*lines[:500], '{"text": "A new record."}', *lines[500:]]):
        project.write("raw/a.jsonl", "\n".join(text))
        project.run("build")
    for asset in ("clean_corpus", "gpt2/tokenized"):
        counts = project.materializations(asset)[-1][1]
        assert 1 <= counts["chunks_computed"] <= 4 and counts["chunks_reused"] > 30
    project.assert_as_fresh()


@pytest.mark.slow
def test_files_of_short_lines_share_no_chunk_past_its_lines(project):
    project.write("corpus.toml", "compute.chunk_mb = 0.0032\nread.record = 'line'\n" + NO_TOKENIZERS)
    for letter in "abcdefgh":
        project.write(f"raw/{letter}.txt", f"{letter}\n" * 90)
    project.run("build")
    assert project.materializations("clean_corpus")[-1][1]["chunks_computed"] == 8


def test_a_profiler_may_keep_views_of_the_data(monkeypatch):
    """Dask's workers sample their stacks, and so hold the locals of functions that have returned."""
    text, views, windows = records(random.Random(0), 300), [], slicing.windows
    expected = sliced(text, "jsonl", 2000)
    monkeypatch.setattr(slicing, "windows", lambda view, *rest: views.append(view) or windows(view, *rest))
    assert sliced(text, "jsonl", 2000) == expected and views


@pytest.mark.parametrize("size", [50, 10**6])
def test_an_uncut_document_has_a_limit_on_its_lines(monkeypatch, size):
    def lines_of_code(text):
        return [one.lines for one in slice_file(io.BytesIO(text.encode()), "page", Read(), size, "code")]

    monkeypatch.setattr(slicing, "MAX_DOCUMENT_LINES", 100)
    assert lines_of_code("a\n" * 100) == [100] and lines_of_code("a\r\n \r\n\r\n" * 100) == [300]
    for text in ("a\n" * 101, "a\n" * 100 + "a", "a" + "\n" * 400):
        with pytest.raises(BadRecordError, match=r"over the limit of \d+ million lines"):
            lines_of_code(text)
    assert sliced("a\n" * 5000, "passages", size)  # plain text can be cut


@pytest.mark.no_runs
def test_files_whose_formats_alternate_give_what_each_gives_alone(project):
    files = {
        "txt": "Plain &amp; {0}\n<|endoftext|>\n\nmore {0}\n",
        "md": "# Page {0}\n\n`&amp;`\n",
        "html": "<p>The one paragraph of page {0}.</p>",
        "jsonl": '{{"text": "row {0}"}}\nbad\n{{"text": ""}}\n{{"text": "last {0}"}}\n',
    }
    for number, (ending, form) in enumerate([*files.items()] * 3):
        project.write(f"raw/{number:02}.{ending}", form.format(number))
    outcomes = []
    for chunk_mb in (16, 0.000_001):
        settings = f"compute.chunk_mb = {chunk_mb}\nread.on_bad_record = 'skip'\nsplit.valid_fraction = 0\n"
        project.write("corpus.toml", settings + NO_TOKENIZERS)
        project.run("build", "raw")
        traced = project.run("trace", "text", "train", "0:18", "--json").out
        outcomes.append((project.texts("train"), traced, project.dropped()))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0][:4] == ["Plain & 0", "more 0", "# Page 1\n\n`&amp;`", "The one paragraph of page 2."]
