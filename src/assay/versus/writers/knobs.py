"""The knobs of `draft_and_edit`, and the combinations of them that would waste money."""

from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from assay import limits
from assay.engine.workflows.prompts import PromptFile
from assay.llm.models import Model
from assay.validation import Strict
from assay.versus.writers.stages import CRITIC_ROLES, FRAMINGS


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value or ()


class Knobs(Strict):
    model: Model
    budget: Annotated[PositiveInt, Field(le=limits.ROUNDS)] = 4
    max_rounds: Annotated[PositiveInt, Field(le=limits.ROUNDS)] | None = None
    n_critics: Annotated[PositiveInt, Field(le=limits.CRITICS)] = 2
    critic_roles: Annotated[tuple[str, ...], BeforeValidator(_split)] = ()
    n_drafters: Annotated[int, Field(ge=1, le=len(FRAMINGS) + 1)] = 1
    with_scout_pass: bool = False
    with_planner: bool = False
    with_brief_audit: bool = False
    brief_audit_after_round: NonNegativeInt | None = None
    audit_feeds_critic: bool = True
    with_fact_fetch: bool = False
    with_arbiter: bool = False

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
