"""Building from EPUB, PDF and Word files, together with the other features."""

import gzip
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from books import Pdf, docx, encryption_of, epub, epub_members, pdf, scanned_pdf, zip_of
from crawls import ALL_TRAIN, SKIPPING, page, record, response, tarred
from project import Threads
from reference import book
from services import dask_cluster

from corpus_assets.steps.read import book_files
from corpus_assets.steps.read.files import listing
from corpus_assets.steps.read.formats.books import isolation
from corpus_resources.compute import ComputeResource

pytestmark = pytest.mark.no_runs

PIER = "The north pier was rebuilt in the spring, after two winters of storms had loosened most of its planks."
FERRY = "Ferries leave from the southern quay on the hour, and call at every village as far as the lighthouse."
CHAPTERS = {"Storms": [PIER], "Calm": [FERRY]}
BOOKS = {"a.epub": epub(CHAPTERS), "b.pdf": pdf([PIER, FERRY], lines_a_page=2), "c.docx": docx(CHAPTERS)}
WITH_TITLES, WITHOUT_TITLES = f"Storms\n\n{PIER}\n\nCalm\n\n{FERRY}", f"{PIER}\n\n{FERRY}"


def build(project, files, settings="", code=0):
    for name, content in files.items():
        project.write(f"raw/{name}", content)
    project.write("corpus.toml", settings + ALL_TRAIN)
    return project.run("build", code=code)


@pytest.fixture
def parsed(monkeypatch):
    """The files that are parsed. The workers are threads, which see what a test patches."""
    files, parse = [], isolation.parse
    monkeypatch.setattr(ComputeResource, "pool", lambda *_: Threads(2))
    monkeypatch.setattr(isolation, "parse", lambda *given: files.append(given[1]) or parse(*given))
    return files


def test_a_short_book_is_one_record_wherever_it_lies_and_whatever_is_set_for_other_files(project, parsed):
    files = BOOKS | {"d.PDF.gz": gzip.compress(BOOKS["b.pdf"]), "e.zip": zip_of(BOOKS), "f.tgz": tarred(BOOKS, "gz")}
    files |= {"g.epub": epub({"Tags": ["Write &lt; and &amp; so.", "<|endoftext|>"]}), "~$c.docx": b"\5Ana"}
    settings = (
        "read = { record = 'line', document = 'column:id', skip_lines = 2, encoding = 'gb18030', format = 'csv', "
        "text_column = 'body', keep_columns = ['id'] }\n"
    )
    build(project, files, settings)
    each = [WITH_TITLES, WITHOUT_TITLES, WITH_TITLES]
    assert project.texts() == [*each, WITHOUT_TITLES, *each, *each, "Tags\n\nWrite &lt; and &amp; so.\n\n<|endoftext|>"]
    assert project.status()["passed_over"] == {"~$c.docx": "a lock file of Word"}
    project.run("build", project.write("alone.epub", BOOKS["a.epub"]), "-o", "single")
    assert project.texts(out="single") == [WITH_TITLES]


def test_the_patterns_of_the_changelog_leave_books_out(project):
    files = BOOKS | {"d.PDF.gz": b"", "e.zip": zip_of(BOOKS), "f.txt": PIER}
    build(project, files, 'read.exclude = ["*.epub*", "*.pdf*", "*.docx*"]\n')
    assert project.texts() == [PIER]


def test_a_long_book_is_cut_as_its_plain_text_is(project, parsed):
    paragraphs = book(1, 90_000, "sentences").split("\n")
    files = {"book/a.epub": epub({"One": paragraphs}), "plain/a.txt": "\n\n".join(["One", *paragraphs])}
    build(project, files, "compute.chunk_mb = 0.05\n")
    assert project.texts(source="book") == project.texts(source="plain") and len(project.texts(source="book")) > 10
    assert project.traced("text", "train", len(project.texts(source="book")) - 1)[-1] == {
        "file": "book/a.epub",
        "line": 2 * len(paragraphs) + 1,
        "chapter": "One",
    }


def test_a_book_without_text_is_counted_by_its_reason(project, parsed, monkeypatch):
    monkeypatch.setattr(book_files, "MAX_FILE_BYTES", 100_000)
    unread = {
        "blank.pdf": (Pdf().file([""]), "empty"),
        "bomb.pdf.gz": (gzip.compress(bytes(10**6)), "bad_record"),
        "cut.docx": (BOOKS["c.docx"][:-99], "bad_record"),
        "cut.epub.gz": (gzip.compress(BOOKS["a.epub"])[:-99], "bad_record"),
        "drm.epub": (zip_of(epub_members({"a.xhtml": ""}) | encryption_of("a.xhtml")), "encrypted"),
        "locked.pdf": (pdf([PIER], password="secret"), "encrypted"),
        "nothing.docx": (b"", "empty"),
        "scan.pdf": (scanned_pdf(), "scanned"),
    }
    files = {"a.epub": BOOKS["a.epub"], **{name: content for name, (content, _) in unread.items()}}
    assert "bomb.pdf.gz, line 1: the file is over the limit" in build(project, files, code=1).err
    said = build(project, {}, SKIPPING).out
    assert {row["file"]: row["reason"] for row in project.dropped()} == {name: why for name, (_, why) in unread.items()}
    counts = project.status()["sources"]["main"]
    assert counts["records_read"] == 9 and project.texts() == [WITH_TITLES]
    assert "cut.docx, line 1: the file is damaged" in said
    assert "In main, 3 of 9 web pages and documents (33%) were empty or scanned" in said
    assert "Run it through OCR" in Path("out/report.html").read_text()
    assert "The text of scan.pdf cannot be read" in project.run("find", "lighthouse").out


