"""Rating what is under a scope by how much more work on it would be worth."""

from collections.abc import Sequence

from pydantic import BaseModel

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.research import context
from assay.research.calls.arguments import OutOfTen
from assay.research.calls.desk import Desk
from assay.research.orchestration.policies import Policy, priority
from assay.research.pages import Page
from assay.text import one_line

_BATCH = 10
_MOST_OF_EACH_TYPE = 20


class Score(BaseModel):
    item: int
    impact: OutOfTen
    broader_impact: OutOfTen
    fruit: OutOfTen


class Curve(BaseModel):
    item: int
    curve: str


class Scores(BaseModel):
    scores: list[Score]


class Curves(BaseModel):
    scores: list[Curve]


_prompt = prompts_beside(__file__)

NUMBERS = Prompt(f"{_prompt('items')}\n\n{_prompt('numbers')}", words=300).returning(Scores)
CURVES = Prompt(f"{_prompt('items')}\n\n{_prompt('curves')}", words=600).returning(Curves)


async def score(desk: Desk, policy: Policy) -> list[tuple[Page, str]]:
    """Each page that got a score, with that score in words. Numbered ones come best first."""
    below = desk.graph.below(desk.scope.id)
    pages = [page for page in below if page.type == "question"][:_MOST_OF_EACH_TYPE]
    if policy.investigates_claims:
        pages += [page for page in below if page.type == "claim"][:_MOST_OF_EACH_TYPE]
    batches = [pages[start : start + _BATCH] for start in range(0, len(pages), _BATCH)]
    rated = await desk.run.gather(_rate(desk, policy, f"score-{n}", batch) for n, batch in enumerate(batches, 1))
    return [(page, text) for _, page, text in sorted((one for batch in rated for one in batch), key=lambda r: -r[0])]


async def _rate(desk: Desk, policy: Policy, step: str, pages: Sequence[Page]) -> list[tuple[int, Page, str]]:
    prompt: Prompt[Scores] | Prompt[Curves] = NUMBERS if policy.scoring == "numbers" else CURVES
    values = {"scope": desk.scope, "items": [_described(desk, page) for page in pages]}
    answer = await desk.run.optional(desk.run.ask(step, desk.reader.model, prompt, **values))
    rated = []
    by_item = {one.item: one for one in (answer.scores if answer else ()) if 0 < one.item <= len(pages)}
    for item, given in by_item.items():
        if isinstance(given, Score):
            rank = priority(given.impact, given.broader_impact, given.fruit)
            rated.append((rank, pages[item - 1], f"priority {rank} (impact {given.impact}, fruit {given.fruit})"))
        else:
            rated.append((0, pages[item - 1], one_line(given.curve, 400)))
    return rated


def _described(desk: Desk, page: Page) -> str:
    answer = desk.graph.judgement(page.id)
    desk.see(filter(None, [page, answer]))
    notes = list(desk.graph.notes(page.id))
    work = f"{sum(note.units for note in notes)} units spent, {len(desk.graph.below(page.id))} pages under it"
    return context.headline(desk.graph, page, work) + (f" Judged: {answer.headline}" if answer else "")
