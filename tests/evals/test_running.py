"""`eval run`: what is sent, what is not sent again, and what stops it."""

import json
import sys

import pytest

from assay.config import Project
from assay.evals import definitions, evaluation
from assay.evals.definitions import CandidateEntry

from support.quiz import BOTH, PLAIN, asked, pupil, rows, scores, write_quiz, write_rows
from support.server import Say, error

SPY = """
from pydantic import BaseModel
from assay import Model, Prompt, Workflow

SEEN = []

class Echo(Workflow[dict, str]):
    model: Model
    mood: str = "calm"

    async def execute(self, run, row):
        SEEN.append(row)
        return await run.ask("say", self.model, Prompt("{{ mood }} {{ row }}"), row=row, mood=self.mood)

class Sum(BaseModel, extra="forbid"):
    input: str

class NoModel(Workflow[Sum, int]):
    async def execute(self, run, given):
        return int(given.input.split()[2]) + 1000
"""


@pytest.fixture(autouse=True)
def quiz(project, server):
    write_quiz(project, server)


def test_two_prompts_get_a_verdict_and_a_rerun_is_free(project, server, each_database):
    first = project.json(BOTH)
    assert [one["name"] for one in first["candidates"]] == ["lab/small:terse", "lab/small:careful"]
    assert [(one["n"], one["mean"]) for one in scores(first)] == [(40, 0.5), (40, 1.0)]
    [comparison] = first["comparisons"]
    assert (comparison["difference"], comparison["verdict"], len(comparison["gained"])) == (0.5, "better", 20)
    assert first["verdict"].startswith("lab/small:careful is better than lab/small:terse on number by 50.0 points")
    assert (first["planned"], first["done"], len(first["runs"]), len(server.requests)) == (80, 80, 80, 80)
    assert sum(one["cost_usd"] for one in first["candidates"]) == pytest.approx(first["cost_usd"]) != 0

    again = project.json("eval run quiz")
    assert (again["planned"], again["skipped"], again["cost_usd"], len(server.requests)) == (0, 80, 0, 80)
    assert again["candidates"] == first["candidates"] == project.json("eval report quiz")["candidates"]
    assert [one["name"] for one in project.json("eval list")] == ["quiz"]


def test_the_verdict_comes_first_and_the_bill_last(project):
    lines = [line for line in project.assay(BOTH).out.splitlines() if line.strip()]
    assert "is better than" in lines[lines.index("Verdict") + 1]
    assert lines[lines.index("Verdict") - 1].startswith("[done 80/80] ")
    assert lines[-1].startswith("80 done. Sent 80 requests")


def test_a_dry_run_estimates_and_leaves_nothing_behind(project, server):
    planned = project.json(BOTH, "--dry-run")
    assert (planned["planned"], server.requests, (project.root / "evals").exists()) == (80, [], False)
    assert planned["estimate_usd"] > 0
    assert project.json(BOTH, "--dry-run", "--batch")["estimate_usd"] == pytest.approx(planned["estimate_usd"] / 2)


@pytest.mark.slow
def test_only_edited_and_added_rows_are_sent_and_a_new_scorer_sends_nothing(project, server):
    project.json(PLAIN)
    before = {row["target"]: row["sample_id"] for row in project.json("eval export quiz")}
    edited = rows(41)[::-1]
    edited[5]["input"] += " Please."
    write_rows(project, edited)
    [stale] = scores(project.json("eval report quiz"))
    assert (stale["n"], stale["not_run"]) == (39, 2)

    assert project.json("eval run quiz --score contains --score number")["done"] == 2
    after = {row["target"]: row["sample_id"] for row in project.json("eval export quiz")}
    assert len(server.requests) == 42
    assert [target for target in before if before[target] != after[target]] == [edited[5]["target"]]


def test_repeated_rows_all_count_and_are_paid_for_once(project, server):
    write_rows(project, rows(3) * 2)
    assert (scores(project.json(PLAIN))[0]["n"], len(server.requests)) == (6, 3)


