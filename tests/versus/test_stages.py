"""The optional stages of `draft_and_edit`, and the reflective judge."""

import json

import pytest

from assay import Job, UsageError
from assay.testing import Answer, FunctionModel
from assay.versus import DraftAndEdit, Opening

from support.flows import run_all
from support.server import Say, essayist, prose

OPENING = Opening(title="Title", text="It begins.", target_words=30)
EVERYTHING = {
    **dict.fromkeys(("with_scout_pass", "with_planner", "with_brief_audit", "with_fact_fetch", "with_arbiter"), True),
    "n_drafters": 3,
    "critic_roles": "structure, the jokes",
}


def respond(request, number):
    fields = (request.schema or {}).get("properties", {})
    if "spine" in fields:
        return json.dumps(
            {"spine": "SPINE", "sections": [{"point": "POINT", "words": 30}], "voice": "dry", "anchors": ["ANCHOR"]}
        )
    if "accept" in fields:
        return json.dumps({"accept": [f"RULING-{number}"], "reject": ["no"], "unresolved": ["maybe"], "focus": "this"})
    if "best" in fields:
        return '{"reasons": "It argues.", "best": 2}'
    need = "\nNEEDED: a date" * ("NEEDED:" in request.text)
    return f"<{request.tag}>{prose(f'{request.tag.upper()}-{number}')}{need}</{request.tag}>"


async def traced(lab, script=respond, **knobs):
    """The run's output, and by step what was asked and the marker of what was answered."""
    model = FunctionModel(lambda request: script(request, len(model.requests)), price=(1, 1))
    flow = DraftAndEdit.configured({"model": model, **knobs})
    trace = lab.trace((await run_all(lab, flow, [OPENING])).runs[0].id)
    asked = {one.step: one.request["messages"][-1]["content"] for one in trace.exchanges}
    said = {one.step: one.reply.text.partition(">")[2].partition(" ")[0] + " " for one in trace.exchanges}
    return trace.output, asked, said, flow


async def test_every_stage_composes_and_feeds_the_next(lab):
    output, asked, said, flow = await traced(lab, budget=3, brief_audit_after_round=0, **EVERYTHING)
    each_round = ["critic-1", "critic-2", "facts", "arbiter", "edit"]
    assert list(asked) == [
        *("scout", "plan", "round-1/draft", "round-1/draft-2", "round-1/draft-3", "round-1/select", "round-2/audit"),
        *(f"round-{n}/{step}" for n in (2, 3) for step in each_round),
    ]
    assert len(flow.forecast(OPENING)) == len(asked)
    assert [step for step in asked if said["scout"] in asked[step]] == ["plan"]
    assert all("SPINE" in text and "ANCHOR" in text for text in list(asked.values())[2:])
    assert len({asked[f"round-1/draft{suffix}"] for suffix in ("", "-2", "-3")}) == 3
    assert said["round-1/draft-2"] in asked["round-2/critic-1"]
    assert ("argument's structure" in asked["round-2/critic-1"], "only to the jokes" in asked["round-2/critic-2"]) == (
        True,
        True,
    )
    assert "- a date" in asked["round-2/facts"]

    edit = asked["round-2/edit"]
    assert [said[f"round-2/{step}"] in edit for step in ("audit", "facts", "critic-1")] == [True, True, False]
    assert all(part in edit for part in ("Accept:\n- RULING-11", "Reject:\n- no", "Unresolved:\n- maybe"))
    assert ("RULING-11" in asked["round-3/arbiter"], "RULING-11" in asked["round-3/edit"]) == (True, False)
    assert output.startswith(said["round-3/edit"])


@pytest.mark.parametrize(
    ("knobs", "extra_steps"),
    [
        ({"with_scout_pass": True}, ["scout"]),
        ({"with_planner": True}, ["plan"]),
        ({"n_drafters": 2}, ["round-1/draft-2", "round-1/select"]),
        ({"with_arbiter": True}, ["round-2/arbiter"]),
        ({"with_fact_fetch": True}, ["round-2/facts"]),
        ({"critic_roles": ["length", "voice", "citation"]}, ["round-2/critic-3"]),
    ],
)
async def test_each_stage_alone(lab, knobs, extra_steps):
    _, asked, *_ = await traced(lab, budget=2, **knobs)
    assert [
        step for step in asked if step not in {"round-1/draft", "round-2/critic-1", "round-2/critic-2", "round-2/edit"}
    ] == extra_steps


async def test_without_a_planner_the_scouts_material_goes_to_the_drafter(lab):
    _, asked, said, _ = await traced(lab, budget=1, with_scout_pass=True)
    assert said["scout"] in asked["round-1/draft"]


async def test_facts_are_fetched_only_when_a_critic_asks(lab):
    _, asked, *_ = await traced(
        lab, lambda request, n: respond(request, n).replace("NEEDED", ""), budget=2, with_fact_fetch=True
    )
    assert "round-2/facts" not in asked


