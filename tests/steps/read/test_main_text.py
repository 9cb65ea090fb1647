"""The default extractor: which paragraphs it keeps, and its network against a plain reference."""

import random

import numpy as np
import pytest
from crawls import response, rows, text_of

from corpus_assets.steps.read.formats.web import warc_rows
from corpus_assets.steps.read.formats.web.head import Head
from corpus_assets.steps.read.formats.web.layout import Page, lay_out
from corpus_assets.steps.read.formats.web.network import block_states, fitted, inputs_of
from corpus_assets.steps.read.formats.web.pages import body_of, paragraphs_of, parse_page

HEADING = "Why does my bread not rise?"
ENGLISH = [
    "I have baked the same loaf every week since the autumn, and for the last month it has been flat.",
    "Yeast grows slowly in a cold kitchen, so the dough may need twice the time that it took in the mild weather.",
    "Try a spoonful of it in warm water with some sugar, and buy a new packet if there is no foam after ten minutes.",
    "Salt kills it too, which is why the old books tell you to put the two of them on opposite sides of the bowl.",
]
CHINESE = [
    "我从秋天开始每个星期都烤同一种面包，可是最近一个月烤出来总是扁扁的，不知道是什么原因。",
    "厨房太冷的时候酵母长得很慢，面团需要的时间可能是天气暖和时的两倍，你可以多等一会儿。",
    "先用温水加一点糖试一试，如果十分钟以后还没有泡沫，那就应该换一包新的酵母了。",
    "盐也会杀死酵母，所以老师傅总是把这两样东西分别放在盆子的两边，然后再慢慢加水。",
]
MENU = '<ul class="menu"><li><a href="/">Home</a><li><a href="/all">All topics</a><li><a href="/in">Log in</a></ul>'
# Each has the whole page, and what holds one paragraph.
PAGES = {
    "page builder": (
        "<main>{heading}{}</main>",
        '<div class="elementor-widget elementor-widget-text"><div class="elementor-widget-container">{}</div></div>',
    ),
    "thread in noscript": (
        '<section id="main"></section><noscript><div id="main-outlet">{heading}{}</div></noscript>',
        '<div class="topic-body crawler-post"><div class="post" itemprop="text">{}</div></div>',
    ),
    "posts named comments": (
        '<main>{heading}<div id="comments">{}</div></main>',
        '<article class="cPost ipsComment"><div class="ipsComment_content">{}</div></article>',
    ),
    "posts named sidebars": (
        "<main>{heading}<ul>{}</ul></main>",
        '<li><article class="message messageSidebarOrientationLeft"><div class="messageText">{}</div></article></li>',
    ),
    "streamed": (
        '<div><template id="B:0"></template><p>Flour is half price today!</p></div>'
        '<div hidden id="S:0"><main>{heading}{}</main></div>',
        "{}",
    ),
    "in a nav that is not closed": (f"<nav>{MENU}<div>{{heading}}{{}}</div>", "{}"),
}


@pytest.mark.parametrize("paragraphs", [ENGLISH, CHINESE], ids=["English", "Chinese"])
@pytest.mark.parametrize("kind", PAGES)
def test_a_page_gives_its_heading_and_its_paragraphs_whatever_holds_them(kind, paragraphs):
    whole, each = PAGES[kind]
    html = whole.format("".join(each.format(f"<p>{text}</p>") for text in paragraphs), heading=f"<h1>{HEADING}</h1>")
    assert text_of(MENU + html).split("\n") == [HEADING, *paragraphs]


@pytest.mark.parametrize("name", ["comment", "widget", "sidebar", "footer", "ad", "cookie-banner", "related", "menu"])
def test_no_name_empties_a_page_that_has_prose(name):
    html = "".join(f'<div class="{name}"><p>{text}</p></div>' for text in ENGLISH)
    assert text_of(f'{MENU}<div id="{name}">{html}</div>').split("\n")[-4:] == ENGLISH


def test_a_question_comes_before_its_answers():
    question, *answers = ENGLISH
    tags = '<ul><li><a href="/t/1">yeast</a><li><a href="/t/2">bread</a></ul>'
    html = f"""<div id="content"><div id="question-header"><h1><a href="/q/1">{HEADING}</a></h1></div><div id="mainbar">
        <div id="question"><div class="s-prose"><p>{question}</div>{tags}</div><div id="answers">"""
    html += "".join(f'<div class="answer"><div class="s-prose"><p>{answer}</div></div>' for answer in answers)
    assert [line for line in text_of(html).split("\n") if line not in ("yeast", "bread")] == [HEADING, *ENGLISH]


