"""Pages, WARC records and archives for tests, and a build that says what became of each record."""

import io
import json
import tarfile
import zipfile

from project import NO_TOKENIZERS

from corpus_assets.steps.read.formats.web import html_rows
from corpus_assets.steps.read.records.bad_records import has_marker, problem_in
from corpus_assets.steps.read.settings import Read

DATE = "2024-05-01T12:00:00Z"
SKIPPING = "read.on_bad_record = 'skip'\n"
ALL_TRAIN = "split.valid_fraction = 0\n" + NO_TOKENIZERS


def page(text, head=""):
    return (
        f"<!DOCTYPE html><html><head>{head}<title>The\n title</title><script>let a = '<p>no';</script></head><body>"
        '<nav><a href="/">Home</a></nav><div class="cookie-banner">We use cookies.</div>'
        f"<article><p>{text}</p></article><footer>All rights reserved.</footer></body></html>"
    )


def record(kind, body, url="https://example.org/a", content_type="application/http; msgtype=response", length=None):
    fields = {"WARC-Type": kind, "WARC-Date": DATE, "WARC-Target-URI": url, "Content-Type": content_type}
    fields["Content-Length"] = len(body) if length is None else length
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"WARC/1.0\r\n{head}\r\n".encode() + body + b"\r\n\r\n"


def http(body, *headers, status="200 OK", content_type="text/html"):
    lines = [f"HTTP/1.1 {status}", *([f"Content-Type: {content_type}"] if content_type else []), *headers, "", ""]
    return "\r\n".join(lines).encode() + _bytes(body)


def response(body, *headers, status="200 OK", content_type="text/html", **fields):
    return record("response", http(body, *headers, status=status, content_type=content_type), **fields)


def rows(read, data, extractor="fast"):
    """The text of each record, or its reason to be dropped, or its problem."""
    found = (row for _, row in read(io.BytesIO(data), Read(extractor=extractor)))
    parsed = ({"text": problem_in(row)} if has_marker(row) else json.loads(row) for row in found)
    return [row.get("reason_to_drop") or row["text"] for row in parsed]


def text_of(html, extractor="fast"):
    (text,) = rows(html_rows, html.encode(), extractor)
    return text


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members, compression=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(data := _bytes(content))
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def build(project, files, settings=""):
    """Return each kept text by its place, and each dropped record's reason by its place."""
    for name, content in files.items():
        project.write(f"raw/{name}", content)
    project.write("corpus.toml", settings + ALL_TRAIN)
    project.run("build")
    texts = project.texts()
    places = [project.run("trace", "text", "train", row).out.split("\n")[0] for row in range(len(texts))]
    dropped = {f"{one['file']}:{one['line']}": one["reason"] for one in project.dropped()}
    return dict(zip(places, texts, strict=True)), dropped


def problems(project):
    return {
        f"{one['file']}:{one['line']}": one["problem"] for one in project.status()["sources"]["main"]["bad_records"]
    }
