"""The author's introduction, from Markdown. HTML in it stays text, and it can load nothing."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_LINKS = {"http", "https", "mailto"}


def as_html(markdown: str) -> Markup:
    """Headings rank below the report's own, and a picture gives way to its description.

    >>> print(as_html("# Aim\\n<b>One</b> ![owl](owl.png) [x](notes.pdf)"))
    <h3>Aim</h3>
    <p>&lt;b&gt;One&lt;/b&gt; owl <a>x</a></p>
    <BLANKLINE>
    """
    parser = _parser()
    tokens = parser.parse(markdown)
    for token in _all(tokens):
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h3" if token.tag in ("h1", "h2") else "h4"
        elif token.type == "image":
            token.type = "text"
        elif _leads_elsewhere(token):
            token.attrs = {}
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def left_out(markdown: str) -> list[str]:
    """Name the kinds of content that `as_html` does not show as their author may expect."""
    tokens = list(_all(_parser(html=True).parse(markdown)))
    found = {
        "pictures are left out": any(token.type == "image" for token in tokens),
        "HTML is shown as text": any(token.type.startswith("html") for token in tokens),
        "only web and email links work": any(map(_leads_elsewhere, tokens)),
    }
    return [kind for kind, is_found in found.items() if is_found]


def _parser(html: bool = False) -> MarkdownIt:
    return MarkdownIt("js-default", {"html": html})


def _all(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from _all(token.children or [])


def _leads_elsewhere(token: Token) -> bool:
    address = str(token.attrs.get("href", "")).partition("/")[0]
    return token.type == "link_open" and urlsplit(address).scheme not in _LINKS
