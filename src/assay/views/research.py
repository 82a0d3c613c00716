"""Research as people read it: lists, a page with its tree, weak spots, the export, and a run's changes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from assay.errors import UsageError
from assay.files import read_text, write_text
from assay.research.citations import CITATION, cited_ids, without_citations
from assay.research.graph import SHORT_ID, Graph, Link, Page, TreeRow
from assay.research.weak_spots import WeakSpot, caveats, why_stale
from assay.text import count_words, counted
from assay.views.formats import as_markdown, preview, show_page
from assay.views.output import Output, Style
from assay.views.page import Badge, Inline, PageLink, PageSection, Paragraph, ResultPage

if TYPE_CHECKING:
    from assay.research.changes import Diff
    from assay.research.jobs import JobProgress

_EXPORTED = "<!-- Exported by assay. -->"
_NAME_IN_A_CITATION, _WHOLE_NAME = 40, 400
_LIST_TITLES = {
    "answers": "Judgement",
    "consideration": "Considerations",
    "variant": "Variants",
    "child_question": "Subquestions",
}


class GraphView:
    """Describes the pages of one graph. `address` gives the link to a page, or None if there is nowhere to go.

    In a browser, a page goes by its headline, as nobody there needs an id to type.
    """

    def __init__(
        self, graph: Graph, address: Callable[[str], str | None] = lambda page_id: None, *, in_browser: bool = False
    ) -> None:
        self.graph, self.address, self.in_browser = graph, address, in_browser

    def ref(self, page_id: str, length: int = _NAME_IN_A_CITATION) -> Inline:
        page = self.graph.by_short_id.get(short_id := page_id[:SHORT_ID])
        if not (page and (path := self.address(page.id))):
            return short_id
        return PageLink(name_of(page, length) if self.in_browser else short_id, path, page.headline)

    def passage(self, link: Link, name: Inline) -> Inline:
        """In a browser, the name of a source leads to it with the quotation marked."""
        if not (self.in_browser and (path := self.address(link.to_id))):
            return name
        query = f"{'&' if '?' in path else '?'}{urlencode({'quote': link.quote})}#quote"
        return PageLink(str(name), path + query if link.quote_found else path)

    def named(self, page: Page, *between: Inline) -> list[Inline]:
        """A page's id and headline or, in a browser, its headline as a link."""
        if self.in_browser:
            return [self.ref(page.id, _WHOLE_NAME), *([" ", between[0]] if between else [])]
        return [self.ref(page.id), " ", *between, *self.cited(page.headline)]

    def refs(self, page_ids: Iterable[str]) -> list[Inline]:
        return [part for page_id in page_ids for part in (", ", self.ref(page_id))][1:]

    def cited(self, text: str) -> list[Inline]:
        """The text, with each citation as a link."""
        parts: list[Inline] = []
        for number, piece in enumerate(CITATION.split(text)):
            parts += ["[", *self.refs(cited_ids(f"[{piece}]")), "]"] if number % 2 else [piece]
        return parts

    def entry(self, page: Page, *remarks: str, depth: int = 0, style: Style | None = None) -> Paragraph:
        """A page as one item of a list."""
        now = self.graph.current(page.id) if page.id in self.graph.pages else page
        superseded = "" if now.id == page.id else f"superseded by {self.ref(now.id)}"
        facts = "; ".join(filter(None, [*remarks, superseded, *page.scores]))
        return Paragraph([*self.named(page, Badge(page.type), ": "), facts and f"  ({facts})"], style, depth=depth)

    def listing(self, pages: Sequence[Page], if_none: str, title: str = "") -> PageSection:
        return PageSection(title, paragraphs=[self.entry(page) for page in pages] or [Paragraph([if_none])])

    def questions(self, workspace: str) -> PageSection:
        """The top questions, each with its judgement."""
        graph, lines = self.graph, []
        for page in graph.top_questions():
            lines.append(self.entry(page, f"{counted(len(graph.subtree(page.id)) - 1, 'page')} under it", style="bold"))
            command = f"assay research orchestrate {page.short_id} --workspace {workspace}"
            lines.append(self._answer_to(page, f"No judgement yet: {command}"))
        if not lines:
            lines.append(Paragraph([f"The workspace {workspace} has no question. `assay research ask TEXT` adds one."]))
        if not self.in_browser and (sources := len(graph.of_type("source"))):
            lines.append(Paragraph([f"{counted(sources, 'source')}: assay research list --type source"], "dim"))
        return PageSection("", paragraphs=lines)

    def body(self, page: Page) -> list[Paragraph]:
        """All of a page but its headline, with every caveat."""
        graph, lines = self.graph, []
        if (now := graph.current(page.id)).id != page.id:
            lines.append(Paragraph([Badge("Superseded", "stopped"), " by ", self.ref(now.id), "."], "yellow"))
        elif page.type == "judgement" and not self.in_browser and (reason := why_stale(graph, page)):
            lines.append(Paragraph([Badge("Stale:", "stopped"), f" {reason}."], "yellow"))
        if page.location:
            lines.append(Paragraph(["From ", linked_if_a_url(page.location)], "dim"))
        if page.content not in {"", page.headline}:
            is_source = page.type == "source"
            lines.append(Paragraph([page.content] if is_source else self.cited(page.content), markdown=not is_source))
        for title, text in page.further_parts.items():
            lines += [Paragraph([title], "bold"), Paragraph(self.cited(text), markdown=True)]
        lines += [Paragraph([Badge(score, "plain"), ": ", *self.cited(why)]) for score, why in page.scores.items()]
        support = graph.links_from(page.id, "depends_on") + graph.links_from(page.id, "cites")
        lines += [self.quotation(link) for link in support if link.quote]
        quoted = {link.to_id for link in support if link.quote}
        if not self.in_browser and (premises := [link.to_id for link in support if link.to_id not in quoted]):
            lines.append(Paragraph(["Rests on ", *self.refs(premises), "."], "dim"))
        elif page.type in {"claim", "judgement"} and not support:
            lines.append(Paragraph(["It cites nothing."], "dim"))
        return lines

    def heading(self, page: Page) -> PageSection:
        """For the terminal, which prints no title."""
        return PageSection("", paragraphs=[Paragraph([f"{page.short_id} {page.type}: {page.headline}"], "bold")])

    def quotation(self, link: Link) -> Paragraph:
        check: Inline = "found" if link.quote_found else Badge("not found", "failed")
        parts = [f"“{link.quote}” (", check, " in ", self.passage(link, self.ref(link.to_id)), ")"]
        return Paragraph(parts, "dim" if link.quote_found else "red", quoted=True)

    def link(self, link: Link) -> Paragraph:
        kind = (self.in_browser and link.label) or link.type
        return Paragraph([self.ref(link.from_id), " → ", self.ref(link.to_id), f" ({kind})"])

    def in_full(self, page: Page) -> list[PageSection]:
        """A page, then its judgement and its view."""
        sections = [PageSection("", paragraphs=self.body(page))]
        for one in filter(None, [self.graph.judgement(page.id), self.graph.view(page.id)]):
            heading = Paragraph(self.named(one), "bold")
            if self.in_browser and one.type == "judgement":  # The page has opened with its headline.
                heading = Paragraph([PageLink("Its own page, with the call that made it", self.address(one.id) or "")])
            sections.append(PageSection(one.type.capitalize(), paragraphs=[heading, *self.body(one)]))
        return sections

    def tree(self, root: Page, depth: int | None = None) -> PageSection:
        entries = [self._row(row) for row in self.graph.tree(root, depth) if row.link]
        return PageSection("Under it" if entries else "", paragraphs=entries)

    def weak_spots(self, spots: Sequence[WeakSpot], workspace: str | None) -> PageSection:
        lines = []
        for spot in spots:
            kind = Badge(spot.kind.replace("_", " "), "failed" if spot.severity > 3 else "stopped")
            lines += [
                Paragraph([f"[{spot.severity}/5] ", kind, ": ", *self.named(self.graph.pages[spot.page_id])], depth=0),
                Paragraph([spot.problem], depth=1),
                Paragraph([_remedy(spot, workspace)], "dim", depth=1),
            ]
        return PageSection(counted(len(spots), "weak spot"), paragraphs=lines)

    def lists(self, page: Page) -> Iterator[PageSection]:
        """What is directly under a page, by its type of link. A subquestion comes with its answer."""
        rows = ((row.link.type, row) for row in self.graph.tree(page, 1) if row.link and row.link.type in _LIST_TITLES)
        for link_type, group in groupby(rows, lambda pair: pair[0]):
            lines = []
            for _, row in group:
                lines.append(self._row(row))
                if link_type == "child_question":
                    lines.append(self._answer_to(row.page, "Open."))
            yield PageSection(_LIST_TITLES[link_type], paragraphs=lines)

    def _row(self, row: TreeRow) -> Paragraph:
        assert row.link is not None
        repeated = "as above" if row.repeated and row.page.type != "source" else ""
        style: Style | None = "red" if row.link.quote_found is False else None
        return self.entry(row.page, row.link.label, repeated, depth=row.depth - 1, style=style)

    def _answer_to(self, question: Page, if_none: str) -> Paragraph:
        if answer := self.graph.judgement(question.id):
            return self.entry(answer, "stale" if why_stale(self.graph, answer) else "", depth=1)
        return Paragraph([if_none], depth=1)


