"""From a detector's flag to an idea: the usual cure for each kind, where the workflow has a knob for one."""

from assay.engine.lab import Lab
from assay.engine.workflows.prompts import prompts_beside
from assay.iterate.changes import Change, rebuilt
from assay.iterate.detectors.flags import Flag, Kind
from assay.iterate.ideas import Idea
from assay.iterate.results import Citation, Classification
from assay.iterate.specimens import Specimen, is_research, stage_of
from assay.llm.models import Model

_prompt = prompts_beside(__file__)

_ADVICE: dict[Kind, tuple[Classification, str]] = {
    Kind.TRUNCATION: ("bug_fix", "Raise the model's max_tokens for this stage."),
    Kind.EMPTY_OUTPUT: ("bug_fix", "Tell the stage that it must answer, and in what form."),
    Kind.UNPARSED_OUTPUT: ("bug_fix", "Tell the stage that only an answer in the form asked for can be read."),
    Kind.CONTEXT_OVERFLOW: ("bug_fix", "Use a model with a larger context, or raise its `context` in assay.toml."),
    Kind.CRASH: ("bug_fix", "Mend the workflow's code. `assay resume RUN --debug` shows the traceback."),
    Kind.ERROR: ("bug_fix", "Run the same command again. If the error stays, it is the request that is at fault."),
    Kind.REFUSAL: ("prompt_iteration", "Read what was refused, and say in the instructions what the text is for."),
    Kind.SOURCE_SPECULATION: ("prompt_iteration", "Tell the stage to back each point with a passage and a criterion."),
    Kind.TOOL_LOOP: ("structural_change", "End the loop when a call is repeated, or answer that it already was."),
    Kind.IGNORED_RESEARCH: ("prompt_iteration", "Tell the closer to pick out the findings that matter, and use them."),
    Kind.UNDONE_EDIT: ("structural_change", "Add an arbiter, whose rulings hold from round to round."),
    Kind.DUPLICATE_CRITIQUES: ("structural_change", "Give each critic a speciality of its own."),
    Kind.IDLE_EDIT: ("structural_change", "Lower the budget, since this round did nothing."),
    Kind.LENGTH_MISS: ("prompt_iteration", "Tell the stage to share out the target among the parts before it writes."),
    Kind.COST_OUTLIER: (
        "structural_change",
        "Read the reply, and limit its length if it earned no more than the rest.",
    ),
    Kind.TOOL_ERROR: ("prompt_iteration", "Say in the tool's description what the error says."),
    Kind.MISSING_TAGS: ("prompt_iteration", "Tell the stage that only an answer in the form asked for can be read."),
    Kind.ORDER_DEPENDENCE: ("prompt_iteration", "Nothing yet: it counts as a tie. `assay versus report` has the rate."),
}
_INSTRUCTIONS = {
    Kind.EMPTY_OUTPUT: _prompt("keep_to_the_form"),
    Kind.UNPARSED_OUTPUT: _prompt("keep_to_the_form"),
    Kind.SOURCE_SPECULATION: _prompt("keep_to_the_texts"),
    Kind.IGNORED_RESEARCH: _prompt("use_the_research"),
    Kind.LENGTH_MISS: _prompt("meet_the_length"),
}
_SPECIALITIES = ("structure", "citation", "voice", "length")


def idea_from(lab: Lab, specimen: Specimen, flag: Flag) -> Idea:
    classification, fix = _ADVICE[flag.kind]
    escalated = is_research(flag.step or "")
    return Idea(
        specimen,
        f"{flag.step}: {flag.problem}" if flag.step else flag.problem,
        fix,
        classification,
        [Citation(run_id=specimen.id, exchange_id=flag.exchange_id, step=flag.step, quotation=flag.quotation)],
        flag.severity,
        kind=flag.kind,
        is_failure=flag.is_failure,
        change=_cure(lab, specimen, flag.kind, flag.step) if flag.step and not escalated else None,
        escalated=escalated,
        wasted_usd=flag.wasted_usd,
    )


def roomier(specimen: Specimen, step: str) -> int:
    """A `max_tokens` for a step that ran out of them."""
    return 2 * (specimen.recorded(specimen.steps[step]).settings.max_tokens or 1000)


def _cure(lab: Lab, specimen: Specimen, kind: Kind, step: str) -> Change | None:
    stage = stage_of(step)
    if kind in _INSTRUCTIONS:
        return Change(stage=stage, add=_INSTRUCTIONS[kind])
    knobs = dict(rebuilt(lab, specimen) or {})
    if kind is Kind.TRUNCATION:
        own = (f"{stage}_model", f"{stage}er_model", f"{stage}or_model", "model")  # As in reader and reflector.
        model = Model(specimen.steps[step].model, max_tokens=roomier(specimen, step))
        as_it_was = {"research_model": str(knobs["model"])} if knobs.get("research_model", "") is None else {}
        return next((Change(knobs={knob: str(model), **as_it_was}) for knob in own if knob in knobs), None)
    if kind is Kind.UNDONE_EDIT and knobs.get("with_arbiter") is False:
        return Change(knobs={"with_arbiter": "true"})
    if kind is Kind.DUPLICATE_CRITIQUES and knobs.get("critic_roles") == ():
        roles = _SPECIALITIES[: knobs["n_critics"]]
        fewer = {"n_critics": str(len(roles))} if len(roles) < knobs["n_critics"] else {}
        return Change(knobs={"critic_roles": ",".join(roles), **fewer})
    return None