@pytest.mark.slow
def test_the_cap_stops_it_and_the_same_command_carries_on(project, server):
    stopped = project.json(BOTH, "--max-cost", "0.02", "--concurrency", "1", code=3)
    assert 0 < stopped["done"] < stopped["planned"] == 80 and stopped["cost_usd"] <= 0.02
    assert sum(one["not_run"] for one in scores(stopped)) == 80 - stopped["done"]
    assert project.json(BOTH)["done"] == 80 - stopped["done"]
    assert len(server.requests) == 80


@pytest.mark.slow
def test_a_limit_holds_across_waves(project, server, monkeypatch):
    monkeypatch.setattr(evaluation, "_RUNS_IN_A_WAVE", 10)
    assert project.json(BOTH, "--limit", "24")["comparisons"][0]["n"] == 12
    rest = project.json(BOTH)
    assert (rest["planned"], rest["skipped"], len(server.requests)) == (56, 24, 80)


@pytest.mark.slow
def test_the_four_states_stay_apart(project, server):
    replies = {0: error(400), 1: Say("It is 1001", stop="length"), 2: "No idea.", 3: Say("", stop="refusal")}
    server.script = lambda request: replies.get(asked(request.text), f"{asked(request.text) + 1000}")
    [summary] = scores(project.json(PLAIN, code=1))
    assert [summary[key] for key in ("n", "mean", "unreadable", "unmeasured")] == [39, 36 / 39, 3, 1]
    exported = project.json("eval export quiz")
    assert [(row["status"], row["scores"]["number"]) for row in exported[:5]] == [
        ("unmeasured", None),
        *[("unreadable", 0)] * 3,
        ("scored", 1),
    ]
    assert exported[1]["output"] == "It is 1001"

    replies.clear()
    assert project.json("eval run quiz")["done"] == 1
    assert scores(project.json("eval run quiz --retry-failed"))[0]["mean"] == 39 / 40


def test_a_candidate_that_always_fails_is_given_up_and_the_other_goes_on(project, server):
    write_rows(project, rows(60))
    server.script = lambda request: error(400, "no such prompt") if "at once" in request.text else pupil(request.text)
    result = project.assay(BOTH, "--json")
    assert result.code == 1 and "Every run of lab/small:terse is failing" in result.err
    assert [(one["n"], one["unmeasured"], one["not_run"]) for one in scores(result.json)] == [(0, 20, 40), (60, 0, 0)]
    assert len(server.requests) == 80


@pytest.mark.slow
def test_replicates_are_separate_replies_and_give_pass_at_k(project, server):
    seen = set()

    def right_the_first_time(request):
        n = asked(request.text)
        return "0" if n in seen else seen.add(n) or str(n + 1000)

    server.script = right_the_first_time
    [summary] = scores(project.json(PLAIN, "--replicates", "3"))
    assert (summary["n"], summary["mean"], len(server.requests)) == (40, pytest.approx(1 / 3), 120)
    assert {k: one["mean"] for k, one in summary["pass_at"].items()} == {"2": pytest.approx(2 / 3), "3": 1}
    assert summary["pass_all"]["3"]["mean"] == 0
    assert {row["replicate"] for row in project.json("eval export quiz")} == {1, 2, 3}


@pytest.mark.slow
def test_fresh_replies_take_the_place_of_stored_ones(project, server):
    project.json(PLAIN)
    server.script = lambda request: pupil(request.text + " carefully")
    assert project.json(PLAIN, "--fresh", "--limit", "10")["done"] == 10
    assert project.json(PLAIN, "--fresh")["done"] == 30  # It carries on with the draw that was cut short.
    for command in (PLAIN, "eval run quiz", "eval report quiz"):
        assert (scores(project.json(command))[0]["mean"], len(server.requests)) == (1, 80)
    assert project.json("eval run quiz --fresh")["done"] == 40


@pytest.mark.slow
def test_until_settled_stops_paying_for_a_decided_candidate(project, server):
    write_rows(project, rows(150))
    project.write("same.md", "Hurry. {{ input }}")
    found = project.json(BOTH, "--prompt", "same.md", "--until-settled")
    careful, same = found["comparisons"]
    assert (careful["verdict"], same["verdict"], same["n"]) == ("better", "undecided", 150)
    assert careful["n"] == sum("carefully" in request.text for request in server.requests) < 50
    assert project.json("eval report quiz")["comparisons"] == found["comparisons"]
    assert project.json("eval run quiz")["planned"] == 0
    assert project.json("eval run quiz --all-rows")["done"] == 150 - careful["n"]


