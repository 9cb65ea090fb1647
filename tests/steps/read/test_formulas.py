"""Formulas in web pages and chapters: each once, as TeX."""

import pytest
from crawls import text_of

from corpus_assets.steps.read.formats.web.pages import paragraphs_of

HALF = "<mfrac><mn>1</mn><mn>2</mn></mfrac>"
ANNOTATED = rf'<semantics>{HALF}<annotation encoding="application/x-tex">\tfrac12</annotation></semantics>'
DRAWN = '<span class="katex-html" aria-hidden="true"><span>2</span><span>1</span></span>'
MATHJAX = '<script src="/js/MathJax.js"></script>'


def inside_a_sentence(html, head=""):
    page = f"<head>{head}</head><p>Take {html} of it."
    assert paragraphs_of(page.encode()) == [text_of(page)]
    return text_of(page).removeprefix("Take ").removesuffix(" of it.")


@pytest.mark.parametrize(
    ("html", "written"),
    [
        (
            r'<span class="mwe-math-element"><span style="display: none;"><math alttext="{\displaystyle \pi r^{2}}">'
            r'<mi>π</mi></math></span><img class="mwe-math-fallback" alt="{\displaystyle \pi r^{2}}"></span>',
            r"$\pi r^{2}$",
        ),
        (r'<span class="mwe-math-element"><img alt="{\textstyle x}"></span>', "$x$"),
        (
            f'<span class="katex"><span class="katex-mathml"><math>{ANNOTATED}</math></span>{DRAWN}</span>',
            r"$\tfrac12$",
        ),
        (
            f'<span class="katex-display"><span class="katex"><math>{ANNOTATED}</math>{DRAWN}</span></span>',
            r"$$\tfrac12$$",
        ),
        (f'<span class="katex"><span class="katex-mathml">\n1\n\n2\n\n1/2\n</span>{DRAWN}</span>', "$1/2$"),
        (r'<script type="math/tex">\sqrt{a<b}</script>', r"$\sqrt{a<b}$"),
        ('<script type="math/tex; mode=display">% <![CDATA[\na \\% b\n%]]></script>', r"$$a \% b$$"),
        (
            '<span class="MathJax_Preview">x^2</span><span class="MathJax"><nobr>x2</nobr><math>x</math></span>'
            '<script type="math/tex" id="MathJax-Element-1">x^2</script>',
            "$x^2$",
        ),
        (f'<script type="math/mml"><math>{HALF}</math></script>', r"$\frac{1}{2}$"),
        (f"<mjx-container><mjx-math><mjx-c>12</mjx-c></mjx-math><math>{HALF}</math></mjx-container>", r"$\frac{1}{2}$"),
        (f"<mml:math>{HALF.replace('<m', '<mml:m').replace('</m', '</mml:m')}</mml:math>", r"$\frac{1}{2}$"),
        ('<span data-tex="a+b"><svg><text>ab</text></svg></span>', "$a+b$"),
        (r'<span class="math notranslate">\(a_i\)</span>', "$a_i$"),
        (r'<span class="math">\alpha</span>', r"$\alpha$"),
        (r'<img class="latex" alt="h \sin t" src="h.png">', r"$h \sin t$"),
        ('<img class="tex" alt="$n$">', "$n$"),
        ('<span class="math"><img alt="a = b"></span>', "$a = b$"),
        ('<script type="math/tex">a % a note\n+ 5%</script>', "$a + 5%$"),
        ('<math alttext="No text available"><mi>a</mi></math><math><mi>b</mi></math>', "$a$ $b$"),
        (r'<span class="d-none">$\begingroup$</span><img class="tex" alt="a<br />b">', "$a b$"),
        (r'<img src="/cgi-bin/mimetex.cgi?\alpha+1">', r"$\alpha+1$"),
        ('<img src="/latex.php?latex=a+%2B+b&amp;bg=fff">', "$a + b$"),
    ],
)
def test_a_formula_is_written_once_as_tex(html, written):
    assert inside_a_sentence(html) == written


