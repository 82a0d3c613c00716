"""Reads Markdown and plain text, and the front matter that either may have."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from html import escape
from itertools import groupby
from typing import Any

from lxml.html.defs import tags as html_tags
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from assay import limits
from assay.errors import UsageError
from assay.files.documents.document import Block, Document, check_limit
from assay.files.documents.html import read_fragment
from assay.files.toml import parse_toml
from assay.files.yaml import parse_yaml
from assay.text import count_words

_FENCED = r"---[ \t]*\n(?=(?:\s*+#[^\n]*+)*+\s*+{key}:)(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
_FRONT_MATTER = re.compile(r"(\s*+)" + _FENCED.format(key=r"[\w\"' -]+"), re.DOTALL)
# Below a title it could as well be a rule and some prose, so there it must open with a key that front matter has.
_FRONT_MATTER_BELOW_A_TITLE = re.compile(
    r"(\s*+# [^\n]*+\s*+)" + _FENCED.format(key="(?i:title|baseline|author|date)"), re.DOTALL
)
_TOML_FRONT_MATTER = re.compile(r"\A\s*\+\+\+[ \t]*\n(.*?\n)\+\+\+[ \t]*(?:\n|\Z)", re.DOTALL)
_NEED_NO_CLOSING = {"br", "hr", "img", "wbr", "source", "p", "li"}
_TAG = re.compile(r"</?([A-Za-z][\w-]*)[^<>]*>")
_GUTENBERG = re.compile(r"(?>.*?^\*{3} ?START OF [^\n]*)(.*?)^\*{3} ?END OF ", re.MULTILINE | re.DOTALL)
_LIST_ITEM = re.compile(r"\s*([-*•]|\d+[.)]) ")
_USUAL_MARGIN = 80
_MOST_WORDS_IN_A_TITLE = 16
_MOST_WORDS_IN_A_HEADING = 8
_MOST_WORDS_IN_A_WRAPPED_LINE = 35


def read_markdown(text: str, origin: str) -> Document:
    """It is converted to HTML first, so that both formats are cleaned by the same rules."""
    front_matter, body = _split_front_matter(text, origin)
    body = re.sub(r"(?m)^(#{1,6})\u00a0", r"\1 ", body)  # On a Mac, the key that types # makes a space no-break.
    env = {"closed": set(re.findall(r"</([\w-]+)\s*>", body.lower()))}
    tokens = _parser().parse(body, env)
    depth = max((token.level + 1 for token in tokens), default=0)  # The parser drops what lies deeper.
    check_limit(depth, limits.MARKDOWN_NESTING, "is nested deeper than the limit of {limit} levels")
    html = _parser().renderer.render(tokens, _parser().options, env)
    # The marker of a footnote that was never defined is left behind by the parser.
    html = re.sub(r"(<code\b.*?</code>)|\[\^[\w-]+\]", lambda match: match[1] or "", html, flags=re.DOTALL)
    return replace(read_fragment(html, front_matter.get("title") or None), front_matter=front_matter)


def _split_front_matter(text: str, origin: str) -> tuple[dict[str, Any], str]:
    above = ""
    if match := _FRONT_MATTER.match(text) or _FRONT_MATTER_BELOW_A_TITLE.match(text):
        above = match[1] if match[1].strip() else ""
        fields = parse_yaml(match[2], origin, first_line=match[1].count("\n") + 2)
    elif match := _TOML_FRONT_MATTER.match(text):
        fields = parse_toml(
            match[1], f"The front matter of {origin}", first_line=text.count("\n", 0, match.start(1)) + 1
        )
    else:
        return {}, text
    if not isinstance(fields, dict):
        raise UsageError(f"{origin}: the front matter must be lines of `key: value`.")
    fields = {str(key).lower(): value for key, value in fields.items()}
    if not isinstance(fields.get("title", ""), str):
        raise UsageError(f"{origin}: the title in the front matter must be text. Put it in quotes.")
    return fields, above + text[match.end() :]


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": limits.MARKDOWN_NESTING + 1}).enable(["table", "strikethrough"])
    parser.use(footnote_plugin).use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    for rule in ("math_inline", "math_inline_double", "math_block", "math_block_label"):
        parser.add_render_rule(rule, _latex)
    for rule in ("html_inline", "html_block"):
        parser.add_render_rule(rule, _raw_html)
    # One long definition can be used by any number of links, and only the fragment of an address matters.
    parser.add_render_rule("link_open", _link)
    parser.add_render_rule("image", lambda *_: "<img>")
    return parser


def _link(_renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    return f'<a href="{escape(str(tokens[index].attrs["href"])[-100:])}">'


def _latex(_renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    token = tokens[index]
    latex = escape(f"{token.markup}{token.content.strip()}{token.markup}")
    return f"<p>{latex}</p>" if token.block else latex


def _raw_html(_renderer: object, tokens: Sequence[Token], index: int, _options: object, env: dict[str, Any]) -> str:
    """What only looks like a tag, as in `List<Item>` or a `<select>` that is never closed, is the author's text."""

    def kept(tag: re.Match[str]) -> str:
        name = tag[1].lower()
        is_markup = (name in html_tags or "-" in name) and (name in _NEED_NO_CLOSING or name in env["closed"])
        return tag[0] if is_markup else escape(tag[0])

    token = tokens[index]
    html = _TAG.sub(kept, token.content)
    # Some site generators read Markdown inside raw HTML, so links can be found there too.
    html = re.sub(r"!?\[([^\[\]]*)\]\([^()\s]*\)", lambda link: "" if link[0][0] == "!" else link[1], html)
    return f"<p>{html}</p>" if token.block and html.lstrip().startswith("&lt;") else html


