"""The rows of web pages. A record that is no page has a row too, with no text and the reason, so that it is counted."""

from pydantic_core import to_json

from corpus_assets.steps.read.settings import Read

WEB = "web"  # the reader of these rows
DROPPED = "reason_to_drop"
CODE = "blocks_of_code"  # the text of a page's <pre> elements, which `text` has too
_HEADING = "title_unless_in_text"  # a line that stood twice would break the rules about repeats
NO_PAGES = ("not_a_page", "http_status", "not_html")
REASONS = {
    "not_a_page": "The WARC record holds no response or text, but a request, metadata or a note of the crawler.",
    "http_status": "The server answered with a redirect, an error or only a part of the page.",
    "not_html": "The response is not HTML, but an image, a PDF, a script or the like.",
    "garbled": "Over a quarter of its characters are U+FFFD, as when a text is decoded in the wrong encoding.",
}


def web_row(
    text: str = "",
    url: str | None = None,
    date: str | None = None,
    title: str | None = None,
    dropped: str | None = None,
    code: str | None = None,
) -> bytes:
    heading = None if f"\n{title}\n" in f"\n{text}\n" else title
    fields = {"text": text, "url": url, "date": date, "title": title}
    return to_json(fields | {_HEADING: heading, DROPPED: dropped, CODE: code})


def web_settings(settings: Read) -> Read:
    """Return the settings that parse these rows. A `text_column` that is meant for other files does not apply."""
    text_column = settings.text_column if {*settings.text_paths} <= {"title", "text"} else "text"
    if {*settings.text_paths} == {"title", "text"}:
        text_column = [_HEADING if path == "title" else path for path in settings.text_paths]
    keep_columns = settings.keep_columns | {DROPPED: "string", CODE: "string"}
    return settings.model_copy(update={"text_column": text_column, "keep_columns": keep_columns})
