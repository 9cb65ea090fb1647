"""Web pages: HTML files, and the WARC and WET files of a crawl."""

import gzip
import io
import json
import quopri
import random
import shutil
import subprocess
import threading
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import brotli
import pytest
from crawls import ALL_TRAIN, DATE, SKIPPING, build, page, problems, record, response, rows, text_of
from fastwarc.warc import ArchiveIterator

from corpus_assets.steps.read.formats.web import framing, html_rows, warc_rows
from corpus_assets.steps.read.formats.web.pages import html_row
from corpus_assets.steps.read.records.bad_records import has_marker
from corpus_assets.steps.read.records.fields import texts_of
from corpus_assets.steps.read.records.web import web_settings
from corpus_assets.steps.read.settings import Read

ENGLISH = "The café by the harbour opens at six, and the first ferry leaves soon after that."
ROMANIAN = "Ştiinţa şi arta se întâlnesc în fiecare dimineaţă lângă port, unde aşteaptă corăbiile."
CHINESE = "港口旁边的咖啡馆六点开门，第一班渡轮随后就出发了，很多人每天都坐船去上班。"
JAPANESE = "港のそばの喫茶店は六時に開き、最初の船はそのすぐ後に出ます。"
KEEP = "read.keep_columns = ['url', 'date', 'title']\n"


def chunked(data):
    parts = [data[:50], data[50:], b""]
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts)


def test_the_main_text_has_the_lines_of_the_page_and_none_of_its_clutter():
    html = f"""<body class="with-sidebar"><div id="page" class="has-sidebar">
        <ul><li><a href="/a">News</a><li><a href="/b">Sport</a></ul>
        <div><h1><a href="#top">Ferries</a></h1>
          <p>{ENGLISH}
             See <a href="/t">the table</a> &amp; the <em>no</em>tes.<span hidden>Unseen</span><br>Next line.
          <div class="share-buttons">Tell all your friends about this</div>
          <h2 id="cookies">Cookies</h2><p>{CHINESE[:9]}\n   {CHINESE[9:]}
          <table><tr><th>Day<th>Time<tr><td>Monday<td><b>6</b>:15</table>
          <pre>if late:\n    <span class="comment"># wait</span><br>    run()\n</pre>
          <p>It takes <math alttext="2x"><mn>2</mn></math> hours, whatever the weather on that day may be.</div>
        <div class="sidebar"><p>Our other pages have much more to say about boats.</div></div>"""
    assert text_of(html).split("\n") == [
        "Ferries",
        f"{ENGLISH} See the table & the notes.",
        "Next line.",
        "Cookies",
        CHINESE,
        "Day | Time",
        "Monday | 6:15",
        *["if late:", "    # wait", "    run()"],
        "It takes $2x$ hours, whatever the weather on that day may be.",
    ]


@pytest.mark.parametrize(
    "html",
    [
        "<pre><code><div>if a:</div><div><br></div><div>  b()</div></code></pre>",
        "<pre><div><div>if a:</div></div>\n\n<div>  b()</div></pre>",
        "<pre>if a:<div><div><br></div></div>  b()</pre>",
        "<pre><ol><li>if a:\n<li><br><li>  b()</ol></pre>",
        "<pre><span class='linenos'>1</span>if a:\n<span class='linenos'>2</span>\n  b()</pre>",
        "<table><tr><td class='linenos'><pre>1\n2\n3</pre><td><pre>if a:\n\n  b()</pre></table>",
    ],
)
def test_code_has_the_lines_that_a_browser_shows_without_their_numbers(html):
    assert text_of(f"<p>{ENGLISH}</p>{html}") == f"{ENGLISH}\nif a:\n\n  b()"


def test_code_in_a_table_is_not_joined_to_the_cell_beside_it():
    table = "<table><tr><td>Example<td><pre>a()\nb()</pre><tr><td>Result<td>none</table>"
    assert text_of(f"<p>{ENGLISH}</p>{table}") == f"{ENGLISH}\nExample\na()\nb()\nResult | none"


def test_a_box_of_links_in_an_article_does_not_leave_us_with_its_caption():
    box = (
        "<table>"
        + "<tr><td><a href='/'>A province of the country</a>" * 99
        + "<tr><td><div>A map of the old town and its port</div></table>"
    )
    assert text_of(f"<div>{box}<p>{ENGLISH}<p>{ROMANIAN}</div>").endswith(f"{ENGLISH}\n{ROMANIAN}")


@pytest.mark.parametrize("html", [" ", "<frameset></frameset>", "<p><a href='/'>Home</a>", "<script>a</script>"])
def test_a_page_may_have_no_text(html):
    assert text_of(html) == ""


