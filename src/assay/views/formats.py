"""A `ResultPage` as text for the terminal, as Markdown and as HTML."""

import base64
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from assay.errors import UsageError
from assay.files import charts, write_text
from assay.files.charts import Chart
from assay.files.markdown import contained, escaped, markdown_table, without_markup
from assay.text import one_line, printable
from assay.views.output import Output
from assay.views.page import Badge, Inline, PageLink, PageSection, Paragraph, ResultPage

if TYPE_CHECKING:
    from jinja2 import Environment
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markupsafe import Markup

_TIMES = re.compile(r"(?<=[\w)%])\*(?=[\w($]|[.-]\d)")
_EMPHASIS = re.compile(r"(?<![\w)*])(\*\*?)(?=\w)([^*\n]+)(?<=\S)\1(?![\w*])")
_HEADING = re.compile(r"^#{1,6} +", re.MULTILINE)
_INLINE_MARKUP = re.compile(r"\*\S|\b_|`|\]\(")
_CODE = re.compile(r"`([^`\n]+)`")


def show_page(output: Output, page: ResultPage, file: Path | None = None) -> None:
    if file:
        write_text(file, renderer_for(file)(page))
        output.say(f"Wrote {file}.")
        return
    if output.json:
        return
    for section in page.sections:
        if not (output.is_terminal and section is page.answer):
            _show_section(output, section)
    if page.answer:
        output.show_answer = partial(_show_answer, output, page.answer)
    output.next_step = page.next_step or output.next_step


def _show_answer(output: Output, answer: PageSection) -> None:
    """Under a title, its caveats come first, so that the answer itself is the last thing said."""
    caveats = [Paragraph([warning], "yellow") for warning in answer.warnings]
    sentences = [*answer.paragraphs, *(Paragraph([note], "bold") for note in answer.notes)]
    if not answer.title:
        output.say()
    lines = caveats + sentences if answer.title else sentences + caveats
    _show_section(output, PageSection(answer.title, paragraphs=lines))


def _show_section(output: Output, section: PageSection) -> None:
    indent = "  " if section.title else ""
    if section.title:
        output.say(f"\n{section.title}", "bold")
    for paragraph in section.paragraphs:
        text, depth = str(paragraph), paragraph.depth or 0
        if output.is_terminal:
            text, depth = _EMPHASIS.sub(r"\2", text) if paragraph.markdown else text, depth + 2 * paragraph.quoted
        output.say(textwrap.indent(text, indent + "  " * depth), paragraph.style)
    if section.rows:
        output.table(section.header, section.rows, indent)
    for note in section.notes:
        output.say(f"{indent}{note}", "dim" if section.rows else None)
    for warning in section.warnings:
        output.say(indent + warning, "yellow")
    for heading, text in section.texts:
        output.say(f"── {heading}", "dim")
        output.say(text, verbatim=True)


def renderer_for(path: Path) -> Callable[[ResultPage], str]:
    renderers = {".md": as_markdown, ".markdown": as_markdown, ".html": as_html, ".htm": as_html}
    if path.suffix.lower() not in renderers:
        raise UsageError(f"A report is written as Markdown or HTML, so {path} must end in .md or .html.")
    return renderers[path.suffix.lower()]


def as_markdown(page: ResultPage) -> str:
    blocks = [block for section in page.sections for block in _markdown_blocks(section)]
    return "\n\n".join([f"# {escaped(page.title)}", *blocks]) + "\n"


def _markdown_blocks(section: PageSection) -> Iterator[str]:
    if section.title:
        anchor = section.anchor and f'<a id="{quote(section.anchor)}"></a>'
        yield f"{'#' * section.level} {escaped(section.title)}{anchor}"
    for is_list, group in groupby(section.paragraphs, lambda paragraph: paragraph.depth is not None):
        if block := ("\n" if is_list else "\n\n").join(map(_markdown_paragraph, group)):
            yield block
    if section.rows:
        header = [">" * name.startswith(">") + escaped(name.lstrip(">")) for name in section.header]
        yield markdown_table(header, (map(escaped, row) for row in section.rows))
    if section.chart_file:
        yield f"![{escaped(section.charts[0].axis)}]({section.chart_file})"
    yield from map(escaped, section.notes)
    yield from (f"> {escaped(warning)}" for warning in section.warnings)
    for heading, text in section.texts:
        fence = "```" + max(re.findall("`+", text), key=len, default="")
        yield f"**{escaped(heading)}**\n\n{fence}\n{printable(text)}\n{fence}"


