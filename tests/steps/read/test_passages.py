"""Plain text in passages: where they begin, and that blocks of them are exact however the file was cut into chunks."""

import io
import json
import random
import textwrap
from itertools import groupby, pairwise

import numpy as np
import pytest
from project import NO_TOKENIZERS
from reference import BERT, GPT2, LAYOUTS, LINE_ENDS, PHRASES, PREFIXED, book, documents_in, frozen, ids_of, tokenizer

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read import slicing as pieces
from corpus_assets.steps.read.records.parse import lines_of
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.text import passages
from corpus_assets.steps.read.text.plain_text import Extent, _filled_lines, read_plain


def read(text, chunk_bytes=10**8, markup="none"):
    """The line, the gap and the text of each record."""
    found, gap, layout = [], 0, "passages" if markup == "none" else "page"
    for piece in pieces.slice_file(io.BytesIO(text.encode()), layout, Read(), chunk_bytes, markup):
        data, extent = piece.data.removesuffix(b"\n") + b"\n", Extent(piece.lines, gap, gap := piece.gap_after)
        records = read_plain(data, Read(), layout, markup, [extent])
        found += zip(piece.line + records.lines, records.gaps, records.texts.to_pylist(), strict=False)
    return found


def mixed(seed):
    draw = random.Random(seed)
    parts = [book(draw.random(), draw.choice([50, 5000, 17_000, 90_000]), draw.choice(LAYOUTS)) for _ in range(8)]
    parts.append("the same again\n" * draw.choice([1, 9000]) + "and no more")
    draw.shuffle(parts)
    return "".join(part + draw.choice(["\n", "\n\n", "\n\n\n\n", "\n<|endoftext|>\n"]) for part in parts)


@pytest.mark.parametrize("seed", range(8))
def test_passages_give_the_file_back_whatever_the_chunks_and_however_it_was_saved(seed):
    text = mixed(seed)
    records = read(text)
    joined = "".join(("\n" * gap or "\n<|endoftext|>\n") + passage for _, gap, passage in records)
    assert joined == "\n<|endoftext|>\n" + text.removesuffix("<|endoftext|>\n").rstrip()
    assert max(len(passage.encode()) for *_, passage in records) < 64_000
    for chunk_bytes in (100, 30_000, 70_000):
        assert read(text, chunk_bytes) == records
    for line_end in ("\r\n", "  \n", "\t\u3000\r\n"):
        assert read(text.replace("\n", line_end), 50_000) == records


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("markup", "around_code"),
    [
        ("markdown", ["```\n{}\n```", "\n{}", "{}", "- ~~~~\n{}\n~~~\n\nstill code\n~~~~"]),
        ("rst", ["So::\n\n{}", ">>> a\n{}", "{}"]),
        ("tex", ["\\begin{{verbatim}}\n{}\n\\end{{verbatim}}", "{}"]),
    ],
)
def test_a_page_has_the_same_passages_whatever_the_chunks(monkeypatch, markup, around_code, seed):
    draw, parts = random.Random(seed), []
    for _ in range(30):
        prose, code = (book(draw.random(), draw.choice([50, 5000, 30_000]), draw.choice(LAYOUTS)) for _ in range(2))
        parts += prose, draw.choice(around_code).format(textwrap.indent(code, "    "))
    parts.insert(draw.randrange(30) * 2, "\n" + "the same anew\n" * 35_000 + "<|endoftext|>")
    records = read(text := "\n".join(parts).lstrip("\n"), markup=markup)
    assert "".join("\n" * gap + passage for _, gap, passage in records) == text
    monkeypatch.setattr(pieces, "MAX_DOCUMENT_BYTES", 400_000)  # so that it cannot be read whole
    for chunk_bytes in (1000, 70_000, 10**8):
        assert read(text, chunk_bytes, markup) == records


