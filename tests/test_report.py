"""Seeing the data: report.html, and the samples in Dagster's metadata."""

import re
from html import unescape

import pyarrow as pa
import pytest
from project import SAMPLE
from reference import BERT_CHINESE, T5

from corpus_assets.settings import Clean
from corpus_assets.stages.clean import clean_and_compare

MARKUP = '<script>alert("x")</script> <img src=x> [a](b) “quoted”'


def test_changes_are_named_by_their_option():
    texts = ["plain", *["it’s"] * 100, "“a”\r\n" * 30 + "“cafÃ©”", "Ã©", "a &amp; b", "ﬁn", "cafe\u0301", "bell\x07"]
    changes = clean_and_compare(pa.array(texts), Clean(uncurl_quotes=True))[1]
    assert round(sum(change["records"] for change in changes)) == len(texts) - 1
    assert {(change["option"], change["before"], change["after"]) for change in changes} >= {
        ("uncurl_quotes", "it’s", "it's"),
        ("decode_inconsistent_utf8", "“cafÃ©”", '"café"'),
        ("fix_encoding", "Ã©", "é"),
        ("unescape_html", "a &amp; b", "a & b"),
        ("normalization", "cafe\u0301", "café"),
        ("remove_control_chars", "bell\x07", "bell"),
    }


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