def test_huge_tables_and_deep_nesting_give_their_text():
    assert text_of("<table>" + "<tr><td>red<td>fox" * 20_000).split("\n") == ["red | fox"] * 20_000
    assert text_of("<div>" * 20_000 + ENGLISH) == ENGLISH
    spans = page(f"{ENGLISH}<table><tr><td colspan=9007199254740991 rowspan=2000000000>red<td>fox</table>")
    assert text_of(spans) == f"{ENGLISH}\nred | fox"
    assert ENGLISH in text_of(spans, "trafilatura")


@pytest.mark.parametrize("extractor", ["fast", "trafilatura"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [(ENGLISH, "windows-1252"), (ROMANIAN, "iso-8859-2"), (CHINESE, "gb18030"), (JAPANESE, "iso-2022-jp")],
)
def test_a_page_is_read_in_its_own_encoding(text, encoding, extractor):
    labelled, sent_as = page(text, f'<meta charset="{encoding}">'), f"text/html; charset={encoding}"
    records = [
        response(labelled.encode(encoding)),
        response(labelled.encode(encoding), content_type="text/html; charset=no-such"),
        response(page(text).encode(encoding), content_type=sent_as),
        response(page(text).encode(encoding)),
        response(labelled.encode(), content_type=sent_as),
        response(labelled.encode("utf-16")),
    ]
    assert rows(warc_rows, b"".join(records), extractor) == [text] * len(records)


def test_each_record_of_a_crawl_gives_its_text_or_a_reason():
    html = page(ENGLISH).encode()
    expected = [
        (record("warcinfo", b"software: a\r\n", content_type="application/warc-fields"), "not_a_page"),
        (record("request", b"GET / HTTP/1.1\r\n\r\n", content_type="application/http; msgtype=request"), "not_a_page"),
        (record("revisit", b"HTTP/1.1 200 OK\r\n\r\n"), "not_a_page"),
        (record("response", b"20240501\nexample.org. 1 IN A 192.0.2.1", content_type="text/dns"), "not_a_page"),
        (record("resource", html, content_type="text/html"), ENGLISH),
        (response(html, status="404 Not Found"), "http_status"),
        (response(b"", status="301 Moved"), "http_status"),
        (response(b"%PDF-1.4", content_type="application/pdf"), "not_html"),
        (response(b"\x89PNG", content_type=None), "not_html"),
        (response(html, content_type=None), ENGLISH),
        (response(b""), ""),
        (response(chunked(html), "Transfer-Encoding: chunked"), ENGLISH),
        (response(chunked(gzip.compress(html)), "Transfer-Encoding: chunked", "content-encoding: gzip"), ENGLISH),
        (response(brotli.compress(html), "Content-Encoding: br"), ENGLISH),
        (response(zlib.compress(html), "Content-Encoding: deflate"), ENGLISH),
        (response(html, "Content-Encoding: gzip", "Transfer-Encoding: chunked"), ENGLISH),
        (response(html + b"<!--\r\n\r\n" + response(page("Quoted")) + b"-->"), ENGLISH),
    ]
    assert rows(warc_rows, b"".join(one for one, _ in expected)) == [result for _, result in expected]


def test_a_record_that_is_too_long_to_hold_is_counted(monkeypatch):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 100_000)
    records = [response(bytes(300_000), content_type="video/mp4"), response("<p>a" * 90_000), response(page(ENGLISH))]
    video, long, last = rows(warc_rows, b"".join(records))
    assert (video, last) == ("not_html", ENGLISH) and "limit" in long


@pytest.mark.parametrize("seed", range(20))
def test_records_are_cut_where_fastwarc_cuts_them_and_damage_costs_one_record(seed):
    draw = random.Random(seed)
    bodies = [draw.randbytes(draw.choice([0, 30, 65_400, 140_000]) + draw.randrange(200)) for _ in range(6)]
    records = [response(body) for body in bodies]
    pieces = [*framing.warc_records(io.BytesIO(whole := b"".join(records)))]
    starts = [one.stream_pos for one in ArchiveIterator(io.BytesIO(whole), parse_http=False)]
    assert pieces == [*zip([*starts[1:], len(whole)], records, strict=True)]

    at = draw.randrange(len(records))
    damaged = [
        records[at].replace(b"WARC/1.0", b"WRAC/1.0"),
        records[at].replace(b"Content-Length: ", b"Content-Length: x"),
        records[at].replace(b"Content-Length: ", b"Content-Length: 1"),
        records[at].replace(b"Content-Length: ", b"Content-Length: 99999999"),
        response(bodies[at], length=7),
        records[at][:-9],
        records[at][:30],
    ]
    for one in damaged:
        found = [
            piece for _, piece in framing.warc_records(io.BytesIO(b"".join([*records[:at], one, *records[at + 1 :]])))
        ]
        assert [None if has_marker(piece) else piece for piece in found] == [*records[:at], None, *records[at + 1 :]]