def test_the_passages_of_a_file_do_not_depend_on_the_file_before_it():
    code = "```\n" + "".join(f"x = compute({number}, 'an argument')\n" for number in range(4000)) + "```"
    page = f"{code}\n\nThe end.\n"
    together = read_plain(2 * page.encode(), Read(), "page", "markdown", 2 * [Extent(page.count("\n"))])
    assert together.texts.to_pylist() == 2 * [code, "The end."]


@pytest.mark.parametrize("seed", range(4))
def test_the_best_breaks_are_those_that_a_plain_search_finds(seed):
    raw = lines_of(mixed(seed).encode())
    _, lines = _filled_lines(raw, [], np.zeros(0, int), [Extent(len(raw))])
    candidates = np.flatnonzero(passages.candidate_breaks(lines))
    ranks, at, reach = passages._ranks(lines, candidates), lines.positions[candidates], passages.REACH
    expected = [
        candidates[index]
        for index in range(len(at))
        if reach <= at[index] <= lines.positions[-1] - reach
        and index == (near := np.flatnonzero(abs(at - at[index]) < reach))[ranks[near].argmax()]
    ]
    assert len(expected) > 10
    assert passages.best_breaks(lines, candidates).tolist() == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_passage_is_some_kb_of_whole_paragraphs_or_sentences(layout):
    text = book(0, 400_000, layout)
    records = read(text)
    sizes = [len(passage.encode()) for *_, passage in records]
    assert min(sizes) >= 2000 and 3000 < np.mean(sizes) < 5500
    assert {gap for _, gap, _ in records[1:]} == {"wrapped": {2, 3}, "play": {2}}.get(layout, {1})
    # Another edition is cut in the same places.
    other = read("A preface.\n\n" + text.split("\n", 9)[-1])
    assert len({passage for *_, passage in records} - {passage for *_, passage in other}) <= 2


def test_wrapped_text_with_no_blank_line_is_cut_where_a_sentence_ends():
    records = read(book(0, 200_000, "wrapped").replace("\n\n\n", "\n\n").replace("\n\n", "\n  "))
    assert len(records) > 30
    assert all(passage[-1] in ".?!" and passage.startswith("  ") for *_, passage in records[1:])


def test_a_short_text_is_whole_and_one_that_never_varies_has_no_limit(monkeypatch):
    assert len(read(book(0, 14_000, "wrapped"))) == 1
    monkeypatch.setattr(pieces, "MAX_DOCUMENT_BYTES", 100_000)
    text = "red fox\n" * 50_000
    assert "\n".join(passage for *_, passage in read(text)) == text.rstrip()
    assert read(text) == read(text, 1000)


def test_only_its_code_limits_the_size_of_a_page(monkeypatch):
    monkeypatch.setattr(pieces, "MAX_DOCUMENT_BYTES", 200_000)
    page = "# Title\n" + "red foxes!\n" * 60_000
    records = read(page, markup="markdown")
    assert "\n".join(passage for *_, passage in records) == page.rstrip()
    assert read(page, 1000, "markdown") == records
    with pytest.raises(BadRecordError, match='record = "passage"'):
        read("```\n" + page, markup="markdown")


def runs_of(project, text, split):
    """The stretches of a file that are on one side."""
    valid, runs = {*project.texts("valid")}, []
    for is_valid, run in groupby(read(text), lambda record: record[2] in valid):
        runs += ["".join("\n" * gap + passage for _, gap, passage in run).lstrip("\n")] * (
            is_valid == (split == "valid")
        )
    return runs


