"""Crawls as servers and crawlers really write them. warcio is the reference wherever it can read them."""

import gzip
import io
import random
import struct
import tracemalloc
import zlib

import brotli
import pytest
from crawls import ALL_TRAIN, DATE, SKIPPING, build, http, page, problems, record, response, rows, tarred
from warcio.archiveiterator import ArchiveIterator

from corpus_assets.steps.read.decoding import zstd
from corpus_assets.steps.read.formats.web import framing, html_rows, warc_rows
from corpus_assets.steps.read.records.bad_records import MAX_RECORD_BYTES

LINES = [f"Ferry {random.Random(number).random()} leaves the café by the old harbour." for number in range(3000)]
TEXT = "\n".join(LINES[:20])
HTML, LONG_HTML = (page("<p>".join(lines)).encode() for lines in (LINES[:20], LINES))
GZIP = gzip.compress(HTML)
CHUNKED = "Transfer-Encoding: chunked"


def chunked(data, end=b"0\r\n\r\n"):
    parts = [data[start : start + 300] for start in range(0, len(data), 300)]
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts) + end


def by_warcio(crawl):
    records = ArchiveIterator(io.BytesIO(crawl), arc2warc=True)
    pages = (found.content_stream().read() for found in records if found.rec_type == "response")
    return [text for html in pages for text in rows(html_rows, html)]


WARCIO_READS = {
    "raw deflate": response(zlib.compress(HTML, wbits=-15), "Content-Encoding: deflate"),
    "chunked raw deflate": response(chunked(zlib.compress(HTML, wbits=-15)), CHUNKED, "Content-Encoding: Deflate"),
    "chunked, none": response(chunked(HTML), CHUNKED, "Content-Encoding: none"),
    "chunked, UTF-8": response(chunked(HTML), CHUNKED, "Content-Encoding: UTF-8"),
    "de-chunked gzip": response(GZIP, CHUNKED, "Content-Encoding: gzip"),
    "decoded in chunks": response(chunked(HTML), CHUNKED, "Content-Encoding: gzip"),
    "decoded, after a warning": response(b"Notice: a\r\n" + HTML, CHUNKED, "Content-Encoding: gzip"),
    "bytes after gzip": response(GZIP + b"\r\n<!-- 0.2 s -->", "Content-Encoding: gzip"),
    "no WARC Content-Type": record("response", http(HTML), content_type=None),
    "a 206 of it all": response(HTML, f"Content-Range: bytes 0-{len(HTML) - 1}/{len(HTML)}", status="206 Partial"),
    "a length two short": response(
        GZIP, "Content-Encoding: gzip", length=len(http(GZIP, "Content-Encoding: gzip")) - 2
    ),
}
OTHERS = {
    "x-gzip": response(GZIP, "Content-Encoding: x-gzip"),
    "gzip with no header": response(GZIP),
    "gzip named deflate": response(GZIP, "Content-Encoding: deflate"),
    "gzip in transfer": response(chunked(GZIP), "Transfer-Encoding: gzip, Chunked"),
    "identity": response(GZIP, "Content-Encoding: gzip", "Content-Encoding: identity"),
    "the header twice": response(GZIP, "Content-Encoding: gzip", "Content-Encoding: gzip"),
    "two encodings": response(gzip.compress(brotli.compress(HTML)), "Content-Encoding: br, gzip"),
    "zstd": response(zstd.compress(HTML), "Content-Encoding: zstd"),
    "decoded Brotli": response(b"\n" + HTML, "Content-Encoding: br"),
    "a trailer": response(chunked(HTML, b"0\r\nServer-Timing: total\r\n\r\n"), CHUNKED),
    "no last chunk": response(chunked(HTML, b""), CHUNKED),
    "100": record("response", b"HTTP/1.1 100 Continue\r\n\r\n" + http(HTML)),
    "103 twice": record("response", b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" * 2 + http(HTML)),
    "a length nine over": response(HTML, length=len(http(HTML)) + 9),
}


@pytest.mark.parametrize("name", WARCIO_READS)
def test_a_response_gives_the_page_that_warcio_gives(name):
    crawl = WARCIO_READS[name] * 2
    assert rows(warc_rows, crawl) == by_warcio(crawl) == [TEXT, TEXT]


@pytest.mark.parametrize("name", OTHERS)
def test_a_response_gives_the_page_that_a_browser_shows(name):
    assert rows(warc_rows, OTHERS[name] * 2) == [TEXT, TEXT]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (chunked(LONG_HTML), [CHUNKED]),
        (gzip.compress(LONG_HTML), ["Content-Encoding: gzip"]),
        (chunked(gzip.compress(LONG_HTML)), [CHUNKED, "Content-Encoding: gzip"]),
    ],
    ids=["chunked", "gzip", "both"],
)
def test_a_body_that_is_cut_short_with_no_mark_gives_what_warcio_gives(body, headers):
    crawl = response(body[:-1000], *headers)
    (text,) = rows(warc_rows, crawl)
    assert [text] == by_warcio(crawl) and text.split("\n")[:2800] == LINES[:2800]


