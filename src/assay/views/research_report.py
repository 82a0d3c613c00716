"""The report for the person who asked: the answer, the case for and against it, and numbered notes on its support."""

import re
from collections.abc import Iterator

from assay.research.citations import MENTION
from assay.research.graph import SHORT_ID, Graph, Page
from assay.research.weak_spots import caveats, why_stale
from assay.text import counted, one_line
from assay.views.formats import as_markdown
from assay.views.page import Badge, Inline, PageLink, PageSection, Paragraph, ResultPage
from assay.views.research import GraphView, linked_if_a_url, name_of

# For each credence. In workspaces of the first release, 1 meant under 1%, so it cannot be given as under 0.01%.
_CHANCES = ("under 1%", "under 1%", "1–10%", "10–30%", "30–70%", "70–90%", "90–99%", "over 99%", "over 99.99%")
_FIRMNESS = ("A guess", "Reasoned, but unchecked", "Some evidence", "Good evidence", "Tested hard")
_MOST_GAPS = 8
_SHORT_TITLE = 50


def report(graph: Graph, root: Page) -> str:
    """The answer to a question in Markdown, with numbered citations that lead to the quoted passages."""
    return as_markdown(report_page(graph, root))


def report_page(graph: Graph, root: Page, view: GraphView | None = None) -> ResultPage:
    """With the `view` of a browser, each note leads on to its page, and each quotation to its place in the source."""
    sections = _Report(view or GraphView(graph), root).sections()
    shown = [one for one in sections if one.paragraphs or one.warnings]
    return ResultPage(root.headline, shown, answer=next((one for one in shown if one.title == "Answer"), None))


def verdict(graph: Graph, page: Page) -> str:
    """What a page comes to, in a sentence or two."""
    if answer := graph.judgement(page.id):
        return name_of(answer)
    if page.type == "question":
        return "There is no judgement yet."
    if page.type == "source":
        return f"It is cited by {counted(len({one.from_id for one in graph.links_to(page.id, 'cites')}), 'page')}."
    chance = [f"The model puts this at {_CHANCES[page.credence - 1]} likely."] if page.credence else []
    return " ".join(chance + ([_firmness(page.robustness)] if page.robustness else []))


def _firmness(robustness: int) -> str:
    return f"How sure: {_FIRMNESS[robustness - 1].lower()} ({robustness} of 5)."