def read_plain(text: str, origin: str) -> Document:
    """Blank lines and indentation mark the paragraphs, headings and quotations."""
    front_matter, body = _split_front_matter(text, origin)
    if book := _GUTENBERG.match(body):
        body = book[1]
    body = re.sub(r"(?m)^\f+", "", body).strip("\n").rstrip()  # A page can break anywhere, so it means nothing.
    chunks = [chunk for chunk in re.split(r"\n\s*\n", body) if chunk.strip()]
    if len(chunks) <= 2 and not _is_wrapped(body):
        chunks = list(_lines_and_lists(body))
    chunks = [piece for chunk in chunks for piece in (_lines_and_lists(chunk) if _has_a_long_line(chunk) else [chunk])]

    title = front_matter.get("title")
    if chunks and _is_short_line(chunks[0], _MOST_WORDS_IN_A_TITLE) and title in {None, chunks[0].strip()}:
        title = chunks.pop(0).strip().lstrip("# ")
    blocks = [_block(chunk) for chunk in chunks if any(character.isalnum() for character in chunk)]
    blocks[-1:] = [Block(last.text) for last in blocks[-1:]]  # A last line heads nothing.
    return Document(title, tuple(blocks), front_matter)


def _lines_and_lists(text: str) -> Iterator[str]:
    """The paragraphs of a text that has one on each line, as word processors save it."""
    lines = filter(None, map(str.strip, text.splitlines()))
    for is_list, run in groupby(lines, lambda line: bool(_LIST_ITEM.match(line))):
        paragraphs = list(run)
        yield from ["\n".join(paragraphs)] if is_list else paragraphs


def _has_a_long_line(text: str) -> bool:
    return any(count_words(line) > _MOST_WORDS_IN_A_WRAPPED_LINE for line in text.splitlines())


def _block(chunk: str) -> Block:
    lines = [" ".join(line.split()) for line in chunk.splitlines()]
    is_list = _LIST_ITEM.match(chunk)
    is_indented = all(line.startswith(("  ", "\t")) for line in chunk.splitlines())
    if not is_list and _is_short_line(chunk, _MOST_WORDS_IN_A_HEADING) and not chunk.rstrip().endswith("?"):
        return Block(" ".join(chunk.split()).lstrip("# "), 2)
    if not is_list and is_indented and len(lines) > 1:
        return Block("\n".join(f"> {line}" for line in lines))
    return Block("".join(("\n" if is_list and _LIST_ITEM.match(line) else " ") + line for line in lines).strip())


def _is_short_line(chunk: str, most_words: int) -> bool:
    line = chunk.strip()
    return (
        "\n" not in line
        and max(len(line.split()), len(line) / 10) <= most_words
        and line[-1] not in ".,;:!\"”'’]…。！」।"
        and not line[0].islower()
    )


def _is_wrapped(text: str) -> bool:
    """Whether lines end where the margin was, rather than where paragraphs do."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    full = min(max(map(len, lines), default=0), _USUAL_MARGIN) / 2
    return sum(len(line) >= full and line[-1] not in '.?!:"”。？！」।؟' for line in lines) > len(lines) / 2