@pytest.mark.parametrize(
    ("coding", "compress", "lines"), [("br", brotli.compress, 2800), ("zstd", zstd.compress, 1500)]
)
def test_brotli_and_zstd_may_be_cut_short_too(coding, compress, lines):
    (text,) = rows(warc_rows, response(compress(LONG_HTML)[:-1000], f"Content-Encoding: {coding}"))
    assert text.split("\n")[:lines] == LINES[:lines]


def test_a_length_that_is_nearly_right_loses_no_text():
    block = http(f"<p>{LINES[0]}")
    for length in (len(block) - 16, len(block) + 16):
        assert rows(warc_rows, record("response", block, length=length) * 2) == [LINES[0]] * 2
        assert rows(warc_rows, arc_record("http://example.org/", block, length=length) * 2) == [LINES[0]] * 2


def test_a_page_that_is_cut_inside_a_character_is_still_utf8():
    assert rows(warc_rows, response("<p>The café 港口".encode()[:-1], content_type="text/html; charset=gbk")) == [
        "The café 港"
    ]


def test_what_is_not_a_whole_page_is_counted():
    expected = [
        (response(HTML[500:], f"Content-Range: bytes 500-{len(HTML) - 1}/{len(HTML)}", status="206"), "http_status"),
        (response(HTML[:500], f"Content-Range: bytes 0-499/{len(HTML)}", status="206"), "http_status"),
        (response(HTML[:500], status="206"), "http_status"),
        (record("response", b"HTTP/1.1 100 Continue\r\n\r\n"), "http_status"),
        (record("response", b"HTTP/1.1 100 Continue\r\n\r\n" + http(HTML, status="404")), "http_status"),
        (record("response", http(HTML, status="404"), content_type=None), "http_status"),
        (response(zlib.compress(HTML)), "not_html"),
        (response(zlib.compress(HTML), "Content-Encoding: no-such"), "not_html"),
        (response(b"", CHUNKED, "Content-Encoding: gzip"), ""),
    ]
    assert rows(warc_rows, b"".join(crawl for crawl, _ in expected)) == [result for _, result in expected]


def test_a_damaged_body_is_a_bad_record():
    damaged = [
        response(b"\x1f\x8b" + b"noise" * 99, "Content-Encoding: gzip"),
        response(GZIP[:-8] + bytes(8), "Content-Encoding: gzip"),
        response(GZIP[20:], "Content-Encoding: gzip"),
        response(chunked(HTML).replace(b"12c", b"120", 1), CHUNKED),
    ]
    assert ["cannot be decoded" in problem for problem in rows(warc_rows, b"".join(damaged))] == [True] * 4


