"""Makes XHTML fit for an HTML parser, which takes `<title/>` for a start tag and all that follows for the title."""

import re

from turbohtml import Document

_SELF_CLOSED = "non-void-html-element-start-tag-with-trailing-solidus"  # a parse error, by the HTML standard's name
_ATTRIBUTE = r"""\s++[^\s<>=/]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'))?+"""
# Comments and scripts are matched so that the tags in them stay as they are.
_TAGS = re.compile(
    rf"<(?:(?!br\b)(?P<name>[a-z][\w:-]*+)(?P<attributes>(?:{_ATTRIBUTE})*+)\s*+/>"
    r"|!--.*?(?:-->|\Z)|script\b.*?(?:</script|\Z))",
    re.IGNORECASE | re.DOTALL,
)
_CDATA = re.compile(rb"<!\[CDATA\[(?P<text>.*?)(?:\]\]>|\Z)|<script\b[^<>]*+(?<!/)>.*?(?:</script|\Z)", re.DOTALL)


def is_misread(page: Document, data: bytes) -> bool:
    """Return whether the parser left a self-closed element open, in a page that says it is XHTML or came out empty."""
    start = data[:1024].replace(b"\0", b"").lower()
    may_be_xhtml = b"xhtml" in start or b"<?xml" in start or not page.select_one("body > *")
    return may_be_xhtml and any(error.code == _SELF_CLOSED for error in page.errors)


def with_end_tags(xhtml: str) -> str:
    """Return the markup with an end tag for each self-closed element.

    >>> with_end_tags('<title/><br/><script>$("<p/>")</script>')
    '<title></title><br/><script>$("<p/>")</script>'
    """
    return _TAGS.sub(lambda tag: tag.expand(r"<\g<name>\g<attributes>></\g<name>>") if tag["name"] else tag[0], xhtml)


def without_cdata(xhtml: bytes) -> bytes:
    """Return the markup with each CDATA section as escaped text. An HTML parser would take it for a comment.

    >>> without_cdata(b"<pre><![CDATA[a < b]]></pre><script><![CDATA[c < d]]></script>")
    b'<pre>a &lt; b</pre><script><![CDATA[c < d]]></script>'
    """
    return _CDATA.sub(lambda found: found[0] if found["text"] is None else _escaped(found["text"]), xhtml)


def _escaped(text: bytes) -> bytes:
    return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")
