"""Seeing the data: report.html, and the samples in Dagster's metadata."""

import re
import subprocess
import sys
from html import unescape

import pyarrow as pa
import pytest
from project import NO_TOKENIZERS, SAMPLE
from reference import BERT_CHINESE, T5, jsonl
from servers import browser_page

from corpus_assets.steps.clean.repair import clean_and_compare
from corpus_assets.steps.clean.settings import Clean

MARKUP = '<script>alert("x")</script> <img src=x> [a](b) “quoted”'


def test_changes_are_named_by_their_options():
    texts = ["plain", *["it’s"] * 100, "“a”\r\n" * 30 + "“cafÃ©”", "Ã©", "a &amp; b", "cafe\u0301", "\x1b[0mbell"]
    changes = clean_and_compare(pa.array(texts), Clean(uncurl_quotes=True))[1]
    assert round(sum(change["records"] for change in changes)) == len(texts) - 1
    assert {(*change["options"], change["before"], change["after"]) for change in changes} == {
        ("uncurl_quotes", "it’s", "it's"),
        ("fix_encoding", "uncurl_quotes", "“cafÃ©”", '"café"'),
        ("fix_encoding", "Ã©", "é"),
        ("unescape_html", "a &amp; b", "a & b"),
        ("normalization", "cafe\u0301", "café"),
        ("remove_control_chars", "remove_terminal_escapes", "\x1b[0mbell", "bell"),
    }


@pytest.mark.slow
def test_each_reason_has_words_the_threshold_of_each_source_and_examples(project):
    project.write("raw/a/a.jsonl", jsonl(["<i>", "A ferry leaves.", "A ferry leaves.", ""]))
    project.write("raw/b/b.jsonl", jsonl(["Seven up", "Long enough, but for Gopher."]))
    project.write("raw/c/c.jsonl", jsonl(["cafÃ© ş"]))
    filters = "filter = { min_chars = 5, by_source.b = { min_chars = 10, preset = 'gopher' } }\n"
    project.write("corpus.toml", filters + "dedup.method = 'exact'\n" + NO_TOKENIZERS)
    project.run("build")
    page = (path := project.root / "out/report.html").read_text("utf-8")
    shown = " ".join(unescape(re.sub("<[^>]*>", " ", page)).split())
    assert "<i>" in shown and "<p><i>" not in page
    for words in (
        "fewer than 5 characters (min_chars). 1 in a a/a.jsonl:1 · characters: 3 <i>",
        "fewer than 10 characters (min_chars). 1 in b b/b.jsonl:1 · characters: 8 Seven up",
        'under 50 or over 100,000 words (preset = "gopher"). 1 in b b/b.jsonl:2 · words: 5 Long',
        "a/a.jsonl:3 · duplicate of a/a.jsonl:2 A ferry",
        "none is left after cleaning. 1 in a a/a.jsonl:4",
        "[clean] fix_encoding = false",
    ):
        assert words in shown

    path.unlink()  # with nothing to do, a build reads no table
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import corpus_assets.cli.main as m; m.main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "build"], capture_output=True, text=True, check=True)
    assert not {"pyarrow", "ftfy"} & {*done.stdout.split()} and path.read_text("utf-8") == page

    project.write("corpus.toml", filters.replace("10", "9") + NO_TOKENIZERS)
    project.run("build", "--source", "a")
    assert "fewer than 9" not in path.read_text("utf-8")


@pytest.mark.slow
def test_nothing_overflows_on_a_phone_and_names_have_room(project):
    name = "a_very_long_name_of_a_source_from_the_crawl_of_october_2024"
    texts = ["x" * 300, "cafÃ©" + "y" * 300, "the " * 9, "No.", *["A ferry leaves the harbour at six."] * 2]
    project.write(f"raw/{name}/{name}.jsonl", jsonl(texts))
    project.write("raw/b/b.jsonl", jsonl(["A word. " * 9]))
    own = f"clean.by_source.{name}.fix_encoding = true\nfilter.by_source.b.preset = 'gopher'\n"
    project.write(
        "corpus.toml", own + "filter.min_chars = 5\nfilter.drop_matching = 'x{300}'\ndedup.method = 'minhash'"
    )
    project.run("build")
    with browser_page() as page:
        page.goto((project.root / "out/report.html").as_uri())
        for width in (390, 810, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator(".figures td", has_text=name).bounding_box()["height"] < 60
            assert page.locator(".figures td", has_text="gpt2-1024").bounding_box()["height"] < 30


@pytest.mark.slow
def test_the_report_shows_the_data_as_text(project):
    project.write("raw/<b>x/a.txt", f"{MARKUP}\n<|endoftext|>\ncafÃ©\n")
    project.write("raw/zh/a.txt", "我们喜欢音乐\n")
    branches = [
        f"{form} = {{ name = '{BERT_CHINESE}', wwm = '{form}' }}" for form in ("sidecar", "vocab", "chinese_ref")
    ]
    project.write("corpus.toml", "\n".join(["split.valid_fraction = 0", "[tokenizers]", "gpt2 = {}", *branches]))
    project.run("build")
    page = (path := project.root / "out/report.html").read_text("utf-8")
    assert not re.search(r"<(script|img|b|link)\b|https?:", page)
    assert "dropped: separator<td>1 " in page
    assert "caf<del>Ã©</del><td>caf<ins>é</ins>" in page
    assert 'title="0% to 5%: 2"' in page
    blocks = [re.findall("<span>(.*?)</span>", block) for block in re.findall('class="block">(.*)', page)]
    assert [[word.strip() for word in block] for block in blocks].count(["[CLS]", "我们", "喜欢", "音乐", "[SEP]"]) == 3
    assert any(unescape("".join(block)).startswith(MARKUP[:40]) for block in blocks)
    assert b"<b>" not in project.published()["datasets/text/README.md"]

    path.unlink()
    assert "up to date" in project.run("build").out
    assert path.read_text("utf-8") == page


@pytest.mark.slow
def test_every_asset_has_sample_rows_in_its_own_columns(project):
    settings = f"tokenizers.zh = {{ name = '{BERT_CHINESE}', wwm = 'sidecar', exports = ['bin', 'megatron'] }}"
    project.write("corpus.toml", settings)
    project.run("build", SAMPLE / "raw/chinese")
    specs = project.definitions().resolve_all_asset_specs()
    assert len(specs) == 11
    for spec in specs:
        ((_, metadata),) = project.materializations(spec.key.to_user_string())
        columns = [column.name for column in spec.metadata["dagster/column_schema"].columns]
        assert metadata["sample"].records[0].data.keys() == {*columns}


@pytest.mark.slow
def test_the_report_shows_a_renamed_special_token_by_its_id(project):
    project.write("raw/a.txt", "hello 中\n")
    project.write("corpus.toml", f"split.valid_fraction = 0\ntokenizers.t5.name = '{T5}'")
    project.run("build")
    assert "<span>⟨2⟩</span>" in (project.root / "out/report.html").read_text("utf-8")
