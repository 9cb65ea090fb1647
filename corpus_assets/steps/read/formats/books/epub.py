"""EPUB: a zip archive of XHTML files, which its spine puts in order."""

import posixpath
import re
from io import BytesIO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from corpus_assets.steps.read.formats.books.book import Book, damaged
from corpus_assets.steps.read.formats.books.chapters import Paragraph, in_chapters, marked_paragraphs
from corpus_assets.steps.read.formats.zip_names import member_names

_CONTAINER, _ENCRYPTION = "META-INF/container.xml", "META-INF/encryption.xml"
_HAS_PASSWORD = 0x1  # a flag of a zip member
_LINK = re.compile(rb"<a\s[^<>]*+>([^<]*+)")
_LINKED_SHARE = 0.5  # of a table of contents, at least


class _Archive:
    def __init__(self, data: bytes) -> None:
        self._zip = ZipFile(BytesIO(data))
        members = dict(zip(member_names(self._zip.infolist()), self._zip.infolist(), strict=True))
        # Some books were zipped with the folder that holds them.
        top = min((name.removesuffix(_CONTAINER) for name in members if name.endswith(_CONTAINER)), key=len, default="")
        self.members = {name.removeprefix(top): member for name, member in members.items()}

    def read(self, name: str) -> bytes:
        if name not in self.members:
            raise damaged(f"it lacks {name}")
        return self._zip.read(self.members[name])

    def xml(self, name: str) -> Element:
        return fromstring(self.read(name).lstrip())


def read_book(data: bytes) -> Book:
    archive = _Archive(data)
    if any(member.flag_bits & _HAS_PASSWORD for member in archive.members.values()):
        return Book(reason="encrypted")
    package_name = _package_name(archive)
    package, folder = archive.xml(package_name), posixpath.dirname(package_name)
    spine = _spine(package, folder)
    if _encrypted_files(archive).intersection(spine):  # a book without DRM may still list its fonts there
        return Book(reason="encrypted")
    contents = {_path(folder, page.get("href", "")) for page in package.iterfind("{*}guide/*[@type='toc']")}
    pages: dict[str, list[Paragraph]] = {}
    for name in spine:
        page = archive.read(name)
        paragraphs = [*marked_paragraphs(page)]
        # EPUB 2 points to where the table of contents is, and that file may hold chapters too.
        if name not in contents or not _is_mostly_links(page, paragraphs):
            pages[name] = paragraphs
    return in_chapters(pages)


def _is_mostly_links(page: bytes, paragraphs: list[Paragraph]) -> bool:
    return sum(map(len, _LINK.findall(page))) > _LINKED_SHARE * sum(len(text.encode()) for text, _ in paragraphs)


def _package_name(archive: _Archive) -> str:
    rootfile = archive.xml(_CONTAINER).find(".//{*}rootfile[@full-path]")
    if rootfile is None:
        raise damaged(f"{_CONTAINER} names no package")
    return _path("", rootfile.attrib["full-path"])


def _spine(package: Element, folder: str) -> list[str]:
    """Return the names of the files of text in reading order, each once, without the navigation document."""
    manifest = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    ids = (reference.get("idref") for reference in package.iterfind("{*}spine/{*}itemref"))
    items = [manifest[item_id] for item_id in ids if item_id in manifest]
    if not items:
        raise damaged("its spine names no file")
    return [*dict.fromkeys(_path(folder, item.get("href", "")) for item in items if _is_text(item))]


def _is_text(item: Element) -> bool:
    return "nav" not in item.get("properties", "").split() and not item.get("media-type", "").startswith("image/")


def _encrypted_files(archive: _Archive) -> set[str]:
    if _ENCRYPTION not in archive.members:
        return set()
    return {_path("", cipher.get("URI", "")) for cipher in archive.xml(_ENCRYPTION).iterfind(".//{*}CipherReference")}


def _path(folder: str, href: str) -> str:
    """Return the name of the member that a link leads to.

    >>> _path("OEBPS", "../text/one%20two.xhtml#top")
    'text/one two.xhtml'
    """
    return posixpath.normpath(posixpath.join(folder, unquote(href.partition("#")[0]))).lstrip("/")
