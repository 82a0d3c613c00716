"""A page as a file."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from assay.errors import UsageError
from assay.files import read_text
from assay.publishing.page import Chart, Page
from assay.text import printable

# An underscore inside a word is not markup, and ids are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_+|_+(?!\w)")


def renderer_for(path: Path) -> Callable[[Page], str]:
    renderers = {".md": as_markdown, ".markdown": as_markdown, ".html": as_html, ".htm": as_html}
    if path.suffix.lower() not in renderers:
        raise UsageError(f"A report is written as Markdown or HTML, so {path} must end in .md or .html.")
    return renderers[path.suffix.lower()]


def as_markdown(page: Page) -> str:
    blocks = [f"# {escaped(page.title)}"]
    for section in page.sections:
        blocks.append(f"## {escaped(section.title)}")
        if section.rows:
            header = [">" * name.startswith(">") + escaped(name.lstrip(">")) for name in section.header]
            blocks.append(markdown_table(header, (map(escaped, row) for row in section.rows)))
        blocks += map(escaped, section.notes)
    return "\n\n".join(blocks) + "\n"


def as_html(page: Page) -> str:
    """One file, with no script and nothing to fetch."""
    from jinja2 import Environment, StrictUndefined

    from assay.publishing.charts import as_svg

    def image(chart: Chart) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(as_svg(chart)).decode()}"

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(read_text(Path(__file__).with_name("page.html"))).render(page=page, image=image)


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """The cells are Markdown already. A heading that starts with `>` aligns right."""
    rule = "|" + "".join("--:|" if name.startswith(">") else "---|" for name in header)
    first, *rest = (f"| {' | '.join(map(str, row))} |" for row in [[name.lstrip(">") for name in header], *rows])
    return "\n".join([first, rule, *rest])


def escaped(value: object) -> str:
    """As Markdown on one line, with nothing in it taken for markup."""
    return without_markup(" ".join(printable(str(value)).split()))


def without_markup(text: str) -> str:
    """As `escaped`, with its spaces as they are."""
    return _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), printable(text))
