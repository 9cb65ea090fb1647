"""What a page says about itself."""

import re
from dataclasses import dataclass

from turbohtml import Document, Element

_TYPE = re.compile(r'"@type"\s*:\s*"(\w+)"')


@dataclass(frozen=True)
class Head:
    title: str = ""
    description: str = ""
    types: tuple[str, ...] = ()  # of Open Graph and schema.org, such as "NewsArticle" or "Product"


def head_of(page: Document) -> Head:
    title = next((title for title in page.iter_elements("title") if not title.closest("svg")), None)
    head = page.find("head") or page
    description = _content(head.select_one('meta:is([name=description], [property="og:description"])'))
    types = _content(head.select_one('meta[property="og:type"]')).split()
    for script in page.iter_elements("script"):
        if script.attr("type") == "application/ld+json":
            types += _TYPE.findall(script.text)
    return Head(" ".join(title.text.split()) if title else "", description, tuple(dict.fromkeys(types)))


def _content(meta: Element | None) -> str:
    return " ".join((meta.attr("content") or "").split()) if meta else ""
