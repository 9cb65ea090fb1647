"""How well and how fast EPUB, PDF and Word files are read, against the HTML of the same manuals.

PACKAGES is a folder into which `dpkg-deb -x` has unpacked Debian's debmake-doc, developers-reference,
debian-edu-doc-zh-cn, installation-guide-amd64 and live-manual-epub and -html. pandoc makes the Word files of the HTML.
"""

import argparse
import gzip
import re
import subprocess
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from corpus_assets.steps.read.book_files import book_lines
from corpus_assets.steps.read.formats import formats_by_name
from corpus_assets.steps.read.formats.web.pages import paragraphs_of


class Manual(NamedTuple):
    language: str
    name: str
    folder: str  # under usr/share; the patterns below start there
    html: str
    files: list[str]


MANUALS = [
    Manual("en", "debmake", "doc/debmake-doc", "html/*.en.html", ["*.en.epub", "*.en.pdf"]),
    Manual("en", "developers", "developers-reference", "developers-reference.html", ["*.epub", "*.pdf"]),
    Manual("ro", "installation", "doc/installation-guide-amd64/ro", "*.html", ["*.pdf.gz"]),
    Manual("ro", "live", "doc/live-manual", "html/*.ro.html", ["epub/*.ro.epub"]),
    Manual("zh", "debmake", "doc/debmake-doc", "html/*.zh-cn.html", ["*.zh-cn.epub", "*.zh-cn.pdf"]),
    Manual("zh", "edu", "doc/debian-edu-doc-zh-cn", "*bookworm*.html", ["*bookworm*.epub", "*bookworm*.pdf"]),
]
WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+")  # a Chinese character counts as one
LONG_PARAGRAPH = 30  # words, which take more than one line of print


def ours(kind: str) -> Callable[[bytes], str]:
    return lambda data: book_lines(data, formats_by_name()[kind].parser).data.decode()


def by_pypdfium2(data: bytes) -> str:
    import pypdfium2

    return "\n".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data)).replace("\ufffe", "")


def by_pdf_oxide(data: bytes) -> str:
    import pdf_oxide

    return re.sub(r"-\n(?=[a-z])", "", pdf_oxide.PdfDocument.from_bytes(data).to_plain_text_all())


def by_office_oxide(data: bytes) -> str:
    import office_oxide

    return office_oxide.Document.from_bytes(data, "docx").plain_text().replace("\n", "\n\n")


def by_python_docx(data: bytes) -> str:
    import docx

    return "\n\n".join(paragraph.text for paragraph in docx.Document(BytesIO(data)).paragraphs)


PEERS = {
    "pdf": {"pypdfium2": by_pypdfium2, "pdf-oxide": by_pdf_oxide},
    "docx": {"office-oxide": by_office_oxide, "python-docx": by_python_docx},
}


def words_of(text: str) -> tuple[str, ...]:
    return tuple(WORD.findall(unicodedata.normalize("NFKC", text)))


def runs_of_four(text: str) -> Counter[tuple[str, ...]]:
    words = words_of(text)
    return Counter(words[start : start + 4] for start in range(len(words) - 3))


def scores(text: str, reference: list[str]) -> tuple[float, float]:
    """Return the F1 of runs of four words, and the share of long paragraphs of prose that come out word for word."""
    found, wanted = runs_of_four(text), runs_of_four("\n".join(reference))
    prose = (words_of(paragraph) for paragraph in reference if "\n" not in paragraph and " | " not in paragraph)
    long = {words for words in prose if len(words) >= LONG_PARAGRAPH}
    whole = long.intersection(map(words_of, text.split("\n\n")))
    return 2 * (found & wanted).total() / (found.total() + wanted.total()), len(whole) / len(long)


def files_of(manual: Manual, folder: Path, pages: list[Path]) -> Iterator[tuple[str, bytes]]:
    for pattern in manual.files:
        (path,) = folder.glob(pattern)
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        yield pattern.removesuffix(".gz").rpartition(".")[2], data
    html = re.sub(rb"<(img|iframe)\b[^>]*>", b"", b"".join(map(Path.read_bytes, pages)))  # which pandoc would fetch
    yield "docx", subprocess.check_output(["pandoc", "--quiet", "-f", "html", "-t", "docx", "-o", "-"], input=html)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path)
    parser.add_argument("--peers", action="store_true", help="also score the plain text of the libraries in PEERS")
    options = parser.parse_args()

    print(f"{'':17}{'format':8}{'reader':14}{'F1':>6}{'paragraphs':>12}{'MB of text/s':>14}")
    for manual in MANUALS:
        folder = options.packages / "usr/share" / manual.folder
        pages = sorted(folder.glob(manual.html))
        reference = [paragraph for page in pages for paragraph in paragraphs_of(page.read_bytes())]
        for kind, data in files_of(manual, folder, pages):
            readers = {"ours": ours(kind), **(PEERS.get(kind, {}) if options.peers else {})}
            for name, read in readers.items():
                read(data)  # imports its library
                start = time.perf_counter()
                text = read(data)
                speed = len(text.encode(errors="replace")) / 1e6 / (time.perf_counter() - start)
                f1, whole = scores(text, reference)
                title = f"{manual.language} {manual.name}"
                print(f"{title:17}{kind:8}{name:14}{f1:6.3f}{whole:12.0%}{speed:14.2f}", flush=True)


if __name__ == "__main__":
    main()
