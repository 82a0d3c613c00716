"""The iterate on a user's own eval. The model knows each sum, but gives it in words unless it is told not to."""

import asyncio
import itertools
import json
import random
import re
import threading
from decimal import Decimal

import pytest
from beside_gepa import calls_of

from assay.engine.planning.estimates import Estimate
from assay.errors import UsageError
from assay.evals.batches import Batch
from assay.evals.candidates import Ask
from assay.evals.definitions import open_eval
from assay.iterate import IterateEval, iterate_eval_job, punch_list
from assay.iterate.changes import Change
from assay.iterate.confirmation import by_group, least_used
from assay.iterate.editing import Editor, Guards
from assay.iterate.planning import IterateWork, Outlook
from assay.iterate.proposers import call_proposer
from assay.llm.messages import ToolCall
from assay.testing import Answer, FunctionModel
from assay.views.iterate import punch_list_page

from support.project import wait_until

PROMPT = "Work out {{ input }}"
REAL_FIX, USELESS_FIX = "Answer in digits.", "Take a deep breath."
INVESTIGATOR = "You examine how a workflow did"


def editing(add, **edit):
    return {"row": 1, "problem": "It is wrong.", "fix": add, "prompt_edit": {"stage": "prompt", "add": add, **edit}}


def solve(text):
    a, b = map(int, re.search(r"(\d+) \+ (\d+)", text).groups())
    return str(a + b) if REAL_FIX in text or a % 4 == 0 else "a few dozen"


