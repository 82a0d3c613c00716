"""Research on a question that a workflow sets itself, summed up for the closer that then does the workflow's job."""

from contextlib import suppress
from dataclasses import replace

from assay.engine.failures import BadReply
from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.workflow import Run
from assay.hashing import digest
from assay.llm.models import Model
from assay.research import context
from assay.research.calls.desk import Desk
from assay.research.calls.looking import LOOKING, explore
from assay.research.calls.tools import converse
from assay.research.context import Item
from assay.research.inquiry import Inquiry, Reader
from assay.research.knobs import Budget
from assay.research.pages import Change, Page, PageType
from assay.research.passages import size
from assay.research.workflows import Orchestrating

_TURNS = 4
_BYTES_PER_WORD = 5

LOOK = Prompt(prompts_beside(__file__)("look"), words=200)


class Briefed(Orchestrating):
    """`model` is the closer's, and the researchers' too unless they are given their own."""

    budget: Budget = 4
    research_model: Model | None = None
    closer_prompt_path: PromptFile | None = None

    @property
    def researcher(self) -> Model:
        return self.research_model or self.model

    @property
    def caveat(self) -> str:
        """Said when its settings make it something other than its name suggests."""
        renamed = self.prioritizer_variant != type(self).model_fields["prioritizer_variant"].default
        return f"With these settings, the research is done by {self.description}." * (renamed or self.global_runs_alone)

    async def brief(self, run: Run, kind: PageType, headline: str, material: str, *, words_to_write: int) -> str:
        """Research a page made of these, with no web, and return the findings that there is room for."""
        root = Page(digest(kind, headline, material), kind, headline, material)
        inquiry = await Inquiry.begin(run, self, root.id)
        await inquiry.record(Change((root,)))
        with suppress(BadReply):  # Without a judgement, the closer still has all the rest.
            await self.orchestrate(inquiry)

        closing = replace(inquiry, run=run, path="")
        desk = Desk(closing, "closer", root, await Reader.of(run.scope("closer"), self.model))
        room = 2 * desk.reader.room_for_pages(size(material) + words_to_write * _BYTES_PER_WORD)
        items = list(context.surroundings(desk.graph, desk.graph.current(root.id), deep=True))
        packed = desk.pack(items, room)
        if packed.whole or desk.reader.tiny:
            return packed.text
        # Not all of it fits, so the closer chooses what else to read.
        glance = desk.pack(items, room // 2).text
        opening = LOOK.request({"brief": desk.brief(), "pages": glance})
        await converse(desk, opening, [*LOOKING, explore], _TURNS, goes_on=lambda: not desk.loaded)
        chosen = [Item("What you chose to read", page) for page in desk.loaded]
        return desk.pack([*items[:1], *chosen, *items[1:]], room).text
