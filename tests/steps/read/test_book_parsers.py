"""What each parser makes of a file. test_books.py builds from them."""

import pytest
from books import SCAN, Pdf, docx_of, encryption_of, epub_members, paragraph, pdf, run, zip_of

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.formats.books.docx import read_book as read_docx
from corpus_assets.steps.read.formats.books.epub import read_book as read_epub
from corpus_assets.steps.read.formats.books.pdf import read_book as read_pdf

PIER = (
    "The north pier was rebuilt in the spring, after two winters of storms had loosened most of its planks and rails."
)


def paragraphs(book):
    return book.text.decode().removesuffix("\n").split("\n\n")


def test_an_epub_is_read_in_the_order_of_its_spine_without_its_contents():
    bodies = {
        "title.xhtml": "<h1>Harbours</h1>",
        "nav.xhtml": "<p>Navigation</p>",
        "toc.xhtml": '<p><a href="z.xhtml">Storms</a></p><p><a href="a.xhtml">Calm</a></p>',
        "z%20z.xhtml": "<h2><img/><br/>Storms</h2><p>Wind &amp;amp; ra\xadin.</p><h3>Gales</h3>",
        "split.xhtml": "<pre>if wind:\n    stay()</pre><h2 class='x'>Calm</h2><p>Sun.</p>",
    }
    guide = '<reference type="toc" href="toc.xhtml"/><reference type="toc" href="split.xhtml#top"/>'
    book = read_epub(zip_of(epub_members(bodies, "OEBPS/book.opf", guide, {"nav.xhtml": "nav"})))
    assert paragraphs(book) == [
        "Harbours",
        "Storms",
        "Wind &amp; rain.",
        "Gales",
        "if wind:\n    stay()",
        "Calm",
        "Sun.",
    ]
    assert book.sections == {"lines": [1, 3, 12], "titles": ["Harbours", "Storms", "Calm"]}


def test_an_epub_without_headings_names_its_files_and_may_lie_in_a_folder():
    members = epub_members({"one.xhtml": f"<p>{PIER}</p>", "two.xhtml": "<p>End.</p>"})
    book = read_epub(zip_of({f"book/{name}": content for name, content in members.items()}))
    assert paragraphs(book) == [PIER, "End."] and book.sections["titles"] == ["one.xhtml", "two.xhtml"]


def test_prose_with_notes_is_no_table_of_contents_and_a_picture_is_no_title():
    body = "<h1><img/></h1>" + f'<p>{PIER}<a href="#n">*</a></p>' * 3
    book = read_epub(zip_of(epub_members({"a.xhtml": body}, guide='<reference type="toc" href="a.xhtml#toc"/>')))
    assert paragraphs(book) == [f"{PIER}*"] * 3 and book.sections["titles"] == ["a.xhtml"]


def test_drm_is_told_from_obfuscated_fonts_and_from_damage():
    members = epub_members({"a%20b.xhtml": "<p>Open.</p>"}, "OEBPS/book.opf")
    assert paragraphs(read_epub(zip_of(members | encryption_of("OEBPS/font.otf")))) == ["Open."]
    locked = read_epub(zip_of(members | encryption_of("OEBPS/font.otf", "OEBPS/a%20b.xhtml")))
    assert (locked.text, locked.reason) == (b"", "encrypted")
    del members["OEBPS/a b.xhtml"]
    with pytest.raises(BadRecordError, match=r"it lacks OEBPS/a b\.xhtml"):
        read_epub(zip_of(members))


def test_a_word_file_gives_what_word_shows():
    typewriter = '<w:rFonts w:ascii="Courier New"/>'
    cells = "".join(f"<w:tc>{paragraph(run(cell))}</w:tc>" for cell in ("Ferry", "6:00"))
    body = [
        paragraph(run("Storms 1"), "Cuprins1"),
        paragraph(run("Storms"), "Titlu1"),
        paragraph(
            run("It ")
            + "<w:del><w:r><w:delText>never </w:delText></w:r></w:del>"
            + f"<w:ins>{run('often ')}</w:ins>{run('secretly ', '<w:vanish/>')}"
            + run("rains, see table ", '<w:vanish w:val="0"/>')
            + f'<w:fldSimple w:instr="REF t">{run("2")}</w:fldSimple><w:r><w:footnoteReference w:id="7"/></w:r>'
        ),
        paragraph(run("Times"), "Titlu2"),
        f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>",
        paragraph(run("Calm"), "Titlu1"),
        paragraph(run("if wind:", typewriter)) + paragraph(run("    stay()", typewriter)),
    ]
    book = read_docx(docx_of("".join(body), paragraph(run("In May."))))
    assert paragraphs(book) == [
        *("Storms", "It often rains, see table 2[1]", "Times", "Ferry | 6:00"),
        *("Calm", "if wind:\n    stay()", "In May."),
    ]
    assert book.sections == {"lines": [1, 9], "titles": ["Storms", "Calm"]}