@pytest.mark.parametrize("coding", ["gzip", "zstd", pytest.param("br", marks=pytest.mark.slow)])
def test_a_body_does_not_expand_without_bound(coding):
    if coding == "br":
        compressor = brotli.Compressor(quality=1)
        body = b"".join(compressor.process(b"<p>a" * 2_500_000) for _ in range(100)) + compressor.finish()
    else:
        body = (gzip if coding == "gzip" else zstd).compress(b"<p>a" * 2_500_000) * 100  # 1 GB
    tracemalloc.start()
    (problem,) = rows(warc_rows, response(body, f"Content-Encoding: {coding}"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "over the limit" in problem and peak < 8 * MAX_RECORD_BYTES


def arc_record(url, block, content_type="text/html", length=None):
    return f"{url} 192.0.2.1 20240501120000 {content_type} {length or len(block)}\n".encode() + block + b"\n"


ARC_START = arc_record(
    "filedesc://a.arc", b"1 0 Us\nURL IP-address Archive-date Content-type Archive-length\n", "text/plain"
)


@pytest.mark.no_runs
def test_an_arc_file_gives_the_pages_that_warcio_gives(project):
    records = [
        ARC_START,
        arc_record("http://example.org/a", http(HTML)),
        arc_record("http://example.org/b c", http(chunked(GZIP), CHUNKED, "Content-Encoding: gzip")),
    ]
    files = {"a.arc": b"".join(records), "b.arc.gz": b"".join(map(gzip.compress, records))}
    kept, dropped = build(project, files, "read.keep_columns = ['url', 'date']\n")
    assert kept == {f"{name}:{line}": text for name in files for line, text in enumerate(by_warcio(files[name]), 2)}
    assert [*kept.values()] == [TEXT] * 4 and dropped == {f"{name}:1": "not_a_page" for name in files}
    assert {(row["url"][19:], row["date"]) for row in project.rows("text")} == {("a", DATE), ("b c", DATE)}


def test_a_damaged_or_long_record_of_arc_costs_only_itself(monkeypatch):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 100_000)
    sound = arc_record("http://example.org/", http(HTML))
    expected = [
        (arc_record("dns:example.org", b"20240501120000\nexample.org. 1 IN A 192.0.2.1", "text/dns"), "not_a_page"),
        (arc_record("http://example.org/", http(bytes(300_000), content_type="video/mp4")), "not_html"),
        (arc_record("http://example.org/", http(LONG_HTML)), "over the limit"),
        (arc_record("http://example.org/", http(HTML), length=500), "does not end after"),
        (arc_record("http://example.org/", http(HTML), length=10**9), "does not end after"),
        (arc_record("http://example.org/", http(HTML), length="x"), "does not begin with"),
    ]
    for odd, result in expected:
        before, found, after = rows(warc_rows, sound + odd + sound)
        assert before == after == TEXT and result in found


def with_dictionary(records, is_compressed):
    dictionary = zstd.train_dict([response(page(line)) for line in LINES[:300]], 2000)
    content = dictionary.dict_content + random.Random(0).randbytes(150_000)  # over a block, as real ones are
    dictionary = zstd.ZstdDict(content)
    stored = zstd.compress(content) if is_compressed else content
    frames = (zstd.compress(crawl, zstd_dict=dictionary.as_digested_dict) for crawl in records)
    return struct.pack("<II", 0x184D2A5D, len(stored)) + stored + b"".join(frames)


@pytest.mark.no_runs
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_crawl_with_a_zstd_dictionary_is_read_where_it_lies(project, is_compressed):
    crawl = with_dictionary([response(page(line)) for line in LINES[:40]], is_compressed)
    project.write("raw/a.warc.zst", crawl)
    project.write("corpus.toml", "compute.chunk_mb = 0.02\n" + ALL_TRAIN)
    project.run("build")
    assert project.texts() == LINES[:40]
    assert not any(b"<html>" in path.read_bytes() for path in (project.root / "out/store/chunks").iterdir())
    project.write("raw/b.tar", tarred({"a.warc.zst": crawl}))
    project.run("build")
    assert project.texts() == LINES[:40] * 2


@pytest.mark.no_runs
def test_a_damaged_zstd_dictionary_is_a_bad_record(project):
    crawl = with_dictionary([response(page(line)) for line in LINES[:3]], is_compressed=False)
    files = {"cut.warc.zst": crawl[:5000], "tables.warc.zst": crawl[:16] + b"\xff" * 99 + crawl[115:]}
    kept, dropped = build(project, files | {"end.warc.zst": crawl[:-5]}, SKIPPING)
    assert [*kept.values()] == LINES[:2]
    assert dropped == dict.fromkeys(["cut.warc.zst:1", "end.warc.zst:3", "tables.warc.zst:1"], "bad_record")
    assert all("damaged or cut short" in problem for problem in problems(project).values())
