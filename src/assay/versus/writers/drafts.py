"""The writers that draft: in one call, or followed by rounds of criticism and editing."""

import re
from collections.abc import Awaitable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from assay import limits
from assay.engine.failures import Malformed
from assay.engine.workflows.prompts import Prompt, PromptFile
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.hashing import digest
from assay.llm.models import Model
from assay.text import split_words
from assay.validation import Strict
from assay.versus.essays import Opening
from assay.versus.writers import stages
from assay.versus.writers.stages import CRITIC_ROLES, FRAMINGS, WRITE, DraftState, revision

T = TypeVar("T")

_NEED = re.compile(r"^\W*NEEDED:\W*(.+)$", re.MULTILINE)


class SingleShot(Workflow[Opening, str]):
    """The baseline for any workflow: one call, with the prompt that `draft_and_edit` drafts from."""

    model: Model

    async def execute(self, run: Run, opening: Opening) -> str:
        prompt = WRITE.but(words=opening.target_words)
        return await run.ask("continuation", self.model, prompt, desk=DraftState(opening), framing=None)

    def forecast(self, opening: Opening) -> list[Forecast]:
        return [Forecast(self.model, WRITE.own_words + len(split_words(str(opening))), opening.target_words)]


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value or ()


class DraftKnobs(Strict):
    """The knobs of `draft_and_edit`. Combinations that would waste money are refused."""

    model: Model
    budget: PositiveInt = Field(4, le=limits.ROUNDS, description="Rounds. The first drafts, and each later one edits.")
    max_rounds: PositiveInt | None = Field(None, le=limits.ROUNDS, description="Stops it before the budget is used.")
    n_critics: PositiveInt = Field(2, le=limits.CRITICS, description="Critics in each round, all with one prompt.")
    critic_roles: Annotated[tuple[str, ...], BeforeValidator(_split)] = Field(
        (), description="One critic for each, in place of n_critics: structure, length, citation, voice or other words."
    )
    n_drafters: int = Field(1, ge=1, le=len(FRAMINGS) + 1, description="First drafts, of which a selector keeps one.")
    with_scout_pass: bool = Field(False, description="A first stage recalls cases and hypotheses.")
    with_planner: bool = Field(False, description="A planner writes a brief, which every later stage is held to.")
    with_brief_audit: bool = Field(False, description="The draft is compared with the brief, once. Needs the planner.")
    brief_audit_after_round: NonNegativeInt | None = Field(None, description="How many edits come before the audit.")
    audit_feeds_critic: bool = Field(True, description="The critics see the audit, as the editor does.")
    with_fact_fetch: bool = Field(False, description="Critics may ask for facts, which a stage gives from memory.")
    with_arbiter: bool = Field(False, description="An arbiter rules on the notes, and the editor gets only the ruling.")

    scout_pass_model: Model | None = None
    planner_model: Model | None = None
    drafter_model: Model | None = None
    selector_model: Model | None = None
    audit_model: Model | None = None
    critic_model: Model | None = None
    fact_fetch_model: Model | None = None
    arbiter_model: Model | None = None
    editor_model: Model | None = None

    scout_pass_prompt_path: PromptFile | None = None
    planner_prompt_path: PromptFile | None = None
    drafter_prompt_path: PromptFile | None = None
    selector_prompt_path: PromptFile | None = None
    audit_prompt_path: PromptFile | None = None
    critic_prompt_path: PromptFile | None = None
    fact_fetch_prompt_path: PromptFile | None = None
    arbiter_prompt_path: PromptFile | None = None
    editor_prompt_path: PromptFile | None = None

    @property
    def rounds(self) -> int:
        return min(self.budget, self.max_rounds or self.budget)

    @property
    def critics(self) -> tuple[str | None, ...]:
        """Each critic's speciality, if it has one."""
        return self.critic_roles or (None,) * self.n_critics

    @property
    def audit_round(self) -> int | None:
        """The round that opens with the audit. Its knob counts edits: after round 0 is after the draft."""
        edits = min(1, self.rounds - 2) if self.brief_audit_after_round is None else self.brief_audit_after_round
        return max(0, edits) + 2 if self.with_brief_audit else None

    def model_for(self, role: str) -> Model:
        return getattr(self, f"{role}_model") or self.model

    def instructions_for(self, role: str) -> PromptFile | None:
        instructions: PromptFile | None = getattr(self, f"{role}_prompt_path")
        return instructions

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        switches = {
            "scout_pass": ("with_scout_pass=true", self.with_scout_pass),
            "planner": ("with_planner=true", self.with_planner),
            "selector": ("n_drafters above 1", self.n_drafters > 1),
            "audit": ("with_brief_audit=true", self.with_brief_audit),
            "fact_fetch": ("with_fact_fetch=true", self.with_fact_fetch),
            "arbiter": ("with_arbiter=true", self.with_arbiter),
        }
        for role, (switch, is_on) in switches.items():
            for knob in (f"{role}_model", f"{role}_prompt_path"):
                if getattr(self, knob) and not is_on:
                    raise ValueError(f"{knob} has no effect without {switch}")
        if self.with_brief_audit and not self.with_planner:
            raise ValueError("with_brief_audit needs with_planner=true, to have a brief to audit against")
        if self.audit_round and self.audit_round > self.rounds:
            raise ValueError(f"the audit needs a later round to act on it, so a budget of {self.audit_round} or more")
        if not self.with_brief_audit and (self.brief_audit_after_round is not None or not self.audit_feeds_critic):
            raise ValueError("the audit's knobs have no effect without with_brief_audit=true")
        for role in set(self.critic_roles) - CRITIC_ROLES.keys():
            if nearest := get_close_matches(role.lower(), CRITIC_ROLES, n=1, cutoff=0.85):
                raise ValueError(f"Unknown critic role '{role}'. Did you mean '{nearest[0]}'?")
        if self.critic_roles and "n_critics" in self.model_fields_set and self.n_critics != len(self.critic_roles):
            raise ValueError(f"there is one critic for each of critic_roles, so n_critics cannot be {self.n_critics}")
        return self