@pytest.mark.parametrize("name", [GPT2, LINE_ENDS, PREFIXED, pytest.param(PHRASES, marks=pytest.mark.slow)])
@pytest.mark.slow
@pytest.mark.no_runs
def test_documents_have_the_tokenizers_ids_across_chunks(project, name):
    assert frozen(name)[0].splits_at_lines == (name == GPT2)
    tokenizer(name).save_pretrained(project.root / "model")
    texts = [book(1, 90_000, layout) for layout in LAYOUTS]
    for number, text in enumerate(texts):
        project.write(f"raw/{number}.txt", text)
    settings = (
        "split.valid_fraction = 0.1\ntokenizers.t = { name = 'model', block_sizes = [512], exports = ['megatron'] }"
    )
    project.write("corpus.toml", f"compute.chunk_mb = 0.02\nshards.size_mb = 0.1\n{settings}")
    project.run("build")
    for split in ("train", "valid"):
        runs = [run for text in texts for run in runs_of(project, text, split)]
        expected = [[*ids_of(name, run), tokenizer(name).eos_token_id] for run in runs]
        assert documents_in(project.rows("t-512", split)) == expected
        index = project.published()[f"megatron/t/main/{split}.idx"]
        assert np.frombuffer(index, "<i4", len(runs), 34).tolist() == [*map(len, expected)]
        assert project.status()["sources"]["main"][f"{split}_documents"] == len(runs)

    for row, block in [*enumerate(project.rows("t-512"))][:: 29 if name != PHRASES else 10**6]:
        places = json.loads(project.run("trace", "t-512", "train", row, "--json").out)
        lines = [texts[int(place["file"][0])].split("\n")[place["line"] - 1] for place in places]
        held = "".join(tokenizer(name).decode(block["input_ids"], skip_special_tokens=True).strip("\ufffd").split())
        assert name == PHRASES or held in "".join("".join(lines).split())
        assert name != GPT2 or all("".join(line.split()) in held for line in lines[1:-1])


@pytest.mark.slow
@pytest.mark.no_runs
def test_every_packing_gives_the_same_bytes_with_any_chunks(project):
    tokenizer(LINE_ENDS).save_pretrained(project.root / "model")
    project.write("raw/a.txt", mixed(0))
    project.write("raw/b.md", book(0, 150_000, "wrapped"))
    project.write("raw/c.jsonl", '{"text": "red\\nfox"}')
    settings = f"""
        split.valid_fraction = 0.1
        shards.size_mb = 0.1
        [tokenizers]
        concat = {{ exports = ["bin", "megatron"] }}
        fit = {{ packing = "best-fit", name = "model" }}
        compact = {{ packing = "compact", name = "model", within_document = true }}
        bert = {{ name = "{BERT}", wwm = "sidecar" }}
        """
    for out, chunk_mb in [("out", 0.005), ("whole", 16)]:
        project.write("corpus.toml", f"compute.chunk_mb = {chunk_mb}{settings}")
        project.run("build", "-o", out)
    assert project.published() == project.published("whole")
    assert all(block["input_ids"] == ids_of(LINE_ENDS, block["text"]) for block in project.rows("compact-1024"))


@pytest.mark.no_runs
def test_compact_blocks_are_whole_lines_as_many_as_fit(project):
    text = book(2, 50_000, "play")
    project.write("raw/a.txt", text)
    project.write("corpus.toml", "compute.chunk_mb = 0.02\nsplit.valid_fraction = 0")
    project.run("build", "--packing", "compact", "--block-size", 200)
    blocks, at = project.rows("gpt2-200"), 0
    for block, following in pairwise(blocks):
        assert text.startswith(block["text"], at) and block["input_ids"] == ids_of(GPT2, block["text"])
        start, at = at, text.index(following["text"], at + len(block["text"]))
        assert text[start + len(block["text"]) : at] in ("\n", "\n\n")
        assert len(block["input_ids"]) <= 200 < len(ids_of(GPT2, text[start:at] + following["text"].split("\n")[0]))
    assert text[at:] == blocks[-1]["text"]


@pytest.mark.no_runs
def test_a_long_page_is_cut_outside_its_code(project):
    code = "```\n" + "\n\n".join(f"s{number} = '&amp;'" for number in range(3000)) + "\n```"
    page = "\n\n".join([book(0, 60_000, "wrapped"), code, book(1, 60_000, "wrapped")])
    project.write("raw/a.md", page)
    project.write("corpus.toml", "split.valid_fraction = 0\n" + NO_TOKENIZERS)
    project.run("build")
    assert len(project.texts()) > 20 and any(code in text for text in project.texts())
    assert project.status()["sources"]["main"]["documents"] == 1