def math(name, *children, **parts):
    def content(part):
        return part if part.startswith("<") or not part else f"<m:r><m:t>{part}</m:t></m:r>"

    named = (f"<m:{part}>{content(value)}</m:{part}>" for part, value in parts.items())
    return f"<m:{name}>{''.join([*map(content, children), *named])}</m:{name}>"


@pytest.mark.parametrize(
    ("equation", "tex"),
    [
        (math("f", num="1", den=math("sSup", e="x", sup="2")), r"\frac{1}{x^{2}}"),
        (math("rad", deg="3", e="α"), r"\sqrt[3]{α}"),
        (math("nary", naryPr='<m:chr m:val="∑"/>', sub="i", sup="", e="i"), r"\sum_{i} i"),
        (math("nary", sub="0", sup="1", e="x"), r"\int_{0}^{1} x"),
        (math("func", fName="ln", e=math("d", math("e", "a"), math("e", "b"))), r"\ln (a|b)"),
        (math("d", dPr='<m:begChr m:val="{"/><m:endChr m:val=""/>', e=math("acc", e="y")), r"\{\hat{y}"),
        (math("m", *[math("mr", math("e", "1"), math("e", "0"))] * 2), r"\begin{matrix}1 & 0 \\ 1 & 0\end{matrix}"),
    ],
)
def test_an_equation_of_word_becomes_tex(equation, tex):
    inline, display = run("So ") + math("oMath", equation), math("oMathPara", math("oMath", equation))
    assert paragraphs(read_docx(docx_of(paragraph(inline) + paragraph(display)))) == [f"So ${tex}$", f"${tex}$"]


def test_a_word_file_with_a_password_is_told_from_an_old_one():
    compound_file = b"\xd0\xcf\x11\xe0" + bytes(500)
    assert read_docx(compound_file + "EncryptedPackage".encode("utf-16-le")).reason == "encrypted"
    with pytest.raises(BadRecordError, match="older format"):
        read_docx(compound_file)


def test_the_paragraphs_of_a_pdf_go_on_over_pages_without_heads_and_numbers():
    texts = [f"{name} saw it. {PIER} {PIER}" for name in ("Ana", "Dan", "Ilie", "Maria", "Radu")]
    book = read_pdf(pdf(texts, lines_a_page=5))
    assert paragraphs(book) == texts
    assert book.sections == {"lines": [1, 5, 7, 9]}


def test_a_paragraph_goes_on_in_the_next_column_past_a_footnote():
    writer = Pdf()
    left = ["  The ferries leave the north pier on", "the hour, and in winter they call at"]
    right = ["Sulina and at two smaller ports.", "  Tickets are sold on board."]
    page = writer.lines(left) + writer.lines(["Not on Sundays."], y=300, size=8) + writer.lines(right, x=320)
    watermark = writer.text("DRAFT", 200, 500, 40, direction="0.7 0.7 -0.7 0.7")
    assert paragraphs(read_pdf(writer.file([page + watermark]))) == [
        " ".join([*left, right[0]]).strip(),
        "Not on Sundays.",
        "Tickets are sold on board.",
    ]


def test_headings_that_begin_alike_are_no_running_heads():
    writer = Pdf()
    headings = ["Introduction to cats", "Introduction to dogs", "Feeding"]
    pages = [writer.text(heading, 70, 60) + writer.lines([f"{heading} is a chapter."], y=300) for heading in headings]
    assert paragraphs(read_pdf(writer.file(pages)))[::2] == headings


