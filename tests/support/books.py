"""Small EPUB, PDF and Word files, written by hand."""

import hashlib
import io
import textwrap
import zipfile
import zlib
from html import escape


def zip_of(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def xhtml(body):
    return f'<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body>{body}</body></html>'


def epub_members(bodies, package="book.opf", guide="", properties=None):
    """`bodies` has the body of each file by its href, in the order of the spine."""
    numbered = [*enumerate(bodies)]
    items = "".join(
        f'<item id="i{number}" href="{href}" properties="{(properties or {}).get(href, "")}"/>'
        for number, href in reversed(numbered)
    )
    spine = "".join(f'<itemref idref="i{number}"/>' for number, _ in numbered)
    folder = package[: package.rfind("/") + 1]
    return {
        "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
        f'<rootfiles><rootfile full-path="{package}"/></rootfiles></container>',
        package: f'<package xmlns="http://www.idpf.org/2007/opf"><manifest>{items}</manifest>'
        f"<spine>{spine}</spine><guide>{guide}</guide></package>",
        **{folder + href.replace("%20", " "): xhtml(bodies[href]) for href in sorted(bodies)},
    }


def epub(chapters):
    """`chapters` has the paragraphs of each by its title."""
    bodies = (
        f"<h2>{escape(title)}</h2>" + "".join(f"<p>{escape(text)}</p>" for text in paragraphs)
        for title, paragraphs in chapters.items()
    )
    return zip_of(epub_members({f"{number}.xhtml": body for number, body in enumerate(bodies)}))


def encryption_of(*names):
    ciphers = "".join(f'<CipherReference xmlns="http://www.w3.org/2001/04/xmlenc#" URI="{name}"/>' for name in names)
    return {"META-INF/encryption.xml": f"<encryption>{ciphers}</encryption>"}


_WORD = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)
_STYLES = {"Titlu1": "heading 1", "Titlu2": "heading 2", "Cuprins1": "toc 1"}  # as a Romanian Word names them


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def paragraph(content, style=None):
    properties = f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>' if style else ""
    return f"<w:p>{properties}{content}</w:p>"


def docx_of(body, footnote=""):
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{style}"><w:name w:val="{name}"/></w:style>'
        for style, name in _STYLES.items()
    )
    return zip_of(
        {
            "word/document.xml": f"<w:document {_WORD}><w:body>{body}</w:body></w:document>",
            "word/styles.xml": f"<w:styles {_WORD}>{styles}</w:styles>",
            "word/footnotes.xml": f'<w:footnotes {_WORD}><w:footnote w:id="7">{footnote}</w:footnote></w:footnotes>',
        }
    )


def docx(chapters):
    return docx_of(
        "".join(
            paragraph(run(title), "Titlu1") + "".join(paragraph(run(text)) for text in paragraphs)
            for title, paragraphs in chapters.items()
        )
    )


