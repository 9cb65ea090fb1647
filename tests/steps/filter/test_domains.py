import gzip
import json

import polars as pl
import pytest
from project import NO_TOKENIZERS

from corpus_assets.errors import CorpusError
from corpus_assets.steps.filter.domains.names import hosts_of
from corpus_assets.steps.filter.domains.tasks import _domains_in

LIST = "# ads\nspam.org\n\nțară.ro\n"
BLOCKING = "filter.block_domains = ['list.txt']\nsplit.valid_fraction = 0.0\n" + NO_TOKENIZERS


def domains(path, content):
    path.write_bytes(content)
    return sorted(domain for part in _domains_in(path) for domain in part.to_pylist())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", LIST.encode()),
        ("notepad.txt", LIST.replace("\n", "\r\n").encode("utf-8-sig")),
        ("powershell.txt", LIST.encode("utf-16")),
        ("packed.txt.gz", gzip.compress(LIST.encode())),
        ("hosts", b"127.0.0.1 localhost\n::1 localhost\n0.0.0.0 spam.org xn--ar-kla13i.ro # two"),
        ("adblock.txt", "[Adblock Plus]\n! ads\n||spam.org^\n||țară.ro^".encode()),
        ("typed.txt", ' HTTPS://Spam.org/ \n"*.Țară.ro",'.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lists_as_people_save_them(tmp_path, name, content):
    assert domains(tmp_path / name, content) == ["spam.org", "xn--ar-kla13i.ro"]


@pytest.mark.parametrize("line", ["not a domain", "a.org/one-page", "a.org##.banner", "a.org,b.org"])
def test_a_line_that_is_no_domain_is_named(tmp_path, line):
    with pytest.raises(CorpusError, match=r"list\.txt, line 5: .* is not a domain"):
        domains(tmp_path / "list.txt", (LIST + line).encode())


def test_a_list_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(CorpusError, match="cannot be read"):
        domains(tmp_path / "list.gz", gzip.compress(LIST.encode())[:-12])


def test_the_host_is_the_one_that_a_browser_would_ask():
    urls = ["http://a.org@b.org/", "http://b.org/a.org", "<http://b.org?a.org>", "http://b.org\\@a.org", "//B.org.:1"]
    assert hosts_of(pl.Series(urls)).to_list() == ["b.org"] * len(urls)


def test_a_domain_covers_its_sub_domains_and_an_edit_of_the_list_is_noticed(project):
    urls = ["http://spam.org/a", "https://www.a.SPAM.org", "http://nospam.org", "http://spam.org.uk", "//țară.ro", None]
    project.write("raw/a.jsonl", "".join(json.dumps({"text": str(url), "url": url}) + "\n" for url in urls))
    project.write("list.txt", LIST)
    project.write("corpus.toml", BLOCKING)
    assert "have no 'url': 1." in " ".join(project.run("build").out.split())
    assert project.texts() == [urls[2], urls[3], "None"] and "url" not in project.rows("text")[0]
    assert [(one["line"], one["reason"], one["measured"]["domain"]) for one in project.dropped()] == [
        (1, "blocked_domain", "spam.org"),
        (2, "blocked_domain", "spam.org"),
        (5, "blocked_domain", "xn--ar-kla13i.ro"),
    ]
    assert not project.would_run()
    project.write("list.txt", "uk")
    stale = project.would_run()
    assert ("blocked", "main") in stale and ("clean_corpus", "main") not in stale


@pytest.mark.slow
def test_a_source_without_urls_is_refused_until_it_is_spared(project):
    project.write("raw/books/a.txt", "A book.")
    project.write("raw/books/b.csv", "text\nA row.")
    project.write("raw/web/a.csv", "url,text\nhttp://spam.org,Spam.\nhttp://b.org,News.")
    project.write("corpus.toml", BLOCKING)
    assert "There is no file" in project.run("build", code=2).err
    project.write("list.txt", LIST)
    assert "by_source.books.block_domains = []" in " ".join(project.run("build", code=1).err.split())
    project.write("corpus.toml", "filter.by_source.books.block_domains = []\n" + BLOCKING)
    project.run("build")
    assert project.texts() == ["A book.", "A row.", "News."]
