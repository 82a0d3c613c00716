"""The requests that `draft_and_edit` is expected to make, for its estimate."""

from typing import Any

from assay.engine.workflows.prompts import Prompt
from assay.engine.workflows.workflow import Forecast
from assay.hashing import digest
from assay.versus.openings import Opening
from assay.versus.writers import stages
from assay.versus.writers.continuation import WRITE
from assay.versus.writers.knobs import Knobs


def note_words(opening: Opening) -> int:
    """The length asked of every stage that writes for another."""
    return min(600, max(60, opening.target_words // 4))


def forecast(knobs: Knobs, opening: Opening) -> list[Forecast]:
    draft, note = opening.target_words, note_words(opening)
    given = len(str(opening).split()) + note * (knobs.with_planner or knobs.with_scout_pass)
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