def test_only_pages_and_books_count_towards_the_share_of_empty_ones(project, parsed):
    pages, empty, requests = (
        response(page(PIER)),
        response("<html><body></body></html>"),
        record("request", b"GET /") * 40,
    )
    files = {
        "few/a.warc": pages * 10 + empty,
        "few/b.txt": "One.\n" + "\n" * 50,
        "many/a.warc": pages * 3 + empty + requests,
    }
    build(project, files, "read.record = 'line'\n")
    (warning,) = (warning for warning in project.status()["warnings"] if "empty" in warning and "pages" in warning)
    assert warning.startswith("In many, 1 of 4 web pages and documents (25%) were empty, and")


def test_only_a_new_book_or_a_new_library_parses_again(project, parsed, monkeypatch):
    small_tasks = "compute.chunk_mb = 0.01\n"
    build(project, BOOKS, small_tasks)
    parsed.clear()
    Path("raw/a.epub").rename("raw/renamed.epub")
    new = epub({"New": [PIER]})
    build(project, {"new.epub": new}, small_tasks + SKIPPING + "read.extractor = 'trafilatura'\n")
    assert parsed == [new]
    version_of = listing.version_of
    monkeypatch.setattr(listing, "version_of", lambda name: "99" if name == "pypdfium2" else version_of(name))
    project.run("build")
    assert parsed == [new, BOOKS["b.pdf"]]
    project.assert_as_fresh()
    shutil.move("raw", "moved")
    project.run("build", "moved")


def test_every_command_names_the_page_or_the_chapter(project, parsed):
    build(project, BOOKS | {"d.txt": "A lighthouse."}, "dedup.method = 'exact'\n")
    assert project.run("trace", "text", "train", ":").out.splitlines() == [
        *('a.epub:1-3 (chapter "Storms")', 'a.epub:5-7 (chapter "Calm")'),
        *("b.pdf:1 (page 1)", "b.pdf:3 (page 2)", "d.txt:1"),
    ]
    places = [
        {"file": "a.epub", "line": 7, "chapter": "Calm"},
        {"file": "b.pdf", "line": 3, "page": 2},
        {"file": "d.txt", "line": 1},
    ]
    hits = [{"dataset": "text", "split": "train", "row": row, **place} for row, place in enumerate(places)]
    traced = project.traced("text", "train", ":")
    assert [origin for origin in traced if origin in places] == places and project.found("lighthouse") == hits
    said = project.run("find", "lighthouse").out
    assert "text train 1  b.pdf:3 (page 2)" in said and 'c.docx:7 (chapter "Calm"); d.txt:1.' in said
    (copy,) = project.dropped()
    assert (copy["file"], copy["chapter"], copy["duplicate_of"]["chapter"]) == ("c.docx", "Storms", "Storms")
    assert "c.docx:1 (chapter &#34;Storms&#34;)" in Path("out/report.html").read_text()

    project.run("snapshot", "text", "frozen")
    assert project.traced("frozen", "train", ":") == traced and project.found("lighthouse", "frozen") == hits
    for path in Path("frozen/origins").iterdir():  # as earlier releases wrote it
        pq.write_table(pq.read_table(path).drop_columns(["page", "chapter"]), path)
    assert project.traced("frozen", "train", 1) == [{"file": "b.pdf", "line": 1}, {"file": "b.pdf", "line": 3}]


def test_a_title_hides_what_was_taken_out(project, parsed):
    project.write("denied.txt", "Ana Pop")
    chapters = {"For Ana Pop, Da\u0301n and dan@example.ro": book(2, 30_000, "sentences").split("\n")}
    build(project, {"a.docx": docx(chapters)}, "filter.deny = ['denied.txt']\nredact = {}\nclean.replace.'Dán' = 'X'\n")
    (title,) = {origin["chapter"] for origin in project.traced("text", "train", ":") + project.dropped()}
    assert title.startswith("For ") and title.endswith(", X and <EMAIL>") and "Ana" not in title


def test_a_book_may_be_an_evaluation_file(project, parsed):
    project.write("exams/a.pdf", pdf([FERRY]))
    rows = "".join(json.dumps({"text": text}) + "\n" for text in (PIER, FERRY))
    build(project, {"a.jsonl": rows}, "dedup.against = ['exams']\n")
    assert project.texts() == [PIER] and project.dropped()[0]["evaluation_record"]["file"].endswith("a.pdf")
    project.write("exams/b.pdf", scanned_pdf())
    assert "b.pdf, line 1: The PDF has pictures" in project.run("build", code=1).err


@pytest.mark.slow
def test_dask_workers_parse_books_from_s3(project, bucket):
    files = BOOKS | {"d.pdf.gz": gzip.compress(BOOKS["b.pdf"]), "cut.pdf": BOOKS["b.pdf"][:99]}
    for name, content in files.items():
        bucket.write(f"raw/{name}", content)
    project.write("corpus.toml", f"raw = '{bucket.url}/raw'\ncompute.chunk_mb = 0.01\n" + SKIPPING + ALL_TRAIN)
    with dask_cluster(project.root, threads=[2]) as (address, _):
        project.spawn("build", "--scheduler", address)
    assert project.texts() == [WITH_TITLES, WITHOUT_TITLES] * 2
    assert [(row["file"], row["reason"]) for row in project.dropped()] == [("cut.pdf", "bad_record")]