async def test_the_audit_follows_the_first_edit_and_can_be_kept_from_the_critics(lab):
    knobs = {"with_planner": True, "with_brief_audit": True, "audit_feeds_critic": False}
    _, asked, said, _ = await traced(lab, budget=4, **knobs)
    assert [step for step in asked if said["round-3/audit"] in asked[step]] == ["round-3/edit"]


async def test_the_run_goes_on_without_a_stage_whose_reply_is_bad(lab):
    def script(request, number):
        if "best" in (request.schema or {}).get("properties", {}):
            return '{"reasons": "", "best": 9}'
        return Answer("{", outcome="truncated") if request.schema else respond(request, number)

    output, asked, said, _ = await traced(lab, script, budget=2, **EVERYTHING)
    assert all(said[step] in asked["round-2/edit"] for step in ("round-1/draft", "round-2/critic-1"))
    assert ("round-2/audit" in asked, output.startswith(said["round-2/edit"])) == (False, True)


async def test_each_stage_takes_its_own_model_and_instructions(lab, project):
    roles = ("scout_pass", "planner", "selector", "audit", "fact_fetch", "arbiter")
    models = {role: FunctionModel(lambda request: respond(request, 0), role) for role in roles}
    knobs = {f"{role}_model": model for role, model in models.items()}
    knobs |= {f"{role}_prompt_path": project.write(f"{role}.md", f"Be the {role}.") for role in roles}
    await traced(lab, budget=2, **EVERYTHING, **knobs)
    assert [[request.system for request in model.requests] for model in models.values()] == [
        [f"Be the {role}."] for role in roles
    ]


@pytest.mark.parametrize(
    ("knobs", "reason"),
    [
        ({"with_brief_audit": True}, "needs with_planner"),
        ({"with_brief_audit": True, "with_planner": True, "budget": 1}, "needs a later round"),
        ({"audit_feeds_critic": False}, "no effect without with_brief_audit"),
        ({"critic_roles": "structur"}, "Did you mean 'structure'"),
        ({"arbiter_model": "opus"}, "no effect without with_arbiter"),
        ({"critic_roles": "voice", "n_critics": 3}, "n_critics cannot be 3"),
    ],
)
def test_knobs_that_would_have_no_effect_are_refused(knobs, reason):
    with pytest.raises(UsageError, match=reason):
        DraftAndEdit.configured({"model": "opus", **knobs})


def test_the_reflective_judge_reads_reflects_and_decides_blind_in_both_orders(project, server):
    project.add_essays()
    project.json("versus complete --model sonnet")
    for stage in ("read", "reflect", "verdict"):
        project.write(f"{stage}.md", f"You {stage}.")
    server.requests.clear()

    def script(request):
        shown_first = "ORIGINAL" if "ORIGINAL" in request.text.partition("Continuation B")[0] else "writer"
        if request.text.startswith("You verdict."):
            return f"{'A' if shown_first == 'writer' else 'B'} somewhat preferred"
        return f"{request.text[4:8]}-of-{shown_first}. A strongly preferred"

    server.script = script
    knobs = [
        "reader_model=opus",
        "reflector_model=haiku",
        *(f"{s}_prompt_path={s}.md" for s in ("read", "reflect", "verdict")),
    ]
    project.json(
        "versus judge --model lab/small --variant reflective " + " ".join(f"--workflow-arg {knob}" for knob in knobs)
    )
    stages = sorted((r.text.partition(".")[0], r.body["model"], r.text.count("-of-")) for r in server.requests)
    assert stages == [
        *[("You read", "claude-opus-5-6", 0)] * 2,
        *[("You reflect", "claude-haiku-5-5", 1)] * 2,
        *[("You verdict", "small", 2)] * 2,
    ]
    assert not any("-of-ORIGINAL" in r.text and "-of-writer" in r.text for r in server.requests)
    assert not any(tell in r.text for r in server.requests for tell in ("sonnet", "human", "essay-1"))
    [row] = project.json("versus report")["vs_human"]
    assert (row["judge"][:-8], row["win_rate"], row["order_consistency"]) == ("reflective_judge:lab/small:c", 1, 1)


def test_a_truncated_reading_is_no_basis_for_a_verdict(project, server):
    project.add_essays()
    server.script = lambda request: Say("Half", stop="length") if request.role == "judge" else essayist(request)
    project.json("versus complete --model lab/small")
    assert project.json("versus judge --model lab/small --variant reflective", code=1)["requests"] == 2
    assert [row["verdict"] for row in project.json("versus export judgments")] == [None, None]


@pytest.mark.parametrize(("target", "words", "notes"), [(70, 150, 2), (290, 150, 2), (1200, 300, 4), (9000, 600, 8)])
async def test_a_critic_has_room_for_its_notes_and_knows_that_the_editor_invents_nothing(lab, target, words, notes):
    model = FunctionModel(lambda request: "<continuation>" + "word " * 20 + "</continuation>")
    opening = Opening(title="Maps", text="Maps are rough.", target_words=target)
    await lab.execute(lab.plan([Job(DraftAndEdit(model=model, budget=2, n_critics=1), opening)]))
    asked = model.requests[1].text
    assert f"at most {words} words" in asked and f"room for {notes} notes" in asked and "may invent no" in asked