def test_lists_and_tables_of_links_amid_the_text_are_kept():
    items = '<p>It is sold at these shops:<ul><li><a href="/a">The Mill</a><li><a href="/b">Corner Stores</a></ul>'
    table = '<table><tr><th>Flour<th>Made by<tr><td><a href="/c">Rye</a><td><a href="/d">Hill and Sons</a></table>'
    first, second, third, _ = ENGLISH
    assert text_of(f"<main><p>{first}{items}<p>{second}</p>{table}<p>{third}</main>").split("\n") == [
        first,
        *["It is sold at these shops:", "The Mill", "Corner Stores"],
        second,
        *["Flour | Made by", "Rye | Hill and Sons"],
        third,
    ]


def test_what_is_hidden_inside_the_text_is_left_out():
    first, second, *_ = ENGLISH
    html = f'<p>{first}<span hidden>Unseen.</span></p><div style="display:none">Buy pills now.</div><p>{second}'
    assert text_of(html) == f"{first}\n{second}"


def test_a_request_for_javascript_is_no_text():
    notice = "<noscript><p>This site needs JavaScript, so please turn it on.</p></noscript>"
    assert text_of(f'<body>{notice}<div id="app"></div>') == ""
    assert text_of(f"<body>{notice}<p>{ENGLISH[0]}") == ENGLISH[0]


def test_a_chapter_keeps_its_captions_notes_and_the_paragraphs_of_its_quotations():
    html = (
        "<blockquote><p>One.<p>Two.</blockquote><figure><figcaption>A map.</figure><aside>A note.</aside><p hidden>No."
    )
    assert paragraphs_of(html.encode()) == ["One.", "Two.", "A map.", "A note."]


def test_a_chapter_has_its_cdata_and_drop_caps_but_no_page_numbers():
    html = '<p><img alt="T"/>he har<span epub:type="pagebreak">12</span>bour.</p><pre><![CDATA[a < b && c]]></pre>'
    assert paragraphs_of(html.encode()) == ["The harbour.", "a < b && c"]


def random_markup(draw, depth=0):
    tag = draw.choice(["div", "div", "section", "ul", "li", "p", "a href=a", "img", "pre", "br"])
    parts = (
        draw.choice([*ENGLISH, *CHINESE, "Reply", " "])
        if depth > 3 or draw.random() < 0.3
        else random_markup(draw, depth + 1)
        for _ in range(draw.randrange(5))
    )
    return f'<{tag} class="{draw.choice(["", "post", "side-bar zqx"])}">{"".join(parts)}</{tag.split()[0]}>'


@pytest.mark.parametrize("seed", range(3))
def test_a_page_has_the_same_text_in_a_crawl_as_alone(seed):
    draw = random.Random(seed)
    titles = [f"<title>{draw.choice(ENGLISH)}</title>" for _ in range(60)]
    pages = [title + "".join(random_markup(draw) for _ in range(draw.randrange(8))) for title in titles]
    assert rows(warc_rows, b"".join(map(response, pages))) == [*map(text_of, pages)]


def plain_states(weights, inputs, firsts):
    """The network block by block, from what each holds alone."""
    blocks, page = range(len(firsts)), len(firsts) - 1
    words = np.split(weights["words"][inputs.words], inputs.word_counts.cumsum()[:-1])
    of_words = np.array([vectors.sum(0) / len(vectors) ** 0.5 for vectors in words])
    states = np.maximum(inputs.measures @ weights["measures"] + of_words + weights["bias"], 0)
    for layer, bias in enumerate(weights["biases"]):
        heard = []
        for block in blocks:
            inside = slice(firsts[block], block + 1)
            around = [other for other in blocks if firsts[other] <= block < other]
            before = firsts[block] - 1 if firsts[block] else page
            starts = [first for first in firsts if first > block]
            after = max(other for other in blocks if firsts[other] == min(starts, default=0))
            neighbours = states[[block, min(around, default=page), before, after, page]].ravel()
            heard.append(
                neighbours @ weights["neighbours"][layer]
                + np.average(states[inside], 0, inputs.sizes[inside] ** 0.5) @ weights["inside"][layer]
                + states[around].sum(0) / 2 / (len(around) + 1) ** 0.5 @ weights["around"][layer]
            )
        states = states + np.maximum(heard + bias, 0)
    return states


@pytest.mark.parametrize("seed", range(10))
def test_the_network_equals_its_plain_reference(seed):
    draw = random.Random(seed)
    page, _ = parse_page("".join(["<p>A start.", *(random_markup(draw) for _ in range(4))]).encode(), None)
    layout, (vocabulary, weights) = lay_out(body_of(page)), fitted()
    inputs = inputs_of([Page(layout, Head("Reply", ENGLISH[0], ("Article",)))], vocabulary)
    assert block_states(weights, inputs) == pytest.approx(plain_states(weights, inputs, layout.firsts), abs=1e-9)