def _markdown_paragraph(paragraph: Paragraph) -> str:
    anchor = paragraph.anchor and f'<a id="{quote(paragraph.anchor)}"></a>'
    return anchor + _markdown_text(paragraph)


def _markdown_text(paragraph: Paragraph) -> str:
    def inline(part: Inline) -> str:
        if isinstance(part, PageLink):
            return f"[{escaped(part)}]({quote(part.path, safe='/:#?&=%+,;@')})"
        if isinstance(part, Badge):
            return f"**{escaped(part)}**"
        return part if paragraph.markdown else without_markup(part)

    if paragraph.markdown:
        return contained("".join(map(inline, paragraph.parts)))
    lines = [" ".join(line.split()) for line in "".join(map(inline, paragraph.parts)).strip().splitlines()]
    # A text's own lists are kept, but a heading in it would break the document's.
    lines = [re.sub(r"^(?=[#=]|-+$)", r"\\", line) for line in lines]
    line = f"**{' '.join(lines)}**" if paragraph.style == "bold" else " ".join(lines)
    if paragraph.depth is not None:
        return f"{'  ' * paragraph.depth}- {line}"
    return f"> {line}" if paragraph.quoted else line if paragraph.style == "bold" else "\n".join(lines)


def as_html(page: ResultPage) -> str:
    """One file, with no script and nothing to fetch."""
    return html_templates().get_template("report_file.html").render(page=page)


def html_templates(*more_folders: Path) -> "Environment":
    """Templates that escape everything. The web pages add theirs to those of a report's file."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader([*more_folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
        auto_reload=False,
    )
    environment.filters |= {
        "chart": chart_address,
        "markdown": markdown_as_html,
        "source": _markdown_text,
        "text": str,
        "with_code": _with_code,
    }
    return environment


def markdown_as_html(text: str) -> "Markup":
    """A model's or a user's Markdown. Its HTML stays text, and no picture in it is fetched."""
    from markupsafe import Markup

    return Markup(_parser().render(printable(text)))


def preview(text: str, length: int = 200) -> str:
    """The start of a model's Markdown as one line of plain words, for a cell, a link or a title."""
    start = _HEADING.sub("", text[: 2 * length])
    if _INLINE_MARKUP.search(start):
        tokens = _parser().parseInline(start)[0].children or []
        start = "".join("\n" if token.type.endswith("break") else token.content for token in tokens)
    return one_line(start + text[2 * length : 4 * length], length)


def _with_code(message: str) -> "Markup":
    """One of assay's own messages, in which backticks mark a command or a name."""
    from markupsafe import Markup, escape

    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(printable(message)))))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.inline.ruler.before("emphasis", "times", _times_sign)
    parser.disable("image").render("*Its rules* are compiled on first use, which two threads must not share.")
    return parser


def _times_sign(state: "StateInline", silent: bool) -> bool:
    """Markdown would take the asterisks of 2*7 + 3*4 for emphasis, and show 27 + 34."""
    if not _TIMES.match(state.src, state.pos):
        return False
    state.pending += "" if silent else "*"
    state.pos += 1
    return True


def chart_address(chart: Chart) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(charts.as_svg(chart)).decode()}"


def _visible(value: Any) -> Any:
    """Characters that reorder or hide text are spelt out, as in the terminal."""
    return printable(value) if type(value) is str else value


def percent(share: float | None, *, signed: bool = False) -> str:
    return "–" if share is None else f"{share:+.0%}" if signed else f"{share:.0%}"


def share_range(interval: tuple[float, float] | None, *, signed: bool = False) -> str:
    return " to ".join(percent(end, signed=signed) for end in interval) if interval else "–"


def number(value: float | None, form: str = ".2f") -> str:
    return "–" if value is None else format(value, form)
