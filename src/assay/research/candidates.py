"""Research as a candidate in an eval, and the single call that it has to beat. Both are given the same sources."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from assay.config import JudgementReader, JudgementWords, Strategy
from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.hashing import digest
from assay.llm.messages import Json
from assay.llm.models import Model
from assay.research.calls.call_types import TASKS
from assay.research.calls.rounds import METHOD
from assay.research.citations import CITATION, cited_ids
from assay.research.graph import Graph, GraphChange, Page
from assay.research.matching import best_span, size, spans
from assay.research.state import ModelLimits, ResearchState
from assay.research.workflows import OrchestratorKnobs
from assay.research.workspace import source_page, text_of
from assay.text import count_words, one_line, storable
from assay.validation import Strict

_SHARE_FOR_SOURCES = 0.8
_MOST_WORDS_READ_IN_PLACE = 21_000
_WORDS_QUOTED = 200
_DEFAULTS = Strategy()

ANSWER = Prompt(prompts_beside(__file__)("single_call"))
RUBRIC = prompts_beside(__file__)("rubric")


class SourceText(BaseModel):
    title: str
    text: str


class Inquiry(BaseModel):
    """A question with its sources. It holds their texts, so that a run is made anew when one of them changes."""

    question: str = Field(min_length=1)
    sources: tuple[SourceText, ...] = ()

    @property
    def words(self) -> int:
        return sum(count_words(source.text) for source in self.sources)


class WithSources(Strict):
    sources_path: str | None = None
    """A file or a folder, as `research ingest` takes them."""

    def select(self, input: Any, fields: Json) -> Json:
        if self.sources_path is None:
            return {"question": input}
        path = Path(self.sources_path).resolve()
        stamps = tuple((file, file.stat().st_mtime_ns) for file in (path, *path.rglob("*")) if file.is_file())
        return {"question": input, "sources": _read(path, stamps)}


class Research(Workflow[Inquiry, str], WithSources, OrchestratorKnobs):
    """Orchestrates research on a question, with no web, in a graph of its own that enters no workspace."""

    method_prompt: str | PromptFile = METHOD
    """The system prompt of every call."""
    judgement_prompt: str | PromptFile = TASKS["assess"]
    """The task of the call that writes the answer."""

    async def execute(self, run: Run, inquiry: Inquiry) -> str:
        text = storable(inquiry.question)
        root = Page(digest("question", text), "question", one_line(text, 400), text)
        sources = [source_page("", one.title, one.text, "") for one in inquiry.sources]
        state = await ResearchState.begin(run, self, root.id)
        given = {"method": self.method_prompt, "assess": self.judgement_prompt}
        prompts = {name: one.text if isinstance(one, PromptFile) else one for name, one in given.items()}
        state = replace(state, graph=Graph([GraphChange((*sources, root))]), prompts=prompts, is_stored=False)
        await self.orchestrate(state)
        judgement = state.graph.judgement(state.graph.current(root.id).id)
        assert judgement, "an orchestrator that has no judgement raises"
        return _as_answer(state.graph, judgement, sources)

    def forecast(self, inquiry: Inquiry) -> list[Forecast]:
        return self.research_forecast(words_of_sources=min(inquiry.words, _MOST_WORDS_READ_IN_PLACE))


class SingleCall(Workflow[Inquiry, str], WithSources):
    """One request, with the sources whole if they fit, and otherwise the most relevant part of each."""

    model: Model
    judgement_reader: JudgementReader = _DEFAULTS.judgement_reader
    judgement_words: JudgementWords = _DEFAULTS.judgement_words

    async def execute(self, run: Run, inquiry: Inquiry) -> str:
        limits = await ModelLimits.of(run, self.model)
        room = int(limits.room * _SHARE_FOR_SOURCES) - size(inquiry.question)
        shown: dict[str, str] = {}
        for done, source in enumerate(sorted(inquiry.sources, key=lambda one: size(one.text))):
            parts = spans(source.text, max(1, room // (len(inquiry.sources) - done))) or [(0, 0)]
            shown[source.text] = source.text[slice(*best_span(source.text, parts, inquiry.question))]
            room -= size(shown[source.text])
        values = {"inquiry": inquiry, "shown": shown, "reader": self.judgement_reader, "words": self.judgement_words}
        return await run.ask("answer", self.model, ANSWER.but(words=self.judgement_words + _WORDS_QUOTED), **values)

    def forecast(self, inquiry: Inquiry) -> list[Forecast]:
        return [Forecast(self.model, ANSWER.own_words + inquiry.words, self.judgement_words + _WORDS_QUOTED)]


@lru_cache(maxsize=1)
def _read(path: Path, stamps: object) -> list[Json]:
    """Once for all the rows, and again when `stamps` shows that a file has changed."""
    from assay.files.documents.sources import open_source

    sources = []
    for item in open_source(path).items:
        (document := item.read()).refuse_if_garbled(item.origin)
        sources.append({"title": document.title or item.name, "text": text_of(document)})
    return sources


def _as_answer(graph: Graph, judgement: Page, sources: list[Page]) -> str:
    """In the form that the single call is asked for, so that a judge cannot tell them apart by it.

    A quotation that is not in its source is left in, unmarked, as the single call's would be.
    """
    numbers = {source.id: number for number, source in enumerate(sources, 1)}

    def numbered(citation: str) -> str:
        cited = filter(None, map(graph.by_short_id.get, cited_ids(citation)))
        behind = {numbers[one.id] for page in cited for one in graph.behind(page) if one.id in numbers}
        return str(sorted(behind)) if behind else ""

    parts = [f"**{title}.** {text}" for title, text in judgement.further_parts.items()]
    parts = [*dict.fromkeys([judgement.headline, judgement.content]), *parts]
    text = CITATION.sub(lambda found: numbered(found[0]), "\n\n".join(parts))
    links = (link for page in graph.behind(judgement)[1:] for link in graph.links_from(page.id, "cites"))
    quoted = dict.fromkeys(f"- “{link.quote}” [{numbers[link.to_id]}]" for link in links if link.quote)
    return "\n\n".join([text, "**Quoted.**", "\n".join(quoted)]) if quoted else text