def name_of(page: Page, length: int = _WHOLE_NAME) -> str:
    """Its headline in plain words, with no id."""
    return preview(without_citations(page.headline), length)


def linked_if_a_url(location: str) -> Inline:
    return PageLink(location, location) if location.startswith(("http://", "https://")) else location


def export(graph: Graph, root: Page, folder: Path) -> list[Path]:
    """Write `index.md`, and a Markdown file for each page. A file that assay did not write is never replaced."""
    pages = {page.id: page for page in graph.reachable(root)}
    view = GraphView(graph, lambda page_id: f"{page_id[:SHORT_ID]}.md" if page_id in pages else None)
    files = {folder / "index.md": ResultPage(root.headline, [view.listing([root], ""), view.tree(root)])}
    back = PageSection("", paragraphs=[Paragraph([PageLink("Index", "index.md")])])
    for page in pages.values():
        sections = [PageSection("", paragraphs=view.body(page)), *view.lists(page), back]
        files[folder / f"{page.short_id}.md"] = ResultPage(page.headline, sections)
    for path in files:
        if path.exists() and not read_text(path).startswith(_EXPORTED):
            raise UsageError(f"{path} is there already and is not an export. Choose another folder.")
    for path, document in files.items():
        write_text(path, f"{_EXPORTED}\n\n{as_markdown(document)}")
    return list(files)