def test_pages_and_crawls_as_they_are_saved_give_the_same_text_with_its_place(project):
    html = page(ENGLISH)
    crawl = [record("request", b"GET /"), response(html, url="<https://example.org/wget>"), response("", status="500")]
    single_file = (
        'MIME-Version: 1.0\nContent-Type: multipart/related; boundary="cut"\n\n--cut\nContent-Type: text/html\n'
        "Content-Transfer-Encoding: quoted-printable\nContent-Location: https://example.org/café\n\n"
        f"{quopri.encodestring(html.encode()).decode()}\n--cut\nContent-Type: text/css\n\np {{}}\n--cut--\n"
    )
    pages = {
        "a.html": html,
        "B.HTM": "\ufeff" + html.replace("\n", "\r\n"),
        "notepad.html": html.encode("utf-16"),
        "word.htm": page(ENGLISH, "<meta http-equiv=Content-Type content='text/html; charset=windows-1252'>").encode(
            "cp1252"
        ),
        "c.html.gz": gzip.compress(html.encode()),
        "d.mhtml": single_file.replace("\n", "\r\n"),
    }
    crawls = {
        "plain.warc": b"".join(crawl),
        "each.warc.gz": b"".join(map(gzip.compress, crawl)),
        "whole.WARC.GZ": gzip.compress(b"".join(crawl)),
    }
    wet = [record("warcinfo", b"a: b"), record("conversion", ENGLISH.encode(), content_type="text/plain")]
    others = {"x.warc.wet.gz": b"".join(map(gzip.compress, wet)), "a_files/frame.html": page("An advertisement")}
    kept, dropped = build(project, pages | crawls | others, KEEP + "compute.chunk_mb = 0.001\n")

    places = [f"{name}:1" for name in pages] + [f"{name}:2" for name in [*crawls, "x.warc.wet.gz"]]
    assert kept == dict.fromkeys(places, ENGLISH)
    reasons = {f"{name}:{line}": why for name in crawls for line, why in [(1, "not_a_page"), (3, "http_status")]}
    assert dropped == reasons | {"x.warc.wet.gz:1": "not_a_page"}
    columns = {
        place: (row["url"], row["date"], row["title"]) for place, row in zip(kept, project.rows("text"), strict=True)
    }
    assert columns["a.html:1"] == (None, None, "The title")
    assert columns["d.mhtml:1"] == ("https://example.org/café", None, "The title")
    assert columns["each.warc.gz:2"] == ("https://example.org/wget", DATE, "The title")
    assert columns["x.warc.wet.gz:2"] == ("https://example.org/a", DATE, None)
    status = project.status()
    assert status["passed_over"] == {"a_files/frame.html": "saved with a page"}
    assert status["sources"]["main"]["dropped"] == {"not_a_page": 4, "http_status": 3}
    assert not project.failed_checks()


@pytest.mark.slow
def test_a_damaged_crawl_stops_the_build_or_costs_only_its_bad_records(project):
    first, second, third = (response(page(f"{ENGLISH} {number}")) for number in range(3))
    files = {
        "cut.warc.gz": (gzip.compress(first) + gzip.compress(second))[:-60],
        "cut.warc": first + second[:-60],
        "header.warc": first + second.replace(b"Content-Length", b"Content-Lenght") + third,
        "no.warc": "<html>Access denied</html>",
        "odd.wet": record("conversion", b"caf\xe9") + record("conversion", b"red fox"),
        "page.html.gz": gzip.compress(page(ENGLISH).encode())[:-60],
    }
    project.write("raw/header.warc", files["header.warc"])
    project.write("corpus.toml", ALL_TRAIN)
    assert "header.warc, line 2: its WARC header has no valid Content-Length" in project.run("build", code=1).err
    kept, dropped = build(project, files, SKIPPING)
    assert [*kept] == ["cut.warc:1", "cut.warc.gz:1", "header.warc:1", "header.warc:3", "odd.wet:2"]
    causes = {
        "cut.warc:2": "does not end after",
        "cut.warc.gz:2": "cut short",
        "header.warc:2": "Content-Length",
        "no.warc:1": "does not begin with a whole WARC header",
        "odd.wet:1": "not UTF-8",
        "page.html.gz:1": "cut short",
    }
    found = problems(project)
    assert dropped == dict.fromkeys(causes, "bad_record")
    assert all(cause in found[place] for place, cause in causes.items()), found


