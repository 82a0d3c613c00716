"""Draft once, then improve the draft in rounds of criticism and editing."""

import re
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from assay.engine.failures import Malformed
from assay.engine.workflows.prompts import Prompt
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.versus.openings import Opening
from assay.versus.writers import stages
from assay.versus.writers.continuation import WRITE, revision
from assay.versus.writers.forecasts import forecast, note_words
from assay.versus.writers.knobs import Knobs
from assay.versus.writers.stages import Desk

T = TypeVar("T")

_NEED = re.compile(r"^\W*NEEDED:\W*(.+)$", re.MULTILINE)


class DraftAndEdit(Knobs, Workflow[Opening, str]):
    """The first round drafts. Each later one runs the critics in parallel, and then the editor.

    No prompt mentions the budget or a later stage, so variants share every step up to the first that
    differs. After a bad reply from any stage but the draft, the run goes on without it.
    """

    async def execute(self, run: Run, opening: Opening) -> str:
        desk = Desk(opening)
        if self.with_scout_pass:
            desk.research = await self._note(run, "scout", "scout_pass", stages.SCOUT, desk)
        if self.with_planner:
            desk.brief = await self._note(run, "plan", "planner", stages.PLAN, desk)
        desk.draft = await self._draft(run.scope("round-1"), desk)

        for number in range(2, self.rounds + 1):
            this_round = run.scope(f"round-{number}")
            if number == self.audit_round and desk.brief:
                desk.audit = await self._note(this_round, "audit", "audit", stages.AUDIT, desk)
            desk.critiques = await self._criticise(this_round, desk)
            if not desk.critiques:
                continue
            if self.with_fact_fetch and (needs := _NEED.findall("\n".join(desk.critiques))):
                desk.facts = await self._note(this_round, "facts", "fact_fetch", stages.FETCH, desk, needs=needs)
            if self.with_arbiter:
                desk.ruling = await self._note(this_round, "arbiter", "arbiter", stages.ARBITRATE, desk)
            desk = desk.after(await self._edit(this_round, desk))
        return desk.draft

    def forecast(self, opening: Opening) -> list[Forecast]:
        return forecast(self, opening)

    async def _draft(self, run: Run, desk: Desk) -> str:
        def write(step: str, framing: str | None) -> Awaitable[str]:
            prompt = WRITE.but(words=desk.opening.target_words)
            return self._ask(run, step, "drafter", prompt, desk, framing=framing)

        others = enumerate(stages.FRAMINGS[: self.n_drafters - 1], 2)
        drafts: list[str | None] = await run.gather(
            [write("draft", None), *(run.optional(write(f"draft-{number}", framing)) for number, framing in others)]
        )
        written = [draft for draft in drafts if draft]
        if len(written) == 1:
            return written[0]

        def chosen(reply: str) -> str:
            if not 1 <= (best := stages.SELECT.parse(reply).best) <= len(written):
                raise Malformed(f"there is no draft {best}")
            return written[best - 1]

        return (
            await self._note(run, "select", "selector", stages.SELECT.parsed(chosen), desk, drafts=written)
            or written[0]
        )

    async def _criticise(self, run: Run, desk: Desk) -> list[str]:
        seen = desk if self.audit_feeds_critic else replace(desk, audit=None)
        asked = {"may_ask_for_facts": self.with_fact_fetch}
        critiques = await run.gather(
            self._note(run, f"critic-{n}", "critic", stages.CRITIQUE, seen, speciality=stages.speciality(role), **asked)
            for n, role in enumerate(self.critics, 1)
        )
        return [critique for critique in critiques if critique]

    async def _edit(self, run: Run, desk: Desk) -> str | None:
        prompt = stages.EDIT.but(words=desk.opening.target_words).parsed(partial(revision, of=desk.draft))
        return await run.optional(self._ask(run, "edit", "editor", prompt, desk))

    async def _note(self, run: Run, step: str, role: str, prompt: Prompt[T], desk: Desk, **values: Any) -> T | None:
        """A stage that writes for another stage, and that the run can do without."""
        words = note_words(desk.opening)
        return await run.optional(self._ask(run, step, role, prompt.but(words=words), desk, most_words=words, **values))

    async def _ask(self, run: Run, step: str, role: str, prompt: Prompt[T], desk: Desk, **values: Any) -> T:
        prompt = prompt.but(system=self.instructions_for(role))
        return await run.ask(step, self.model_for(role), prompt, desk=desk, read_again=self._read_again(role), **values)

    def _read_again(self, role: str) -> bool:
        """Whether a later stage is sure to send this role's model the same draft, which is then worth caching."""
        # Not the arbiter: a request with a schema has a cache of its own.
        later = {"audit": ("critic", "editor"), "critic": ("editor",), "fact_fetch": ("editor",)}.get(role, ())
        return self.model_for(role) in map(self.model_for, later)