def page_document(page: Page, *, source_text: bool = False) -> dict[str, Any]:
    left_out = {"basis", "content"} if page.type == "source" and not source_text else {"basis"}
    return {name: value for name, value in asdict(page).items() if name not in left_out}


def questions_document(graph: Graph) -> list[dict[str, Any]]:
    return [page_document(page) | {"judgement": _judgement_document(graph, page)} for page in graph.top_questions()]


def tree_document(graph: Graph, root: Page, depth: int | None = None) -> dict[str, Any]:
    pages = graph.reachable(root) if depth is None else [row.page for row in graph.tree(root, depth)]
    replacements = {page.id: None if graph.is_current(page.id) else graph.current(page.id).id for page in pages}
    listed = [page_document(graph.pages[one]) | {"superseded_by": by} for one, by in replacements.items()]
    links = list(map(asdict, graph.links_among(replacements)))
    below = {"judgement": _judgement_document(graph, root), "pages": listed, "links": links}
    return listed[0] | page_document(root, source_text=True) | below | {"caveats": caveats(graph, root)}


def review_document(root: Page, spots: Sequence[WeakSpot], workspace: str | None) -> dict[str, Any]:
    return {"id": root.id, "items": [asdict(spot) | {"command": _remedy(spot, workspace)} for spot in spots]}


def workspace_flag(workspace: str | None) -> str:
    return f" --workspace {workspace}" if workspace else ""


def _remedy(spot: WeakSpot, workspace: str | None) -> str:
    return f"assay research dispatch {spot.call} {spot.target_id[:SHORT_ID]}{workspace_flag(workspace)}"


def _judgement_document(graph: Graph, page: Page) -> dict[str, Any] | None:
    answer = graph.judgement(page.id)
    return page_document(answer) | {"stale": why_stale(graph, answer)} if answer else None


def show_ingested(output: Output, sources: Sequence[Page], workspace: str, *, stored: bool) -> None:
    for source in sources:
        output.say(str(GraphView(Graph()).entry(source, counted(count_words(source.content), "word"))))
    output.say(f"{'Stored' if stored else 'Dry run: this would be stored'} in the workspace {workspace}.", "dim")


def show_opening(output: Output, before: "JobProgress", *, retrying: bool) -> None:
    job, run = before.job, before.run
    output.say(
        f"workspace {job.workspace}{', staged' if job.staged else ''} · {before.scope.short_id} {before.scope.headline}"
    )
    output.say(f"→ running {before.workflow.description} on {before.model} (budget {before.workflow.budget})")
    if run and not run.settled:
        output.say(
            f"[note] Picking up run {run.id[:8]}, which has used {counted(before.used, 'unit')}. --fresh starts anew."
        )
    elif run and retrying and run.flaws:
        kept = "" if job.staged else " The pages of both attempts stay."
        output.say(f"[note] Run {run.id[:8]} is tried again, and all that follows a bad reply is bought anew.{kept}")
    elif run:
        output.say("[note] This was done before, on the graph as it stands. --fresh does it again.")