@pytest.mark.slow
def test_workers_share_one_crawl_and_extract_a_page_only_once(project):
    def stored_texts():
        return {name: time for name, time in project.chunks().items() if name.endswith(".text")}

    texts = [f"{ENGLISH} Page {number}." for number in range(40)]
    project.write("raw/a.warc.gz", b"".join(gzip.compress(response(page(text))) for text in texts))
    project.write("corpus.toml", settings := "compute.chunk_mb = 0.01\n" + ALL_TRAIN)
    project.run("build")
    before = stored_texts()
    assert len(before) > 4 and project.texts() == texts
    assert not any(b"<html>" in (project.root / "out/store/chunks" / name).read_bytes() for name in before)

    (project.root / "raw/a.warc.gz").rename("raw/renamed.warc.gz")
    project.write("raw/b.html", page(ROMANIAN))
    project.write("corpus.toml", KEEP + settings)
    project.run("build")
    assert before.items() <= stored_texts().items() and len(stored_texts()) == len(before) + 1

    project.write("corpus.toml", "read.extractor = 'trafilatura'\nread.text_column = ['title', 'text']\n" + settings)
    project.run("build")
    assert not before.keys() & stored_texts().keys()
    assert project.texts() == [f"The title\n\n{text}" for text in [ROMANIAN, *texts]]
    project.assert_as_fresh()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wget"), reason="wget is not installed")
def test_a_crawl_by_wget(project):
    project.write("site/index.html", page(f"{ENGLISH} <a href='zh.html'></a><a href='gone.html'></a><img src='a.png'>"))
    project.write("site/zh.html", page(CHINESE, "<meta charset=gbk>").encode("gbk"))
    project.write("site/a.png", b"\x89PNG")
    (project.root / "raw").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="site")) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        subprocess.run(["wget", "-qr", "--no-proxy", "--warc-file=raw/site", url], check=False)
        server.shutdown()
    kept, dropped = build(project, {}, KEEP)
    assert [*kept.values()] == [ENGLISH, CHINESE]
    assert [row["url"] for row in project.rows("text")] == [url, url + "zh.html"]
    assert {*dropped.values()} == {"not_a_page", "http_status", "not_html"}


def test_a_title_is_not_given_twice():
    settings = web_settings(Read(text_column=["title", "text"]))
    for title, text in [("Ferries", "Ferries\nThey leave."), ("Port", "Port\n\nFerries\nThey leave.")]:
        ((_, row),) = html_rows(io.BytesIO(f"<title>{title}</title><h1>Ferries</h1>They leave.".encode()), settings)
        assert texts_of(json.loads(row), settings.text_column) == [text]


XHTML = '<?xml version="1.0" encoding="{}"?><html xmlns="http://www.w3.org/1999/xhtml"><head>{}</head><body>{}</body></html>'


@pytest.mark.parametrize("extractor", ["fast", "trafilatura"])
@pytest.mark.parametrize(
    ("head", "in_body"),
    [
        ("<title/>", ""),
        ('<title>A</title><script type="text/javascript"\n src="a.js?b=>" />', ""),
        ("<style/><script>$('<script/>'); hidden()</script><!-- <script> -->", "<textarea rows='2'/>"),
        ("<title>A</title>", '<iframe src="a"/><div class="advert"/><a href="/"/><video/>'),
    ],
)
def test_a_self_closed_element_of_xhtml_is_empty(head, in_body, extractor):
    body = f"<p>{ENGLISH}</p>{in_body}<p>{CHINESE}<br/>{JAPANESE}</p>"
    for encoding in ("utf-8", "gb18030", "utf-16"):
        data = XHTML.format(encoding, head, body).encode(encoding)
        expected = [f"{ENGLISH}\n{CHINESE}\n{JAPANESE}"]
        assert rows(html_rows, data, extractor) == expected
        assert rows(warc_rows, response(data, content_type="application/xhtml+xml"), extractor) == expected


def test_html_is_read_as_xhtml_only_if_it_would_have_no_text():
    assert text_of(f"<title/><p>{ENGLISH}") == ENGLISH
    assert text_of(f"<p>{ENGLISH}<script src='a'/>hidden()</script>") == ENGLISH


@pytest.mark.no_runs
def test_entities_are_decoded_once(project):
    html = "<p>Write &amp;amp; in a cafÃ©.<pre>s.replace('&amp;', '&amp;amp;')</pre>"
    files = {"a.html": html, "b.warc": response(html), "c.jsonl": json.dumps({"text": "Tom &amp; Jerry"})}
    shown = "Write &amp; in a café.\ns.replace('&', '&amp;')"
    assert [*build(project, files)[0].values()] == [shown, shown, "Tom & Jerry"]
    assert build(project, files, "clean.unescape_html = true\n")[0]["a.html:1"] == shown.replace("&amp;", "&")


def test_a_page_with_too_many_tags_is_a_bad_record(monkeypatch):
    monkeypatch.setattr("corpus_assets.steps.read.formats.web.pages.MOST_TAGS", 10)
    assert b"over 10 tags" in html_row(b"<p>a" * 11, "fast")
    assert not isinstance(html_row(b"<p>a</p>" * 10, "fast"), bytes)