class DraftAndEdit(DraftKnobs, Workflow[Opening, str]):
    """The first round drafts. Each later one runs the critics in parallel, and then the editor.

    No prompt mentions the budget or a later stage, so variants share every step up to the first that
    differs. After a bad reply from any stage but the draft, the run goes on without it.
    """

    async def execute(self, run: Run, opening: Opening) -> str:
        state = DraftState(opening)
        if self.with_scout_pass:
            state.research = await self._note(run, "scout", "scout_pass", stages.SCOUT, state)
        if self.with_planner:
            state.brief = await self._note(run, "plan", "planner", stages.PLAN, state)
        state.draft = await self._draft(run.scope("round-1"), state)

        for number in range(2, self.rounds + 1):
            this_round = run.scope(f"round-{number}")
            if number == self.audit_round and state.brief:
                state.audit = await self._note(this_round, "audit", "audit", stages.AUDIT, state)
            state.critiques = await self._criticise(this_round, state)
            if not state.critiques:
                continue
            if self.with_fact_fetch and (needs := _NEED.findall("\n".join(state.critiques))):
                state.facts = await self._note(this_round, "facts", "fact_fetch", stages.FETCH, state, needs=needs)
            if self.with_arbiter:
                state.ruling = await self._note(this_round, "arbiter", "arbiter", stages.ARBITRATE, state)
            state = state.after(await self._edit(this_round, state))
        return state.draft

    def forecast(self, opening: Opening) -> list[Forecast]:
        return _forecast(self, opening)

    async def _draft(self, run: Run, state: DraftState) -> str:
        def write(step: str, framing: str | None) -> Awaitable[str]:
            prompt = WRITE.but(words=state.opening.target_words)
            return self._ask(run, step, "drafter", prompt, state, framing=framing)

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
            await self._note(run, "select", "selector", stages.SELECT.parsed(chosen), state, drafts=written)
            or written[0]
        )

    async def _criticise(self, run: Run, state: DraftState) -> list[str]:
        seen = state if self.audit_feeds_critic else replace(state, audit=None)
        asked = {"may_ask_for_facts": self.with_fact_fetch}
        critiques = await run.gather(
            self._note(run, f"critic-{n}", "critic", stages.CRITIQUE, seen, speciality=stages.speciality(role), **asked)
            for n, role in enumerate(self.critics, 1)
        )
        return [critique for critique in critiques if critique]

    async def _edit(self, run: Run, state: DraftState) -> str | None:
        read = partial(revision, of=state.draft, notes="\n".join(state.critiques))
        prompt = stages.EDIT.but(words=state.opening.target_words).parsed(read)
        return await run.optional(self._ask(run, "edit", "editor", prompt, state))

    async def _note(
        self, run: Run, step: str, role: str, prompt: Prompt[T], state: DraftState, **values: Any
    ) -> T | None:
        """A stage that writes for another stage, and that the run can do without."""
        words = _note_words(state.opening)
        return await run.optional(
            self._ask(run, step, role, prompt.but(words=words), state, most_words=words, **values)
        )

    async def _ask(self, run: Run, step: str, role: str, prompt: Prompt[T], state: DraftState, **values: Any) -> T:
        prompt = prompt.but(system=self.instructions_for(role))
        return await run.ask(
            step, self.model_for(role), prompt, desk=state, read_again=self._read_again(role), **values
        )

    def _read_again(self, role: str) -> bool:
        """Whether a later stage is sure to send this role's model the same draft, which is then worth caching."""
        # Not the arbiter: a request with a schema has a cache of its own.
        later = {"audit": ("critic", "editor"), "critic": ("editor",), "fact_fetch": ("editor",)}.get(role, ())
        return self.model_for(role) in map(self.model_for, later)