class Pdf:
    """Every character is half an em wide, and a font's codes are dealt out as characters are first drawn."""

    def __init__(self):
        self._codes = {chr(code): code for code in range(32, 127)}

    def text(self, text, x, y, size=10, font="Serif", direction="1 0 0 1"):
        """Return the drawing of a text whose baseline begins `y` points below the top."""
        codes = bytes(self._codes.setdefault(character, 33 + len(self._codes)) for character in text)
        return f"BT /{font} {size} Tf {direction} {x} {800 - y} Tm <{codes.hex()}> Tj ET\n"

    def lines(self, lines, x=70, y=100, size=10, font="Serif"):
        """Leading spaces indent a line, and an empty one leaves a gap."""
        return "".join(
            self.text(line.lstrip(), x + size / 2 * (len(line) - len(line.lstrip())), y + 1.2 * size * row, size, font)
            for row, line in enumerate(lines)
            if line
        )

    def file(self, pages, password=None, forms=()):
        """A page may draw the picture /Scan, and the forms /F0 and so on. An empty password opens the file."""
        mapping = "".join(f"<{code:02x}> <{text.encode('utf-16-be').hex()}>\n" for text, code in self._codes.items())
        font = (
            "<< /Type /Font /Subtype /Type1 /BaseFont /%s /FirstChar 0 /LastChar 255 /Widths [%s] /ToUnicode 4 0 R >>"
        )
        fonts = "".join(
            f"/{name} {font % (base, '500 ' * 256)}" for name, base in [("Serif", "Times-Roman"), ("Mono", "Courier")]
        )
        first_page = 6 + len(forms)
        drawable = "".join(f"/F{number} {6 + number} 0 R" for number in range(len(forms)))
        kids = " ".join(f"{first_page + 2 * number} 0 R" for number in range(len(pages)))
        objects = [
            ("/Type /Catalog /Pages 2 0 R", None),
            (f"/Type /Pages /Count {len(pages)} /Kids [{kids}]", None),
            (f"/Font << {fonts} >> /XObject << /Scan 5 0 R {drawable} >>", None),
            ("", f"begincmap {len(self._codes)} beginbfchar\n{mapping}endbfchar endcmap"),
            ("/Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8", "x"),
            *(("/Subtype /Form /BBox [0 0 600 800] /Resources 3 0 R", form) for form in forms),
        ]
        for page in pages:
            contents = f"/Contents {len(objects) + 2} 0 R"
            objects += (
                (f"/Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources 3 0 R {contents}", None),
                ("", page),
            )
        return _pdf_file(objects, password)


SCAN = "q 600 0 0 800 0 0 cm /Scan Do Q\n"
_PADDING = bytes.fromhex(
    "28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a"
)  # of passwords, by the standard


def _pdf_file(objects, password):
    key = hashlib.md5(((password or "").encode() + _PADDING)[:32] + bytes(32) + b"\xc0\xff\xff\xff" + b"id").digest()[
        :5
    ]
    data, offsets = bytearray(b"%PDF-1.4\n"), []
    for number, (entries, content) in enumerate(objects, 1):
        offsets.append(len(data))
        if content is None:
            data += f"{number} 0 obj << {entries} >> endobj\n".encode()
            continue
        stream = zlib.compress(content.encode())
        if password is not None:
            stream = _rc4(hashlib.md5(key + number.to_bytes(5, "little")).digest()[:10], stream)
        data += f"{number} 0 obj << {entries} /Filter /FlateDecode /Length {len(stream)} >> stream\n".encode()
        data += stream + b"\nendstream endobj\n"
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -64 /O <{'00' * 32}> /U <{_rc4(key, _PADDING).hex()}> >>"
    table = "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    trailer = f"/Size {len(objects) + 1} /Root 1 0 R /ID [(id) (id)] {'' if password is None else lock}"
    end = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{table}"
    end += f"trailer << {trailer} >>\nstartxref\n{len(data)}\n%%EOF"
    return bytes(data) + end.encode()


def _rc4(key, data):
    state, j = [*range(256)], 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    encrypted, j = bytearray(), 0
    for position, byte in enumerate(data, 1):
        i = position % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        encrypted.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(encrypted)


def pdf(paragraphs, lines_a_page=40, **options):
    """Paragraphs with their first lines indented, under a running head and above a page number."""
    wrapping = {"initial_indent": "   ", "break_on_hyphens": False, "break_long_words": False}
    lines = [line for text in paragraphs for line in textwrap.wrap(text, 80, **wrapping)]
    writer, starts = Pdf(), range(0, len(lines), lines_a_page)
    pages = [
        writer.text("The Harbour", 250, 50) * (len(starts) > 1)
        + writer.lines(lines[start : start + lines_a_page])
        + writer.text(str(number), 300, 760)
        for number, start in enumerate(starts, 1)
    ]
    return writer.file(pages, **options)


def scanned_pdf():
    return Pdf().file([SCAN])


def endless_pdf():
    """Each form draws the next one ten times, so a few kB stand for a million million words."""
    writer = Pdf()
    forms = [f"/F{number + 1} Do " * 10 for number in range(12)] + [writer.text("word", 70, 100)]
    return writer.file(["/F0 Do"], forms=forms)