def write_eval(project, candidate="{model: sums, prompt: prompt.md}", scorer="exact", rows=32, more=""):
    sums = ({"id": n, "input": f"{n} + 1000", "target": str(n + 1000), "kind": n // 2} for n in range(rows))
    project.write("sums.jsonl", "\n".join(map(json.dumps, sums)))
    project.write("prompt.md", PROMPT)
    project.write(
        "evals/sums.yaml", f"data: sums.jsonl\nid: id\ncandidates: [{candidate}]\nscorers: ['{scorer}']\n{more}"
    )


class Iteration:
    """An iterate from Python, on function models."""

    def __init__(self, lab):
        self.lab, self.findings, self.respond, self.turns = lab, [], solve, []
        self.candidate = FunctionModel(lambda request: self.respond(request.text), "sums", price=(1, 5))
        self.investigator = FunctionModel(self._investigate, "investigator", price=(1, 5))
        lab.catalog.resolve(self.candidate)

    def _investigate(self, request):
        return self.turns.pop(0) if self.turns else json.dumps({"findings": self.findings})

    async def __call__(self, *findings, **knobs):
        self.findings = findings
        self.job = iterate_eval_job(self.lab, IterateEval(model=self.investigator, **knobs), "sums")
        result = await self.lab.execute(self.lab.plan([self.job]))
        [self.run] = result.runs + result.skipped
        return punch_list(self.lab, self.run.id)


@pytest.fixture
def iterate(project, lab):
    write_eval(project)
    return Iteration(lab)


async def test_a_change_that_helps_is_confirmed_on_rows_that_had_no_part_in_suggesting_it(iterate):
    found = await iterate(editing(USELESS_FIX), editing(REAL_FIX))
    assert [(item.fix, item.status) for item in found.items] == [(REAL_FIX, "confirmed"), (USELESS_FIX, "refuted")]
    assert found.best.prompts == {"prompt": f"{PROMPT}\n\n{REAL_FIX}"}

    swept = {int(row) for row in re.findall(r"(\d+) \+", " ".join(one.text for one in iterate.candidate.requests))}
    swept -= set(map(int, iterate.job.input.search))
    assert (found.best.n, found.best.gain) == (len(swept), pytest.approx(sum(n % 4 != 0 for n in swept) / len(swept)))
    assert 0 < found.best.ci[0] < 0.75 < found.best.ci[1]
    assert (found.best.usd_per_run is not None, found.items[0].diff.endswith(f"\n+{REAL_FIX}")) == (True, True)
    [shown] = (request.text for request in iterate.investigator.requests)
    assert {int(row) for row in re.findall(r"<input>(\d+) ", shown)}.isdisjoint(swept)
    assert re.search(r"<output>a few dozen</output>\n<target>10\d\d</target>\n<score>0</score>\n<reason>.+<", shown)

    sent = len(iterate.candidate.requests)
    assert (await iterate(), len(iterate.candidate.requests)) == (found, sent)


async def test_where_no_change_helps_none_is_confirmed_however_lucky_it_was_in_its_trial(iterate):
    iterate.respond = lambda text: solve(text + REAL_FIX) if random.Random(text).random() < 0.5 else "no idea"
    found = await iterate(*(editing(f"Think {how}.") for how in ("hard", "twice", "slowly", "aloud")), rounds=1)
    assert any(item.impact.basis == "forks" or item.evidence.swept for item in found.items)
    assert (found.finished, found.best, [item for item in found.items if item.status == "confirmed"]) == (
        True,
        None,
        [],
    )


@pytest.mark.slow
async def test_a_change_that_helps_only_on_the_search_rows_is_not_confirmed(iterate):
    def respond(text):
        return solve(text if re.search(r"\d+", text)[0] in iterate.job.input.search else text.replace(REAL_FIX, ""))

    iterate.respond = respond
    found = await iterate(editing(REAL_FIX))
    [item] = found.items
    assert (item.status, item.impact.gain, item.impact.basis, found.best) == ("needs_sweep", 0, "sweep", None)


@pytest.mark.slow
async def test_a_hopeless_confirmation_is_given_up_and_leaves_its_other_rows_unused(project, iterate):
    def respond(text):
        return solve(text if re.search(r"\d+", text)[0] in iterate.job.input.search else text.replace(REAL_FIX, ""))

    write_eval(project, rows=200)
    iterate.respond = respond
    search = (await iterate(editing(REAL_FIX), rounds=1)).search
    assert len(search.used_rows) == search.confirmation_runs / 2 == len(iterate.job.input.held_out) // 2
    assert len(iterate.candidate.requests) == search.runs + search.confirmation_runs
    [verdict] = punch_list_page(iterate.lab.trace(iterate.run.id)).answer.notes
    assert re.search(r"other held-out rows were not run.* about \d+ unused rows would settle .* More --rounds", verdict)


async def test_no_run_is_spent_on_a_change_that_a_guard_stops(project, iterate):
    write_eval(project, rows=24)
    found = await iterate(
        editing("The answer is {{ ''.__class__ }}."),
        editing("Work it out.", remove="Work out {{ input }}"),
        editing("Be brief.", stage="critic"),
        {"row": 1, "problem": "It is weak.", "fix": "Opus.", "knobs": [{"name": "model", "value": "opus"}]},
        editing(REAL_FIX) | {"row": 99},
        max_forks=5,
    )
    reasons = " ".join(one.reason for one in found.items + found.discarded)
    assert (reasons.count("alter a placeholder"), "Unknown prompt 'critic'" in reasons) == (2, True)
    assert ("model is not among the knobs" in reasons, "no row 99" in reasons) == (True, True)
    assert len(iterate.candidate.requests) == found.search.runs <= len(iterate.job.input.search)


async def test_a_change_that_copies_a_row_is_dropped(project, iterate):
    sentence = "Please be so kind as to add up these two numbers"
    write_eval(project, rows=24)
    project.write(
        "sums.jsonl", (project.root / "sums.jsonl").read_text().replace('"input": "', f'"input": "{sentence} ')
    )
    found = await iterate(editing(f"When told '{sentence}', answer 1001."))
    assert [one.reason for one in found.discarded] == ["it would copy a row into the prompt"]


UNTIDY = """Rows 1 to 8 all answer in words, so:

```json
{"findings": [
  {"row": 1, "problem": "Words.", "fix": "Digits.", "knobs": null, "risk": null,
   "prompt_edit": {"stage": "answer", "remove": null, "add": "Answer in digits."}},
  {"row": 2, "problem": "Haste.", "fix": "Check.", "prompt_edit": null, "knobs": [{"name": "checks", "value": 1}]}
]}
```"""
NAMED_STAGES = """
from assay import Model, Prompt, Workflow

class Two(Workflow[str, str]):
    model: Model
    think_prompt: str = "Think."
    answer_prompt: str = "Answer."
    checks: int = 0

    async def execute(self, run, q):
        await run.ask("think", self.model, Prompt("{{ q }}", system=self.think_prompt), q=q)
        return await run.ask("answer", self.model, Prompt("{{ q }}", system=self.answer_prompt), q=q)
"""


async def test_an_untidy_report_is_read_and_its_writer_is_told_where_each_prompt_is_used(project, iterate):
    project.write("two.py", NAMED_STAGES)
    write_eval(project, "{model: sums, workflow: 'two.py:Two'}")
    iterate.turns = [UNTIDY]
    found = await iterate(rounds=1)
    assert (iterate.run.error, found.discarded) == (None, [])
    assert [(item.fix, item.status) for item in found.items] == [("Digits.", "confirmed"), ("Check.", "refuted")]
    assert found.items[1].diff.endswith("-0\n+1")
    for told in ('<prompt name="think_prompt" used_in="think">', "row-1/think, row-1/answer", "a mean score of 0."):
        assert told in iterate.investigator.requests[0].text


REWRITTEN = f"You are a calculator. {REAL_FIX}\n\nSum: {{{{ input }}}}"
WRAPPINGS = [
    "{}",
    "```jinja\n{}\n```",
    '<prompt name="prompt">\n{}\n</prompt>',
    "The outputs are in words, so here is a new prompt:\n\n```\n{}\n```\n\nThis asks for digits.",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("remove", ["", "Work out", PROMPT, "Work … input"])
def test_a_whole_new_prompt_takes_the_place_of_the_old_one(wrapping, remove):
    editor = Editor(Ask(model="sonnet", prompt=PROMPT))
    change = Change(stage="answer", remove=remove, add=wrapping.format(REWRITTEN))
    assert editor.changed(editor.settings, change, {"prompt": ["answer"]})["prompt"] == REWRITTEN


@pytest.mark.parametrize("wrapping", WRAPPINGS)
async def test_what_a_proposer_puts_around_its_prompt_is_left_out(wrapping):
    assert await call_proposer(lambda *_: wrapping.format(REWRITTEN), PROMPT, []) == REWRITTEN


@pytest.mark.parametrize("prompt", [PROMPT, "You sort the letters of our customers.", "Sum:\n```\n{{ input }}\n```"])
async def test_a_fence_that_is_part_of_a_prompt_stays(prompt):
    for new in (f"{prompt}\nAnswer like this:\n```\n12\n```", f"Be brief.\n{prompt}"):
        assert await call_proposer(lambda *_, new=new: new, prompt, []) == new


async def test_a_proposer_may_put_the_input_in_a_fence():
    new = "Here is a sum:\n```\n{{ input }}\n```\nAnswer in digits."
    assert await call_proposer(lambda *_: new, PROMPT, []) == new


async def test_the_investigator_is_told_the_labels_and_why_a_change_was_rejected(project, iterate):
    labels = ["a sum that is even", "a sum that is odd"]
    rows = ({"id": n, "input": f"{n} + 1000", "target": labels[n % 2]} for n in range(32))
    project.write("sums.jsonl", "\n".join(map(json.dumps, rows)))
    found = await iterate(editing("Use {{ hint }}."), editing(f"Say '{labels[0]}' or '{labels[1]}'."), rounds=2)
    assert [one.problem for one in found.discarded] == ["Use {{ hint }}."]
    first, second = (request.text for request in iterate.investigator.requests)
    assert sorted(re.search(r"may name them: (.*)\.", first)[1].split("; ")) == labels
    assert "- Use {{ hint }}. (it would add, drop or alter a placeholder in prompt)" in second


async def test_a_function_can_be_the_proposer(project, lab, iterate):
    def add_the_fix(prompt, examples):
        return f"{prompt} {REAL_FIX}"

    job = iterate_eval_job(lab, IterateEval(proposer=add_the_fix, rounds=1), "sums")
    [run] = (await lab.execute(lab.plan([job]))).runs
    assert punch_list(lab, run.id).best.prompts == {"prompt": f"{PROMPT} {REAL_FIX}"}
    assert lab.plan([iterate_eval_job(lab, IterateEval(proposer=add_the_fix, rounds=1), "sums")]).todo == []
    with pytest.raises(UsageError, match="run that program again"):
        lab.job_of(run.id).workflow.function(lab)


async def test_a_perfect_baseline_is_not_investigated(project, iterate):
    write_eval(project, rows=24)
    iterate.respond = lambda text: solve(text + REAL_FIX)
    found = await iterate(editing(USELESS_FIX))
    assert (found.finished, found.items, iterate.investigator.requests) == (True, [], [])
    with pytest.raises(UsageError, match="nothing to improve"):
        await iterate(rounds=2)


TWO_STAGES = """
from typing import Literal

from assay import Model, Prompt, Workflow

class Careful(Workflow[str, str]):
    model: Model
    form: Literal["words", "digits"] = "words"
    \"\"\"How the answer is written.\"\"\"
    script: str = "run.sh"

    async def execute(self, run, question):
        await run.ask("think", self.model, Prompt("Think about {{ q }}"), q=question)
        return await run.ask("answer", self.model, Prompt("{{ q }} Answer in {{ form }}."), q=question, form=self.form)

"""


@pytest.mark.slow
async def test_a_workflows_knob_is_changed_and_only_the_steps_after_it_are_paid_for(project, iterate):
    project.write("careful.py", TWO_STAGES)
    write_eval(project, "{model: sums, workflow: 'careful.py:Careful'}", more="group: kind", rows=70)
    read = ToolCall("id", "read", json.dumps({"step": "row-1/answer", "part": "input"}))
    iterate.turns = [Answer(tool_calls=[read])]
    found = await iterate(
        {"row": 1, "problem": "Words.", "fix": "Digits.", "knobs": [{"name": "form", "value": "digits"}]}
    )
    assert (found.best.knobs, found.best.prompts, "held-out rows" in found.items[0].reason) == (
        {"form": "digits"},
        {},
        True,
    )
    project.assay("adopt", found.best.id)
    assert [one.source.form for one in open_eval(iterate.lab, "sums").candidates] == ["digits", "words"]
    first, second = iterate.investigator.requests
    assert (
        "form = words (one of words, digits). How the answer is written." in first.text,
        "run.sh" in first.text,
    ) == (True, False)
    assert "Answer in words." in second.messages[-1].parts[0].content
    thoughts = [request.text for request in iterate.candidate.requests if "Think about" in request.text]
    assert len(thoughts) == len(set(thoughts))
    assert {int(row) // 2 for row in iterate.job.input.search}.isdisjoint(map(int, iterate.job.input.held_out))


THREE_STAGES = """
import zlib

from assay import Model, Prompt, Workflow

class Stages(Workflow[str, str]):
    model: Model
    first_prompt: str = "Plan."
    second_prompt: str = "Draft."
    third_prompt: str = "Polish."

    async def execute(self, run, text):
        for step, prompt in enumerate((self.first_prompt, self.second_prompt, self.third_prompt)):
            text = await run.ask(f"stage-{step}", self.model, Prompt("{{ text }}", system=prompt), text=text)
        return text

def right(output, target, row):
    return zlib.crc32(output.encode()) % 2

def propose(prompt, examples):
    return f"{prompt} Tip {zlib.crc32(repr(examples).encode())}."
"""


@pytest.mark.slow
async def test_three_stages_send_the_calls_that_the_benchmark_counts(project, lab, iterate):
    project.write("stages.py", THREE_STAGES)
    write_eval(project, "{model: sums, workflow: 'stages.py:Stages'}", "stages.py:right", rows=120)
    iterate.respond = lambda text: text
    job = iterate_eval_job(lab, IterateEval(proposer="stages.py:propose", max_runs=300), "sums")
    [run] = (await lab.execute(lab.plan([job]))).runs
    search = punch_list(lab, run.id).search
    traces = [lab.trace(one.run.id) for one in lab.runs() if one.run.id != run.id]
    prompts = ("first_prompt", "second_prompt", "third_prompt")
    counted = [calls_of({name: one.config.settings.get(name) for name in prompts}, one.input) for one in traces]
    assert len(traces) == search.runs + search.confirmation_runs
    assert len(iterate.candidate.requests) == len(set().union(*counted)) < 2 * len(traces)


@pytest.mark.slow
async def test_edits_that_only_help_together_are_tried_together_and_reveal_the_later_stages(project, iterate):
    def respond(text):
        if "Plan." in text:
            return Answer("No.", outcome="refused") if "Go on." not in text else text.replace("Plan.", "")
        if "Draft." in text:
            return text.replace("Draft.", "")
        return solve(text) if "7 +" not in text else "no idea"

    project.write("stages.py", THREE_STAGES)
    write_eval(project, "{model: sums, workflow: 'stages.py:Stages'}", rows=80)
    iterate.respond = respond
    edits = [{"stage": "first_prompt", "add": "Go on."}, {"stage": "third_prompt", "add": REAL_FIX}]
    found = await iterate(editing("Both.") | {"prompt_edit": edits}, rounds=2)
    assert found.best.prompts == {
        "first_prompt": "Plan.\n\nGo on.",
        "second_prompt": "Draft.",
        "third_prompt": f"Polish.\n\n{REAL_FIX}",
    }
    before, after = (request.text for request in iterate.investigator.requests)
    assert ('used_in="stage-2"' in before, 'used_in="stage-2"' in after) == (False, True)


@pytest.mark.slow
async def test_a_pairwise_scorer_compares_the_change_with_the_baseline(project, iterate):
    def respond(text):
        if "<response_a>" not in text:
            return solve(text)
        first = re.search(r"<response_a>\s*(\S)", text)[1]
        return json.dumps({"reasoning": "Digits are clearer.", "winner": "A" if first.isdigit() else "B"})

    project.write("rubric.md", "Which is clearer?")
    write_eval(project, "{model: sums, prompt: prompt.md}, {outputs: kind}", "pairwise:rubric.md")
    iterate.respond = respond
    found = await iterate(editing(REAL_FIX))
    assert found.best.gain > 0.5
    for told in ("Digits are clearer.", "<rubric>\nWhich is clearer?", "this rival output:\n"):
        assert told in iterate.investigator.requests[0].text


@pytest.mark.slow
async def test_a_score_on_another_scale_is_reported_on_that_scale(project, iterate):
    project.write("points.py", "def points(output, target, row):\n    return 10 * (output == target)\n")
    write_eval(project, scorer="points.py:points", rows=60)
    found = await iterate(editing(REAL_FIX))
    assert (found.best.n >= 20, found.best.ci[0] < 7.5 < found.best.ci[1], 5 < found.best.gain < 10) == (True,) * 3


async def test_an_edit_to_the_eval_makes_a_new_iterate_and_moves_no_row_across(project, lab, iterate):
    def job():
        return iterate_eval_job(lab, IterateEval(), "sums").input

    project.write("points.py", "def points(output, target, row):\n    return output == target\n")
    write_eval(project, scorer="points.py:points")
    before = job()
    assert job() == before
    project.write("points.py", "def points(output, target, row):\n    return target in output\n")
    assert job().state != before.state
    write_eval(project, rows=90)
    assert set(before.search) < set(job().search) and set(before.held_out) < set(job().held_out)


@pytest.mark.parametrize(
    ("eval_file", "complaint"),
    [
        ({"rows": 6}, "No change could be confirmed"),
        ({"candidate": "{outputs: kind}"}, "has no prompt or knob"),
        ({"candidate": "{command: cat}"}, "has no prompt or knob"),
    ],
)
def test_an_eval_that_cannot_be_improved_is_refused(project, lab, iterate, eval_file, complaint):
    write_eval(project, **eval_file)
    with pytest.raises(UsageError, match=complaint):
        iterate_eval_job(lab, IterateEval(), "sums")


@pytest.mark.slow
def test_the_command_estimates_stops_at_its_cap_resumes_and_gives_the_best_prompt(project, server):
    report = json.dumps({"findings": [editing(REAL_FIX)]})
    server.script = lambda request: report if INVESTIGATOR in request.text else solve(request.text)
    write_eval(project, "{model: lab/small, prompt: prompt.md}")
    plan = project.assay("iterate --eval sums --dry-run").out
    assert re.match(
        r"\[plan\] iterate with lab/small: .* of sums, .* rows held out; estimate \$.* to confirm a gain\n", plan
    )
    assert "--scope is for essays" in project.json("iterate --eval sums --scope judge", code=2)["error"]
    assert "Did you mean 'sums'" in project.json("iterate --eval sum", code=2)["error"]
    assert server.requests == []

    stopped = project.json("iterate --eval sums --max-cost 0.013", code=3)
    assert (stopped["best"], stopped["finished"]) == (None, False)
    result = project.json("resume", stopped["id"])
    assert (result["best"]["prompts"], result["best"].keys() >= {"gain", "ci", "n"}) == (
        {"prompt": f"{PROMPT}\n\n{REAL_FIX}"},
        True,
    )
    assert len({request.text for request in server.requests}) == len(server.requests)
    assert f"{PROMPT}\n\n{REAL_FIX}" in project.assay("iterate --eval sums").out.partition("best confirmed")[2]


PROPOSER = """
def propose(prompt, examples):
    worst = examples[0]
    assert (worst.output, worst["score"], worst.target) == ("a few dozen", 0, str(eval(worst.input)))
    assert worst.feedback
    return prompt + ("\\nMind odd numbers." if int(worst.target) % 2 else "\\nMind even numbers.")
"""


def by_parity(text):
    kind = "odd" if int(re.search(r"\d+", text)[0]) % 2 else "even"
    return solve(text + REAL_FIX) if f"Mind {kind}" in text else "a few dozen"


@pytest.fixture
def proposing(project, lab, iterate):
    """Each of two changes cures half of the rows."""
    project.write("proposer.py", PROPOSER)
    iterate.respond = by_parity

    async def run(**knobs):
        job = iterate_eval_job(lab, IterateEval(proposer="proposer.py:propose", **knobs), "sums")
        result = await lab.execute(lab.plan([job]))
        [iterate.run] = result.runs + result.skipped
        return punch_list(lab, iterate.run.id)

    return run


def test_the_variants_of_a_search_are_not_said_to_be_edits_of_each_other(project, server):
    server.script = lambda request: by_parity(request.text)
    write_eval(project, "{model: lab/small, prompt: prompt.md}")
    project.write("proposer.py", PROPOSER)
    said = project.assay("iterate --eval sums --proposer proposer.py:propose --yes").out
    assert "round-2/screen/run" in said
    assert "done before" not in said


async def test_a_proposers_changes_add_up_over_rounds_and_are_adopted(project, lab, iterate, proposing):
    found = await proposing(max_runs=150)
    assert (found.best.gain, found.best.prompts["prompt"].count("Mind"), found.search.rounds > 1) == (1, 2, True)
    assert len(iterate.candidate.requests) == found.search.runs + found.search.confirmation_runs <= 150

    before = (project.root / "evals/sums.yaml").read_text()
    assert project.json("adopt", found.best.id[:8])["status"] == "confirmed"
    adopted, old = open_eval(lab, "sums").candidates
    assert (adopted.source.template, old.source.template) == (found.best.prompts["prompt"], PROMPT)
    assert (project.root / "evals/sums.yaml.old").read_text() == before
    assert project.json("adopt", found.best.id[:8])["files"] == []


@pytest.mark.slow
async def test_a_later_iterate_takes_unused_rows_and_then_a_smaller_error_rate(project, proposing):
    write_eval(project, rows=70)
    first, second, third = [await proposing(max_runs=runs) for runs in (85, 86, 200)]
    assert set(first.search.used_rows).isdisjoint(second.search.used_rows)
    assert [(one.search.earlier_uses, one.alpha) for one in (first, second, third)] == [(0, 0.05)] * 2 + [(1, 0.025)]


@pytest.mark.slow
@pytest.mark.parametrize("proposals", [4, 1])
async def test_an_outage_stops_the_search_and_leaves_no_mark_on_it(iterate, proposing, proposals):
    iterate.respond = lambda text: 1 / 0 if "Mind" in text else by_parity(text)
    found = await proposing(max_forks=proposals)
    assert (found.finished, "have no score" in iterate.run.error) == (False, True)
    iterate.respond = by_parity
    assert (await proposing(max_forks=proposals)).best.gain == 1


@pytest.mark.parametrize(
    ("body", "complaint"), [("1 / 0", "The proposer raised ZeroDivisionError"), ("None", "text, not None")]
)
async def test_a_proposer_that_fails_is_named(project, iterate, proposing, body, complaint):
    project.write("proposer.py", f"def propose(prompt, examples):\n    return {body}\n")
    await proposing()
    assert complaint in iterate.run.error


@pytest.mark.parametrize(
    ("knobs", "complaint"),
    [
        ({"max_runs": 20}, "too few runs"),
        ({"proposer": "proposer.py"}, "FILE.py:FUNCTION"),
        ({"proposer": lambda prompt: prompt}, r"function of \(prompt, examples\)"),
        ({"proposer": "proposer.py:propos"}, "Did you mean 'propose'"),
        ({"proposer": "proposer.py:propose", "model": "sums"}, "takes the place of a model"),
    ],
)
def test_settings_that_cannot_work_are_refused(lab, proposing, knobs, complaint):
    with pytest.raises(UsageError, match=complaint):
        iterate_eval_job(lab, IterateEval(**knobs), "sums")


@pytest.mark.parametrize("added", ["1001, 1002 and 1003 are likely.", "For 2 + 1000, say 1002."])
def test_short_rows_and_lists_of_targets_are_not_to_be_copied(iterate, lab, added):
    evaluation = open_eval(lab, "sums")
    editor = Editor(evaluation.candidates[0].source)
    guards = Guards(editor, evaluation.samples, "input")
    guards.check(editor.settings | {"prompt": "Add up {{input}}, as in 1000."})
    with pytest.raises(UsageError, match="copy a row"):
        guards.check(editor.settings | {"prompt": f"{PROMPT} {added}"})


@pytest.mark.slow
def test_kill_9_in_each_phase_repays_no_call(project, lab, server):
    write_eval(project, "{model: lab/small, prompt: prompt.md}")
    report, command = json.dumps({"findings": [editing(REAL_FIX)]}), "iterate --eval sums --concurrency 1"
    searched = iterate_eval_job(lab, IterateEval(), "sums").input.search
    reached, answered = threading.Event(), []
    hang_at = [
        lambda text: len(answered) == 3,
        lambda text: INVESTIGATOR in text,
        lambda text: REAL_FIX in text,
        lambda text: sum(REAL_FIX in one for one in answered) == 9,  # The race, as it is screened on 8 rows.
        lambda text: REAL_FIX in text and re.search(r"\d+", text)[0] not in searched,
    ]

    def script(request):
        if hang_at and hang_at[0](request.text):
            hang_at.pop(0)
            reached.set()
            return asyncio.Event().wait()
        answered.append(request.text)
        return report if INVESTIGATOR in request.text else solve(request.text)

    server.script = script
    while hang_at:
        reached.clear()
        process = project.spawn(command)
        wait_until(lambda: reached.is_set() or process.poll() is not None)  # noqa: B023
        process.kill()
        process.communicate()
        assert reached.is_set()
    result = project.json(command)
    assert result["best"]["prompts"] == {"prompt": f"{PROMPT}\n\n{REAL_FIX}"}
    assert len(set(answered)) == len(answered) == result["search"]["runs"] + result["search"]["confirmation_runs"] + 1


def verdict_of(iterate):
    answer = punch_list_page(iterate.lab.trace(iterate.run.id)).answer
    return " ".join([*answer.notes, *answer.warnings])


def row_of(text):
    return re.search(r"\d+", text)[0]


async def test_a_rows_replicates_count_as_one_row(project, iterate):
    write_eval(project, rows=24, more="replicates: 3")
    found = await iterate(editing(REAL_FIX))
    rows = len(iterate.job.input.held_out)
    assert (found.best.n, found.items[0].evidence.n_pairs, found.search.confirmation_runs) == (rows, rows, 6 * rows)


@pytest.mark.parametrize("more", ["", "replicates: 3", "group: kind"])
def test_a_refusal_names_the_fewest_runs_that_are_enough(project, lab, iterate, more):
    write_eval(project, rows=120, more=more)
    enough = 48 + 2 * 6 * {"": 1, "replicates: 3": 3, "group: kind": 2}[more]
    with pytest.raises(UsageError, match=f"Raise --max-runs to {enough} or more"):
        iterate_eval_job(lab, IterateEval(max_runs=enough - 1), "sums")
    work = iterate_eval_job(lab, IterateEval(max_runs=enough), "sums").input
    assert (work.runs, work.runs_to_confirm[0]) == (enough, enough - 48)
    with pytest.raises(UsageError, match="Raise --limit"):
        iterate_eval_job(lab, IterateEval(), "sums", most_swept=5)


def test_large_groups_get_the_rows_that_it_takes_to_confirm(project, lab, iterate):
    write_eval(project, more="group: kind")
    rows = ({"id": n, "input": f"{n} + 1000", "target": "1", "kind": n // 90} for n in range(1_260))
    project.write("sums.jsonl", "\n".join(map(json.dumps, rows)))
    assert iterate_eval_job(lab, IterateEval(), "sums").input.runs_to_confirm == (2 * 6 * 90, 2 * 6 * 90)


def test_the_plan_tells_the_rows_held_out_from_those_tested_on(project, lab, iterate):
    write_eval(project, "{model: lab/small, prompt: prompt.md}", rows=100)
    rows = len(iterate_eval_job(lab, IterateEval(), "sums").input.held_out)
    assert f" {rows} rows held out; " in project.assay("iterate --eval sums --dry-run").out
    for limit, tested in (("--limit 10", 10), ("--max-runs 100", 35)):
        plan = project.assay(f"iterate --eval sums --dry-run {limit}").out
        assert f" {rows} rows held out, of which it tests on up to {tested}; " in plan


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "by_model"), [(14, True), (60, True), (12, False), (60, False)])
async def test_the_estimate_is_near_what_a_noisy_search_takes(project, lab, iterate, rows, by_model):
    def propose(prompt, examples):
        return f"{prompt}\nTip x{next(tips)}."

    write_eval(project, rows=rows)
    tips = itertools.count()
    iterate.respond = lambda text: solve(text + REAL_FIX) if random.Random(text).random() < 0.5 else "no idea"
    iterate.turns = [json.dumps({"findings": [editing(f"Tip x{next(tips)}.") for _ in range(4)]}) for _ in range(5)]
    settings = IterateEval(model=iterate.investigator) if by_model else IterateEval(proposer=propose)
    job = iterate_eval_job(lab, settings, "sums")
    outlook = Outlook(Batch(lab, IterateWork(job)))
    outlook.price = lambda work: Estimate(Decimal(len(getattr(work, "samples", ()))))  # A dollar a run.
    settings.estimate(outlook, job.input)
    [run] = (await lab.execute(lab.plan([job]))).runs
    assert outlook.before_the_sweep.usd == pytest.approx(punch_list(lab, run.id).search.runs, rel=0.25)


async def test_an_investigator_that_found_nothing_is_shown_other_failures(project, iterate):
    write_eval(project, rows=70)
    await iterate(rounds=2)
    shown = (set(re.findall(r"<input>(\d+) .*\n<output>a few", one.text)) for one in iterate.investigator.requests)
    first, second = shown
    assert (len(first), len(second), first & second) == (8, 8, set())
    assert verdict_of(iterate).endswith(
        "No change was tried, as none was proposed. Try another --investigator-model or --proposer."
    )


@pytest.mark.parametrize(
    ("knobs", "advice"),
    [({"rounds": 1}, "More --rounds"), ({"rounds": 2}, "no new change, so try another --investigator-model")],
)
async def test_the_advice_fits_what_ended_the_search(iterate, knobs, advice):
    await iterate(editing(USELESS_FIX), **knobs)
    assert advice in verdict_of(iterate)


@pytest.mark.slow
async def test_a_search_that_used_its_runs_is_told_to_raise_them(iterate):
    iterate.turns = [json.dumps({"findings": [editing(f"Tip x{number}.")]}) for number in range(9)]
    found = await iterate(max_runs=60)
    assert (found.search.ended_by, "A higher --max-runs" in verdict_of(iterate)) == ("runs", True)


@pytest.mark.slow
async def test_the_rows_that_it_advises_adding_are_enough_for_the_next_iterate(project, iterate):
    write_eval(project, rows=12)
    search = (await iterate(editing(REAL_FIX))).search
    added = int(re.search(r"Add about (\d+) rows", verdict_of(iterate))[1])
    assert added == 2 * (len(search.used_rows) + search.more_rows)
    write_eval(project, rows=12 + added)
    found = await iterate(editing(REAL_FIX))
    assert (bool(found.best), found.search.earlier_uses) == (True, 0)


@pytest.mark.slow
async def test_no_rows_are_asked_for_that_the_eval_has_already(project, iterate):
    write_eval(project, rows=200)
    iterate.respond = lambda text: solve(text + REAL_FIX * (int(row_of(text)) % 3 > 0))
    job = iterate_eval_job(iterate.lab, IterateEval(model=iterate.investigator), "sums", most_swept=12)
    iterate.findings = [editing(REAL_FIX)]
    [iterate.run] = (await iterate.lab.execute(iterate.lab.plan([job]))).runs
    assert punch_list(iterate.lab, iterate.run.id).search.spare_rows == len(job.input.held_out) - 12
    assert verdict_of(iterate).endswith("The eval has them: raise --max-runs or --limit.")


@pytest.mark.slow
async def test_unused_rows_that_are_too_few_to_confirm_on_are_not_taken_alone(project, iterate):
    write_eval(project, rows=12)
    await iterate(editing(REAL_FIX))
    write_eval(project, rows=22)
    work = iterate_eval_job(iterate.lab, IterateEval(), "sums").input
    groups = by_group(one for one in open_eval(iterate.lab, "sums").samples if one.group in work.held_out)
    assert 8 <= len(groups) < 12  # Of which 6 are used.
    rows = 2 * (len(groups) - 6)
    chosen, uses, spare = least_used(iterate.lab, "another", groups, rows, 0.05)
    assert (len(chosen), uses, spare) == (rows, 1, 0)


async def test_a_held_out_row_that_never_gets_an_answer_is_left_out(lab, iterate):
    searched = iterate_eval_job(lab, IterateEval(), "sums").input.search
    bad = next(str(row) for row in range(32) if str(row) not in searched)
    iterate.respond = lambda text: 1 / 0 if row_of(text) == bad else solve(text)
    found = await iterate(editing(REAL_FIX))
    assert (found.finished, found.best.n) == (True, 32 - len(searched) - 1)
    assert "leaves out 1 held-out row that could not be scored" in verdict_of(iterate)


@pytest.mark.slow
async def test_an_outage_stops_the_confirmation_after_one_wave_and_leaves_no_mark_on_it(project, iterate):
    write_eval(project, rows=100)
    iterate.respond = lambda text: solve(text) if row_of(text) in iterate.job.input.search else 1 / 0
    found, rows = await iterate(editing(REAL_FIX)), len(iterate.job.input.held_out)
    assert (found.finished, found.best, found.search.confirmation_runs) == (False, None, 2 * (rows // 2))
    iterate.respond = solve
    found = await iterate(editing(REAL_FIX))
    assert (found.finished, found.best.n, found.search.unscored_rows) == (True, rows, 0)


@pytest.mark.slow
async def test_a_lower_cost_is_a_gain_in_dollars(project, iterate):
    write_eval(project, scorer="cost", rows=60)
    iterate.respond = lambda text: "Yes." if REAL_FIX in text else "word " * (50 + int(row_of(text)))
    found = await iterate(editing(REAL_FIX), rounds=1)
    assert found.best.gain == pytest.approx(-float(found.best.usd_per_run))
    assert re.match(r"The change is confirmed: it gains \$0\.000\d+ \(interval \+\$", verdict_of(iterate))