def _note_words(opening: Opening) -> int:
    """The length asked of every stage that writes for another. Even on a short essay, a note must quote and explain."""
    return min(600, max(150, opening.target_words // 4))


def _forecast(knobs: DraftKnobs, opening: Opening) -> list[Forecast]:
    """The requests that a run is expected to make, for its estimate."""
    draft, note = opening.target_words, _note_words(opening)
    given = len(split_words(str(opening))) + note * (knobs.with_planner or knobs.with_scout_pass)
    notes = note * len(knobs.critics)
    requests: list[Forecast] = []
    so_far = ""

    def stage(role: str, prompt: Prompt[Any], reads: int, writes: int, *each: object) -> None:
        """`each` tells apart the requests that it makes side by side."""
        nonlocal so_far
        model, instructions = knobs.model_for(role), knobs.instructions_for(role)
        keys = [digest(so_far, role, str(model), instructions and instructions.text, one) for one in each or [None]]
        requests.extend(Forecast(model, prompt.own_words + given + reads, writes, shared_as=key) for key in keys)
        so_far = digest(keys)

    if knobs.with_scout_pass:
        stage("scout_pass", stages.SCOUT, 0, note)
    if knobs.with_planner:
        stage("planner", stages.PLAN, 0, note)
    stage("drafter", WRITE, 0, draft, *range(knobs.n_drafters))
    if knobs.n_drafters > 1:
        stage("selector", stages.SELECT, draft * knobs.n_drafters, note)
    for number in range(2, knobs.rounds + 1):
        audited = number == knobs.audit_round
        if audited:
            stage("audit", stages.AUDIT, draft, note)
        asked = (knobs.with_fact_fetch, audited and knobs.audit_feeds_critic)
        stage("critic", stages.CRITIQUE, draft, note, *((*critic, *asked) for critic in enumerate(knobs.critics)))
        if knobs.with_fact_fetch:
            stage("fact_fetch", stages.FETCH, draft, note)
        if knobs.with_arbiter:
            stage("arbiter", stages.ARBITRATE, draft + notes, note)
        stage("editor", stages.EDIT, draft + (note if knobs.with_arbiter else notes), draft + note // 2)
    return requests