def test_headings_that_count_up_and_lines_that_repeat_are_no_running_heads():
    writer = Pdf()
    lines = [[f"Ferry {page} leaves at {hour}." for hour in (6, 7, 8)] for page in (1, 2, 3)]
    pages = [writer.text(f"Chapter {page + 1}", 70, 60, 16) + writer.lines(lines[page]) for page in range(3)]
    assert paragraphs(read_pdf(writer.file(pages))) == [
        text for page in range(3) for text in (f"Chapter {page + 1}", *lines[page])
    ]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["The ﬁrst boat leaves the old har-", "bour într-o zi, and is soon într-", "o mare."],
            ["The first boat leaves the old harbour într-o zi, and is soon într-o mare."],
        ),
        (
            ["北码头在春天重建了两个冬天的风暴松动了大部分木板和栏杆所以", "渡船每小时开⼀班。", "", "票在船上卖。"],
            ["北码头在春天重建了两个冬天的风暴松动了大部分木板和栏杆所以渡船每小时开一班。", "票在船上卖。"],
        ),
        (["Bring these:", "• a coat, since the wind on the deck is cold at", "  Easter", "• a ticket"],
         ["Bring these:", "• a coat, since the wind on the deck is cold at Easter", "• a ticket"]),
        (["Contents", *(f"{name} . . . . . 1{len(name)}" for name in ("Storms", "Calm", "Ferries"))], ["Contents"]),
        (["A non-free firmware is one that the maker le-", "a dat as non-", "firmware."],
         ["A non-free firmware is one that the maker le-a dat as non-firmware."]),
        (["ˆIn s˘apt˘amˆana"], ["În săptămâna"]),
    ],
)  # fmt: skip
def test_the_lines_of_a_pdf_are_joined(lines, expected):
    writer = Pdf()
    assert paragraphs(read_pdf(writer.file([writer.lines(lines)]))) == expected


def test_a_pdf_keeps_code_scripts_and_cells_apart():
    writer = Pdf()
    code = ["def sail(wind):", "    if wind:", "        stay()  # in port"]
    page = [
        writer.text("10", 70, 100) + writer.text("6", 80, 96, 7) + writer.text("t of H", 87, 100),
        writer.text("2", 117, 102, 7) + writer.text("O s", 120.5, 100) + writer.text(",", 131, 102.5, 6),
        writer.text("i sare.", 135.5, 100) + writer.lines(code, y=130, font="Mono"),
        writer.text("Ferry", 70, 200) + writer.text("6:00", 200, 200),
    ]
    expected = ["10^6 t of H_2O și sare.", "\n".join(code), "Ferry | 6:00"]
    assert paragraphs(read_pdf(writer.file(["".join(page)]))) == expected


def test_quotation_marks_that_are_drawn_last_find_their_places_in_chinese():
    writer = Pdf()
    pieces = [("他说 开船 了。", 70), ("“  ”", 80)]
    page = "".join(writer.text(text, x, 100) for text, x in pieces)
    assert paragraphs(read_pdf(writer.file([page]))) == ["他说“开船”了。"]


def test_a_page_on_its_side_is_read():
    writer = Pdf()
    lines = ["The ferries leave the north pier on the hour, and", "call at Sulina."]
    page = "".join(writer.text(line, 100 + 12 * row, 700, direction="0 1 -1 0") for row, line in enumerate(lines))
    assert paragraphs(read_pdf(writer.file([page]))) == [" ".join(lines)]


def test_a_pdf_without_text_says_why():
    writer = Pdf()
    stamp, layer = writer.text("Scanned by Ana", 70, 780), writer.lines([PIER[:60], PIER[60:]])
    assert read_pdf(writer.file([SCAN, SCAN + stamp, ""])).reason == "scanned"
    assert read_pdf(writer.file([SCAN + layer])).text
    assert read_pdf(writer.file(["", ""])).reason == "empty"
    assert read_pdf(pdf([PIER], password="secret")).reason == "encrypted"
    assert paragraphs(read_pdf(pdf([PIER], password=""))) == [PIER]


def test_a_font_that_does_not_name_its_characters_gives_garbled_text():
    writer = Pdf()
    assert paragraphs(read_pdf(writer.file([writer.text("7KH\x03IHUU\x03LV\x03LQ", 70, 100)]))) == ["\ufffd" * 14]