class _Report:
    """Numbers the pages in the order that they are first cited."""

    def __init__(self, view: GraphView, root: Page) -> None:
        self.view, self.root, self.answer = view, root, view.graph.judgement(root.id)
        self.graph = view.graph.with_ties_by_headline()
        self._named_in_full: set[str] = set()
        self._cited: list[Page] = []

    def sections(self) -> Iterator[PageSection]:
        yield PageSection("", paragraphs=self._prose(self.root.content) if self.root.type != "source" else [])
        if answer := self.answer:
            reasoning = "" if answer.content == answer.headline else answer.content
            yield self._verdict(answer)
            yield PageSection("What changed", paragraphs=self._changes(answer))
            yield PageSection("Reasoning", paragraphs=self._prose(reasoning))
            yield PageSection(
                "The strongest case against", paragraphs=self._prose(answer.case_against) or self._against()
            )
            yield PageSection("What would change the answer", paragraphs=self._prose(answer.would_change))
        else:
            yield PageSection("", paragraphs=[Paragraph(["There is no judgement yet."])])
            claims = (page for page in self.graph.subtree(self.root.id)[1:] if page.type == "claim")
            self._cited += [claim for claim in claims if claim not in self._cited]
        yield PageSection("What was not looked into", paragraphs=self._gaps())
        # The list grows as it is read, since a note cites what it rests on.
        notes = [line for number, page in enumerate(self._cited, 1) for line in self._note(number, page)]
        if any(page.credence for page in self._cited):
            notes.insert(0, Paragraph(["The likelihoods are the model's own estimates."], "dim"))
        yield PageSection("Notes" if answer else "Found so far", paragraphs=notes)

    def _verdict(self, answer: Page) -> PageSection:
        lines = [Paragraph(self._numbered(answer.headline), "bold")]
        if answer.robustness:
            reason = self._numbered(answer.robustness_reason)
            lines.append(Paragraph([f"{_firmness(answer.robustness)} ", *reason], markdown=True))
        warnings = caveats(self.graph, answer)
        if stale := why_stale(self.graph, answer):
            lines.append(Paragraph([Badge("Stale:", "stopped"), f" {stale}."], "yellow"))
        return PageSection(
            "Answer", paragraphs=lines, warnings=[one for one in warnings if not one.startswith("Stale:")]
        )

    def _changes(self, answer: Page) -> list[Paragraph]:
        replaced = self.graph.links_from(answer.id, "supersedes")
        before = [Paragraph(["The answer before: ", name_of(self.graph.pages[one.to_id])]) for one in replaced]
        return before + self._prose(answer.what_changed) if answer.what_changed else []

    def _against(self) -> list[Paragraph]:
        """For a judgement that does not give the case itself. Which side it took is not known, so both are named."""
        links = self.graph.considerations(self.root.id)
        strongest = {link.direction: link for link in reversed(links) if link.answer == links[0].answer}
        if "supports" not in strongest or "opposes" not in strongest:
            return []
        sides = (self._ref(self.graph.pages[strongest[side].from_id]) for side in ("supports", "opposes"))
        opening = "The judgement does not set this out. The weightiest claims on the two sides are ["
        return [Paragraph([opening, next(sides), "] and [", next(sides), "]."], markdown=True)]

    def _gaps(self) -> list[Paragraph]:
        """Those nearest to the question come first."""
        graph, pages = self.graph, self.graph.subtree(self.root.id)
        place = {page.id: at for at, page in enumerate(pages)}
        calls = sorted(
            graph.latest_calls(self.root), key=lambda call: (place.get(call.scope_id, len(pages)), call.gaps)
        )
        lines = self._prose(self.answer.not_looked_into if self.answer else "")
        said = [] if lines else list(dict.fromkeys(call.gaps for call in calls if call.gaps))
        untouched = (one for one in pages[1:] if one.type == "question" and not graph.below(one.id))
        if left_out := len(said[_MOST_GAPS:]):
            said[_MOST_GAPS:] = [f"And {counted(left_out, 'more gap')}, which the run's trace has."]
        said += [f"Left open: {one.headline}" for one in untouched if not graph.judgement(one.id)]
        return lines + [Paragraph(self._numbered(text), depth=0) for text in said]

    def _note(self, number: int, page: Page) -> Iterator[Paragraph]:
        graph, parts = self.graph, list[Inline]([Badge(f"{number}.", "plain"), " "])
        cites = graph.links_from(page.id, "cites")
        if page.type == "source":
            self._named_in_full.discard(page.id)  # Its name is all that this note has.
            parts += self._source(page)
            by_the_answer = graph.links_from(self.answer.id, "cites") if self.answer else []
            cites = [link for link in by_the_answer if link.to_id == page.id]
        else:
            asked = (graph.pages[link.to_id].headline for link in graph.links_from(page.id, "answers"))
            parts += [*(f"{question} " for question in asked), *self._numbered(page.headline)]
            parts += [f" ({_CHANCES[page.credence - 1]} likely)"] if page.credence else []
            parts += self._support(page)
        if self.view.in_browser and (path := self.view.address(page.id)):
            parts += [" ", PageLink("Open", path)]
        yield Paragraph(parts, anchor=f"note-{number}")
        for link in (link for link in cites if link.quote):
            source: list[Inline] = ["the source"] if page.type == "source" else self._source(graph.pages[link.to_id])
            source[0] = self.view.passage(link, source[0])
            check: list[Inline] = [" — "] if link.quote_found else [" — ", Badge("not found", "failed"), " in "]
            place = [] if link.quote_found and page.type == "source" else [*check, *source]
            yield Paragraph([f"“{link.quote}”", *place], None if link.quote_found else "red", quoted=True)

    def _support(self, page: Page) -> list[Inline]:
        links = self.graph.links_from(page.id, "depends_on", "cites")
        quoted = {link.to_id for link in links if link.quote}
        premises = [self.graph.pages[link.to_id] for link in links if link.to_id not in quoted]
        refs = [part for premise in premises for part in (", ", self._ref(premise))][1:]
        parts: list[Inline] = [" From [", *refs, "]."] if refs else []
        if not self.graph.is_current(page.id):
            parts += [" ", Badge("Since replaced.", "stopped")]
        if page.type != "question" and all(one.type != "source" for one in self.graph.behind(page)):
            parts += [" ", Badge("No source.", "stopped")]
        return parts

    def _source(self, source: Page) -> list[Inline]:
        """In full the first time, and briefly after that."""
        if source.id in self._named_in_full:
            return [one_line(source.headline, _SHORT_TITLE)]
        self._named_in_full.add(source.id)
        return [source.headline, ", ", linked_if_a_url(source.location)] if source.location else [source.headline]

    def _prose(self, text: str) -> list[Paragraph]:
        return [Paragraph(self._numbered(text), markdown=True)] if text else []

    def _numbered(self, text: str) -> list[Inline]:
        """The text, with the number of its note in place of each page's id."""
        parts: list[Inline] = re.split(f"({MENTION.pattern})", text)
        for at in range(1, len(parts), 2):
            bracketed = bool(re.search(r"\[[^\]]*$", "".join(map(str, parts[:at]))))
            if page := self.graph.by_short_id.get(str(parts[at])[:SHORT_ID]):
                parts[at] = self._ref(page)
            elif bracketed and not str(parts[at]).isdigit():
                parts[at] = "no such page"
        return parts

    def _ref(self, page: Page) -> Inline:
        if page.id == self.root.id:
            return "the question"
        page = (self.graph.judgement(page.id) if page.type == "question" else None) or page
        if page not in self._cited:
            self._cited.append(page)
        return PageLink(str(number := self._cited.index(page) + 1), f"#note-{number}", name_of(page))