@pytest.mark.parametrize(
    ("mathml", "tex"),
    [
        ("<msup><mn>10</mn><mn>3</mn></msup>", "10^{3}"),
        ("<msup><mrow><mo>(</mo><mi>a</mi><mo>+</mo><mi>b</mi><mo>)</mo></mrow><mn>2</mn></msup>", "( a + b )^{2}"),
        ("<mo>{</mo><mi>x</mi><mo>&lt;</mo><mn>1</mn><mo>}</mo>", r"\{ x < 1 \}"),
        ('<mfenced open="[" close=")"><mn>0</mn><mn>1</mn></mfenced>', "[ 0 , 1 )"),
        ("<mi>sin</mi><mo>&#x2061;</mo><mi>x</mi>", r"\sin x"),
        ("<mover><mi>z</mi><mo>‾</mo></mover>", r"\overline{z}"),
        ("<mtable><mtr><mtd><mi>a</mi></mtd><mtd><mi>b</mi></mtd></mtr></mtable>", r"\begin{matrix}a & b\end{matrix}"),
        ('<mfrac linethickness="0"><mi>n</mi><mi>k</mi></mfrac>', r"\begin{matrix}n \\ k\end{matrix}"),
        (f'<semantics>{HALF}<annotation encoding="MathType-MTEF">feaag</annotation></semantics>', r"\frac{1}{2}"),
        ("<mfrac><mn>1</mn><mn>2</mn><mn>3</mn></mfrac>", "1 2 3"),
        ("x + 1", "x + 1"),
        ("<mi>Rmax</mi><mtext>the log of it</mtext>", r"Rmax \text{the log of it}"),
        pytest.param("<mrow>" * 480 + "<mi>x</mi>", "x", id="deep"),
    ],
)
def test_mathml_becomes_valid_tex(mathml, tex):
    assert inside_a_sentence(f"<math>{mathml}</math>") == f"${tex}$"


def test_an_element_with_paragraphs_is_no_formula():
    html = '<div data-latex="false" class="MathJax-off"><p>Take <script type="math/tex">x</script>.</div>'
    assert text_of(html) == "Take $x$."


def test_the_copy_of_a_lazy_image_is_no_second_formula():
    assert text_of('<img class="tex" alt="n"><noscript><img class="tex" alt="n"></noscript>') == "$n$"


def test_other_delimiters_become_dollars_where_a_script_would_typeset_them():
    html = r"\( a \), \[ b \\[2pt] c \], [tex]d[/tex] and <code>\(e\)</code> in C:\(x86)"
    assert inside_a_sentence(html, MATHJAX) == r"$a$, $$b \\[2pt] c$$, $d$ and \(e\) in C:\(x86)"
    assert inside_a_sentence(html) == html.replace("<code>", "").replace("</code>", "")


@pytest.mark.parametrize(
    "html",
    [
        '<img class="text-center" alt="A boat">some',
        r'<img alt="C:\Users\ana\boat">some',
        '<img class="math" alt="images/12.png">some',
        '<span class="math">some</span>',
        '<span class="mathjax">some</span>',
        '<img src="gloves-latex.jpg?v=1" alt="Blue gloves">some',
        '<img class="math-games" alt="A B C"><img class="equation" alt="image">some',
        r'<img alt="DOMAIN\user login">some',
    ],
)
def test_what_only_looks_like_a_formula_is_none(html):
    assert inside_a_sentence(html) == "some"


@pytest.mark.parametrize(
    ("html", "written"),
    [
        ("2<sup>n</sup>, x<sup>2</sup>, 10<sup>−16</sup> and 2011<sub>3</sub>", "2^n, x^2, 10^{−16} and 2011_3"),
        ("<i>e</i><sup><i>x</i><sup>2</sup> </sup>H<sub>2</sub>O", "e^{x^2} H_2O"),
        ("the 21<sup>st</sup> Ferry<sup>®</sup><sup>[3]</sup>", "the 21st Ferry®[3]"),
        ("XIX<sup>e</sup>, al 2<sup>-lea</sup> and Acme<sup>TM</sup>", "XIXe, al 2-lea and AcmeTM"),
        (
            "all<sup>but for what the small print of the ticket rules out</sup>",
            "all but for what the small print of the ticket rules out",
        ),
    ],
)
def test_scripts_do_not_run_into_their_base(html, written):
    assert inside_a_sentence(html) == written