@pytest.mark.slow
def test_groups_are_the_unit_of_evidence(project):
    by_row, by_topic = (project.json(BOTH, *more)["comparisons"][0] for more in ([], ["--group", "topic"]))
    assert (by_row["verdict"], by_topic["verdict"], by_topic["n_groups"]) == ("better", "undecided", 2)


@pytest.mark.slow
def test_quality_against_cost_marks_a_candidate_that_another_outdoes(project):
    project.assay(BOTH)
    project.assay("eval report quiz --output report.md")
    costs = (project.root / "report.md").read_text().partition("## Quality against cost")[2]
    assert [line.split("|")[1].strip() for line in costs.splitlines() if "as well" in line] == ["lab/small:terse"]


@pytest.mark.slow
def test_slices(project):
    project.json(BOTH)
    slices = project.json("eval report quiz --by topic")["slices"]
    assert {one["value"]: one["comparisons"][0]["difference"] for one in slices} == {"even": 0, "odd": 1}
    assert "Did you mean 'topic'?" in project.json("eval report quiz --by topics", code=2)["error"]


def test_candidates_stand_in_the_order_given(project):
    write_rows(project, [row | {"old": "1", "new": "2"} for row in rows(2)])
    found = project.json("eval run quiz.jsonl --outputs new --model lab/small --outputs old --score number")
    assert [one["name"] for one in found["candidates"]] == ["new", "lab/small", "old"]
    assert {one["baseline"] for one in found["comparisons"]} == {"new"}


def test_no_kind_of_candidate_sees_the_target_or_a_stored_output(project, server):
    write_rows(project, [{"input": {"ask": f"Q{n}", "gold": f"SECRET{n}"}, "old": {"text": "STORED"}} for n in (1, 2)])
    project.write("spy.py", SPY)
    project.write("all.md", "{{ row }} {{ input }}")
    server.play("Hello")
    common = "eval run quiz.jsonl --target input.gold --outputs old.text --score exact --model lab/small"
    outputs = []
    for more in (["--command", "cat"], ["--prompt", "all.md", "--workflow", "spy.py:Echo"]):
        assert {one["n"] for one in scores(project.json(common, *more), "exact")} == {2}
        outputs += [row["output"] for row in project.json("eval export quiz") if row["candidate"] == "cat"]
    seen = [request.text for request in server.requests] + outputs
    assert len(seen) == 8 and all("Q" in text and "SECRET" not in text and "STORED" not in text for text in seen)


@pytest.mark.slow
def test_workflows_and_their_variants(project, server):
    project.write("spy.py", SPY)
    project.write("moods.yaml", "variants:\n  - name: calm\n  - name: keen\n    mood: carefully\n")
    found = project.json(PLAIN, "--workflow", "spy.py:Echo", "--variants", "moods.yaml")
    assert [(one["name"], one["scores"]["number"]["mean"]) for one in found["candidates"]] == [
        ("calm", 0.5),
        ("keen", 1),
    ]
    assert project.json(PLAIN, "--workflow", "spy.py:Echo", "--workflow-arg", "mood=carefully")["planned"] == 0
    assert scores(project.json("eval run quiz.jsonl --workflow spy.py:NoModel --score exact"), "exact")[0]["mean"] == 1


def test_conversations_and_pictures_are_sent_as_they_are(project, server):
    import PIL.Image

    PIL.Image.new("RGB", (2, 2)).save(project.root / "dot.png")
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "{{ 1 + 1 }}")]
    write_rows(project, [{"input": [{"role": r, "content": c} for r, c in turns], "photo": "dot.png", "target": "1"}])
    project.write("look.md", "How many dots? {{ photo }}")
    server.play("1")
    project.json(PLAIN)
    project.json(PLAIN, "--prompt", "look.md", "--image", "photo")
    talk, look = (request.body["messages"] for request in server.requests)
    assert [(turn["role"], turn["content"]) for turn in talk] == turns
    assert "data:image/png;base64," in json.dumps(look)