def show_ending(output: Output, after: "JobProgress") -> None:
    if after.run is None:
        return
    output.say(f"Made {_tally(after.pages)}.")
    if after.judgement:
        answer = PageSection("", paragraphs=[GraphView(after.graph).entry(after.judgement)])
        show_page(output, ResultPage("Judgement", [answer], answer=answer))
    done = after.run.status == "done"
    ending = "✓ done" if done else f"✗ {after.run.status}"
    output.say(f"{ending}: budget={after.used}/{after.workflow.budget}", "green" if done else "yellow")
    job, page, run = after.job, after.scope.short_id, after.run.id[:8]
    if not done:
        steps = [f"trace {run}"]
    elif job.staged:
        steps = [f"research {words}" for words in (f"diff {run}", f"show {page} --run {run}", f"commit {run}")]
    else:
        flag = workspace_flag(job.workspace)
        steps = [f"research {command} {page}{flag}" for command in ("report", "show", "review")]
    listed = "\n".join(["Next:", *(f"  assay {step}" for step in steps)])
    output.suggest(f"Next: assay {steps[0]}" if output.is_terminal else listed)


def waiting_note(runs: Collection[str]) -> str:
    return f"{counted(len(runs), 'staged run')} not yet committed or discarded. That work is not shown here."


def progress_document(progress: "JobProgress") -> dict[str, Any]:
    return {
        "budget": {"used": progress.used, "total": progress.workflow.budget},
        "judgement_id": progress.judgement and progress.judgement.id,
        "workspace": progress.job.workspace,
        "staged": progress.job.staged,
    }


def diff_sections(diff: "Diff", view: GraphView) -> list[PageSection]:
    """The first sums up the rest."""
    run, made = diff.run_id[:8], {page.id for page in diff.pages}
    heading = Paragraph([f"Run {run} in {diff.workspace} ({diff.state}): {_summary(diff)}."], "bold")
    advice = f"No one else sees this yet. `assay research commit {run}` keeps it, and `discard` drops it."
    new = [link for link in diff.links if view.in_browser or made.isdisjoint([link.from_id, link.to_id])]
    misquoted = [link for link in diff.links if link.quote_found is False]
    groups = {
        "New": [view.entry(page, style="green") for page in diff.pages],
        "Scored again": [view.entry(now, f"was {', '.join(old.scores) or 'unscored'}") for old, now in diff.rescored],
        "Superseded": [view.entry(old, style="red") for old, _ in diff.superseded],
        "Linked": list(map(view.link, new)),
        "Misquoted": [Paragraph([view.ref(one.from_id), ": ", *view.quotation(one).parts], "red") for one in misquoted],
    }
    top = PageSection("", paragraphs=[heading], warnings=[advice] if diff.state == "staged" else [])
    return [top, *(PageSection(title, paragraphs=lines) for title, lines in groups.items() if lines)]


def diff_document(diff: "Diff") -> dict[str, Any]:
    return {
        "run_id": diff.run_id,
        "workspace": diff.workspace,
        "state": diff.state,
        "pages": list(map(page_document, diff.pages)),
        "links": list(map(asdict, diff.links)),
        "rescored": [{"before": page_document(old), "after": page_document(new)} for old, new in diff.rescored],
        "superseded": [{"id": old.id, "by": new.id} for old, new in diff.superseded],
    }


def show_decision(output: Output, before: "Diff", state: str) -> None:
    run, workspace = before.run_id[:8], before.workspace
    news = f"{state.capitalize()} run {run} in {workspace}: {_summary(before)}."
    output.say(f"Run {run} was already {state}." if before.state == state else news)
    output.document({"run_id": before.run_id, "workspace": workspace, "state": state, "pages": len(before.pages)})


def _summary(diff: "Diff") -> str:
    changed = {"rescored": diff.rescored, "superseded": diff.superseded}
    more = (f"{len(pages):,} {how}" for how, pages in changed.items() if pages)
    return "; ".join([_tally(diff.pages), counted(len(diff.links), "link"), *more])


def _tally(pages: Iterable[Page]) -> str:
    return ", ".join(counted(n, kind) for kind, n in Counter(page.type for page in pages).items()) or "no pages"
