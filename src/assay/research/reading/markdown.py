"""A question as Markdown: one cited answer, or a folder of linked pages."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from assay.errors import UsageError
from assay.files import read_text, write_text
from assay.files.markdown import escaped, without_markup
from assay.research.citations import CITATION, cited_ids
from assay.research.context import scores
from assay.research.graph import Graph
from assay.research.pages import SHORT_ID, Page
from assay.research.reading.review import why_stale
from assay.research.reading.tree import branches, reachable, relation

_EXPORTED = "<!-- Exported by assay. -->"


def report(graph: Graph, root: Page) -> str:
    """The judgement as it was written, then every page behind it, down to the sources."""
    pages = [page for page in reachable(graph, root)[1:] if page.type != "view"]
    writer = _Writer(graph, pages, lambda page: f"#{page.short_id}")
    judgement = graph.judgement(root.id)
    blocks = [f"# {escaped(root.headline)}", *writer.prose(root.content if root.type != "source" else "")]
    if judgement:
        blocks += [f"## Answer\n\n{_anchor(judgement)}**{writer.line(judgement.headline)}**", *writer.body(judgement)]
    else:
        blocks.append("There is no judgement yet.")
    blocks += writer.lists(root, level="## ")
    for heading, types in (("Support", ("question", "claim", "judgement")), ("Sources", ("source",))):
        listed = [page for page in pages if page.type in types and page != judgement]
        blocks += [f"## {heading}"] * bool(listed)
        for page in listed:
            blocks += [f"### {_anchor(page)}{page.short_id} · {writer.line(page.headline)}", *writer.body(page)]
            blocks += writer.lists(page)
    return "\n\n".join(blocks) + "\n"


def export(graph: Graph, root: Page, folder: Path) -> list[Path]:
    """`index.md`, and a file for each page. A file that assay did not write is never replaced."""
    pages = reachable(graph, root)
    writer = _Writer(graph, pages, lambda page: f"{page.short_id}.md")
    tree = (
        f"{'  ' * one.depth}- {writer.entry(one.page, relation(one.link) if one.link else '')}"
        for one in branches(graph, root)
    )
    files = {"index.md": [f"# {escaped(root.headline)}", "\n".join(tree)]}
    for page in pages:
        text = writer.prose(page.content) if page.type == "source" else []
        files[f"{page.short_id}.md"] = [
            f"# {writer.line(page.headline)}",
            *writer.body(page),
            *text,
            *writer.lists(page, level="## "),
            "[Index](index.md)",
        ]
    for name in files:
        if (folder / name).exists() and not read_text(folder / name).startswith(_EXPORTED):
            raise UsageError(f"{folder / name} is there already and is not an export. Choose another folder.")
    for name, blocks in files.items():
        write_text(folder / name, "\n\n".join([_EXPORTED, *blocks]) + "\n")
    return [folder / name for name in files]


class _Writer:
    def __init__(self, graph: Graph, pages: Sequence[Page], address: Callable[[Page], str]) -> None:
        self._graph = graph
        self._addresses = {page.short_id: address(page) for page in pages}

    def ref(self, page_id: str) -> str:
        short = page_id[:SHORT_ID]
        return f"[{short}]({self._addresses[short]})" if short in self._addresses else short

    def entry(self, page: Page, remark: str = "") -> str:
        facts = "; ".join(filter(None, [page.type, remark, *scores(page)]))
        return f"{self.ref(page.id)} ({facts}) {escaped(page.headline)}"

    def line(self, text: str) -> str:
        """Citations become links, and nothing else in it is markup."""
        parts = CITATION.split(" ".join(text.split()))
        refs = (", ".join(map(self.ref, cited_ids(f"[{part}]"))) for part in parts)
        return "".join(
            rf"\[{ids}\]" if n % 2 else without_markup(part)
            for n, (part, ids) in enumerate(zip(parts, refs, strict=True))
        )

    def prose(self, text: str) -> list[str]:
        paragraphs = ([self.line(line) for line in block.splitlines()] for block in re.split(r"\n\s*\n", text.strip()))
        # Lists are kept, but a model's heading would break the document's own.
        return ["\n".join(re.sub(r"^(?=[#=]|-+$)", r"\\", line) for line in lines) for lines in paragraphs if lines]

    def body(self, page: Page) -> Iterator[str]:
        graph = self._graph
        if not graph.is_current(page.id):
            yield f"**Superseded** by {self.ref(graph.current(page.id).id)}."
        elif page.type == "judgement" and (reason := why_stale(graph, page)):
            yield f"**Stale:** {reason}."
        if page.type == "source":
            yield f"From {_location(page.location or '')}."
        elif page.content != page.headline:
            yield from self.prose(page.content)
        for name, score, top, reason in (
            ("Credence", page.credence, 9, page.credence_reason),
            ("Robustness", page.robustness, 5, page.robustness_reason),
        ):
            if score is not None:
                yield f"*{name} {score}/{top}.* {self.line(reason)}"
        sources = graph.links_from(page.id, "cites")
        for link in (link for link in sources if link.quote):
            check = "found in" if link.quote_found else "**not found** in"
            yield f"> “{escaped(link.quote or '')}” ({check} {self.ref(link.to_id)})"
        premises = [link.to_id for link in [*graph.links_from(page.id, "depends_on"), *sources] if not link.quote]
        if premises:
            yield f"Rests on {', '.join(map(self.ref, premises))}."
        elif page.type in {"claim", "judgement"} and not sources:
            yield "It cites nothing."

    def lists(self, page: Page, level: str = "") -> Iterator[str]:
        graph = self._graph
        answer = graph.judgement(page.id)
        groups = {
            "Judgement": [self.entry(answer)] if answer and self.ref(page.id) != page.short_id else [],
            "Considerations": [
                self.entry(graph.pages[one.from_id], relation(one)) for one in graph.considerations(page.id)
            ],
            "Subquestions": [
                self._subquestion(graph.pages[one.to_id], relation(one)) for one in graph.subquestions(page.id)
            ],
            "Variants": [self.entry(graph.pages[one.from_id]) for one in graph.links_to(page.id, "variant")],
        }
        for title, entries in groups.items():
            if entries:
                yield f"{level}{title}" if level else f"{title}:"
                yield "\n".join(f"- {entry}" for entry in entries)

    def _subquestion(self, question: Page, remark: str) -> str:
        answer = self._graph.judgement(question.id)
        return f"{self.entry(question, remark)} " + (f"**{self.line(answer.headline)}**" if answer else "*Open.*")


def _anchor(page: Page) -> str:
    return f'<a id="{page.short_id}"></a>'


def _location(place: str) -> str:
    return f"<{place}>" if re.fullmatch(r"https?://[^\s<>]+", place) and place.isprintable() else escaped(place)