def test_a_null_in_a_prompt_is_empty_and_a_rows_text_is_no_template(project, server):
    write_rows(project, [{"input": "{{ 7 * 7 }}", "hint": None, "target": "1"}])
    project.write("hint.md", "[{{ hint }}] {{ input }}")
    server.play("1")
    project.json(PLAIN, "--prompt", "hint.md")
    assert server.requests[0].text == "[] {{ 7 * 7 }}"


@pytest.mark.slow
def test_a_run_can_be_forked_and_the_branch_does_not_count(project, server):
    run = project.json(PLAIN)["runs"][0]
    assert run["source_id"] == "lab/small"
    [exchange] = project.json("trace", run["id"])["exchanges"]
    before = project.json("eval export quiz")
    server.play("A forked reply")
    [fork] = project.json("fork fire", exchange["id"])["forks"]
    [branch] = project.json("fork continue", fork["id"])["runs"]
    assert project.json("trace", branch["id"])["output"] == "A forked reply"
    assert project.json("eval export quiz") == before


BOT = """
import json, os, sys, urllib.request
row = json.load(sys.stdin)
body = {"model": "lab/small", "messages": [{"role": "user", "content": row["input"]}]}
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(body).encode(), headers)
try:
    print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
except OSError:
    print("Sorry, 0.")
"""


def test_a_command_is_recorded_and_is_run_again_only_when_its_script_changes(project, server):
    write_rows(project, rows(2))
    project.write("bot.py", BOT)
    command = ["--command", f"{sys.executable} bot.py"]
    found = project.json("eval run quiz.jsonl --score number", *command)
    assert (scores(found)[0]["mean"], found["cost_usd"] > 0, len(server.requests)) == (0.5, True, 2)
    assert len(project.json("trace", found["runs"][0]["id"])["exchanges"]) == 1
    assert project.json("eval run quiz")["planned"] == 0

    project.write("bot.py", BOT + "\n")
    server.play(error(500))
    assert scores(project.json("eval run quiz", code=1))[0]["unmeasured"] == 2  # Its apology is not its answer.


def test_a_command_that_fails_or_hangs_is_unmeasured(project):
    write_rows(project, rows(1))
    commands = "- command: echo broken >&2; exit 7\n- command: sleep 60 | cat\n  knobs: {seconds: 0.2}\n"
    project.write("evals/quiz.yaml", f"data: quiz.jsonl\nscorers: exact\ncandidates:\n{commands}")
    found = project.json("eval run quiz", code=1)
    assert [run["error"] for run in found["runs"]] == [
        "the command exited with 7: broken",
        "the command was ended after 0.2 seconds",
    ]
    assert [one["unmeasured"] for one in scores(found, "exact")] == [1, 1]


@pytest.mark.slow
def test_paths_hold_from_any_folder(project, monkeypatch):
    (project.root / "sub").mkdir()
    monkeypatch.chdir(project.root / "sub")
    project.json("eval run ../quiz.jsonl --model lab/small --prompt ../terse.md --score number")
    monkeypatch.chdir(project.root)
    assert project.json("eval run quiz")["skipped"] == project.json("eval run evals/quiz.yaml")["skipped"] == 40


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--model lab/small --score exakt", "Did you mean 'exact'?"),
        ("--model lab/small --score exact --target targit", "quiz.jsonl, line 1: Unknown field 'targit'"),
        ("--model lab/small --score exact --input question", "quiz.jsonl, line 1: Unknown field 'question'"),
        ("--model lab/small --score number --target topic", "line 1, field 'topic', for the scorer number"),
        ("--model lab/small --prompt typo.md --score exact", "Unknown field 'inputt'. Did you mean 'input'?"),
        ("--model lab/small --prompt peek.md --score exact", "a candidate never sees the target"),
        ("--model lab/small --prompt fixed.md --score exact", "The prompt uses no field of the row"),
        ("--model lab/small --prompt broken.md --score exact", "broken.md, line 1: this is not valid Jinja"),
        ("--model lab/small --outputs missing --score exact", "line 1: Unknown field 'missing'"),
        ("--model lab/small --command no-such-program --score exact", "There is no program 'no-such-program'"),
        ("--model lab/small --model lab/small --score exact", "Two candidates are named 'lab/small'"),
        ("--model lab/small --score exact --until-settled", "needs at least two candidates"),
        ("--model lab/small --score exact --judge haiku", "A judge applies only with"),
        ("--model lab/small --score exact --workflow-arg a=1", "--workflow-arg needs --workflow"),
        ("--model lab/small --score exact --replicates 0", "from 1 to 1,000 replicates"),
        ("--model lab/small --score exact --name ../up", "cannot name an eval"),
        ("--model lab/small --score exact --name rows", "evals/rows.yaml is not an eval, and would be overwritten"),
        ("--outputs topic --score exact --replicates 2", "do not apply to stored outputs"),
        ("--outputs topic --score exact --limit 5", "--limit does not apply"),
        ("--prompt terse.md --score exact", "--prompt needs --model"),
        ("--model lab/small", "Name a scorer"),
        ("--score exact", "Name something to run"),
    ],
)
def test_bad_input_is_named_before_any_spend(project, server, flags, said):
    prompts = {"typo": "{{ inputt }}", "peek": "{{ input }} {{ target }}", "fixed": "{input}", "broken": "{{ input"}
    for name, text in prompts.items():
        project.write(f"{name}.md", text)
    project.write("evals/rows.yaml", "- input: a\n  target: b\n")
    assert said in project.json(f"eval run quiz.jsonl {flags}", code=2)["error"]
    assert server.requests == []


def test_a_run_that_cannot_start_leaves_the_saved_eval_as_it_was(project):
    project.write("evals/quiz.yaml", saved := "# Mine\ndata: quiz.jsonl\ncandidates: [lab/small]\nscorers: [number]\n")
    project.json("eval run quiz --limit 1")
    assert (
        "price of lab/smal is unknown" in project.json("eval run quiz --model lab/smal --max-cost 1", code=2)["error"]
    )
    assert "assay eval run quiz" in project.json("eval run quiz.jsonl", code=2)["error"]
    assert (project.root / "evals/quiz.yaml").read_text() == saved


def test_a_misspelt_eval_or_key_gets_a_suggestion(project):
    project.json(PLAIN)
    for command in ("eval run quizz", "eval report quizz"):
        assert "Did you mean 'quiz'?" in project.json(command, code=2)["error"]
    project.write("evals/quiz.yaml", (project.root / "evals/quiz.yaml").read_text() + "replicate: 2\n")
    assert "evals/quiz.yaml, line 6: Unknown key 'replicate'" in project.json("eval run quiz", code=2)["error"]


@pytest.mark.parametrize(("flag", "typed", "meant"), [("--target", "anwser", "answer"), ("--input", "sun", "sum")])
def test_a_mistyped_field_is_refused_even_where_no_scorer_or_candidate_needs_it(project, flag, typed, meant):
    write_rows(project, [{"sum": "1 + 1", "answer": "2"}])
    project.write("own.py", "def same(output, target, row):\n    return output == target\n")
    refused = project.assay("eval run quiz.jsonl --command cat --score own.py:same", flag, typed)
    assert (refused.code, "[run]" in refused.text) == (2, False)
    assert f"quiz.jsonl, line 1: Unknown field '{typed}'." in refused.err and meant in refused.err


def test_a_prompt_that_uses_the_input_says_how_to_name_it(project):
    write_rows(project, [{"question": "What is 1 + 1?", "target": "2"}])
    assert "Name the field that holds the input with --input." in project.assay(BOTH).err


@pytest.mark.parametrize("flags", ["--prompt broken.md", "--score rubric:broken.md"])
def test_a_template_that_is_not_jinja_is_named_and_no_row_is_blamed(project, flags):
    project.write("broken.md", "Answer.\n{{ input }")
    message = project.assay(f"{PLAIN} {flags}").err
    assert "broken.md, line 2: " in message and "quiz.jsonl" not in message


def test_a_command_cannot_read_the_target_in_a_pictures_path(project):
    import PIL.Image

    (project.root / "birds/wren").mkdir(parents=True)
    PIL.Image.new("RGB", (2, 2)).save(picture := project.root / "birds/wren/one.png")
    project.write(
        "look.py",
        "import json\nrow = json.loads(input())\nprint(row, len(open(row['input']['image_file'], 'rb').read()))",
    )
    project.json("eval run birds --target folder --score exact --command", f"{sys.executable} look.py")
    [row] = project.json("eval export birds")
    assert "wren" not in row["output"] and ".png'" in row["output"]
    assert row["output"].endswith(f" {picture.stat().st_size}")


def test_an_export_does_not_overwrite_the_data(project):
    project.json(PLAIN)
    before = (project.root / "quiz.jsonl").read_bytes()
    refused = project.assay("eval export quiz --output", project.root / "quiz.jsonl")
    assert (refused.code, "is the eval's data" in refused.err) == (2, True)
    assert (project.root / "quiz.jsonl").read_bytes() == before


@pytest.mark.slow
def test_an_export_says_what_it_lacks(project):
    project.json(BOTH, "--limit", "10")
    assert "70 outputs have no score yet" in project.assay("eval export quiz --output old.json").err
    project.json("eval run quiz")
    assert project.assay("eval export quiz --output old.json").err == ""


@pytest.mark.slow
def test_a_fresh_draw_with_failures_says_how_to_retry_only_those(project, server):
    server.script = lambda request: error(400) if asked(request.text) == 3 else pupil(request.text)
    assert "leave out --fresh" not in project.assay(PLAIN).text
    assert "leave out --fresh" in project.assay("eval run quiz --fresh").err


def test_more_rows_must_be_in_new_groups(project):
    assert "more rows, in new groups, would decide" in project.json(BOTH, "--group", "topic")["verdict"]


def test_a_file_edited_by_hand_is_kept_when_a_command_replaces_it(project):
    project.write("q.csv", "input,target,a,b\n1,x,x,y\n")
    project.json("eval run q.csv --outputs a --score exact")
    project.json("eval run q.csv --outputs b --score exact")
    assert not (copy := project.root / "evals/q.yaml.old").exists()
    project.write("evals/q.yaml", edited := "# Mine.\n" + (project.root / "evals/q.yaml").read_text())
    assert "q.yaml.old" in project.assay("eval run q.csv --outputs a --score exact").text
    assert copy.read_text() == edited
    assert "--fresh does not apply" in project.json("eval run q --fresh", code=2)["error"]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("candidates: [lab/small]\nscorers: [exactt]", "evals/sums.yaml, line 3: Unknown scorer 'exactt'"),
        ("scorers: [exact]\ncandidates:\n- haiku\n- {model: haiku, knobs: {systm: x}}", "evals/sums.yaml, line 5: "),
    ],
)
def test_a_mistake_in_an_evals_file_names_the_file_and_one_in_a_flag_does_not(project, lines, said):
    project.write("sums.csv", "input,target\n1 + 1,2\n")
    project.write("evals/sums.yaml", f"data: sums.csv\n{lines}\n")
    assert project.json("eval run sums", code=2)["error"].startswith(said)
    flags = f"--model haiku --prompt {project.write('plain.md', '{{ input }}')} --score nothing"
    assert project.json(f"eval run sums {flags}", code=2)["error"].startswith("Unknown scorer")


def test_a_commands_one_file_needs_no_list(project):
    project.write("notes.txt", "one")
    [candidate] = CandidateEntry(command="cat", knobs={"files": "notes.txt"}).build(Project.find())
    assert [file.name for file in candidate.source.files] == ["notes.txt"]


@pytest.mark.parametrize(
    ("entry", "said"),
    [("{outputs: topic, knobs: {a: 1}}", "take no `knobs`"), ("{model: lab/small, folder: x}", "needs a `command`")],
)
def test_a_key_that_does_not_apply_to_a_candidate_is_refused(project, entry, said):
    project.write("evals/mine.yaml", f"data: quiz.jsonl\nscorers: exact\ncandidates:\n- {entry}\n")
    assert said in project.json("eval run mine", code=2)["error"]


@pytest.mark.parametrize("flags", ["", "--fresh"])
def test_an_edit_to_the_evals_file_during_a_run_is_kept(project, server, flags):
    def edit_and_answer(request):
        file = project.root / "evals/quiz.yaml"
        file.write_text(file.read_text().replace("- exact", "- number"))
        return "1000"

    server.script = edit_and_answer
    project.json(f"eval run quiz.jsonl --model lab/small --score exact {flags}")
    saved = definitions.load(Project.find(), "quiz")
    assert (saved.scorers, saved.draw_unfinished) == (["number"], False)
