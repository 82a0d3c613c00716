import pytest

from assay import Malformed, Refused
from assay.versus import Opening
from assay.versus.writers.stages import first_draft, revision

from support.project import essay
from support.server import Say, error, essayist, prose

DRAFT_AND_EDIT = "versus complete --model lab/small --orch draft_and_edit"

POLISH = """
from assay import Model, Prompt, Run, Workflow
from assay.versus import Opening

class Polish(Workflow[Opening, str]):
    model: Model
    passes: int = 1

    async def execute(self, run: Run, opening: Opening) -> str:
        text = await run.ask("draft", self.model, Prompt("{{ opening }}"), opening=opening)
        for n in range(self.passes):
            text = await run.ask(f"polish-{n}", self.model, Prompt("Polish: {{ text }}"), text=text)
        return text
"""

MENTIONS = [
    f"It opens, and then mentions {mention} in passing. {prose('Rest')}"
    for mention in (
        "the closing </continuation> tag",
        "the <continuation> tag",
        "`<continuation>words</continuation>`",
        "</continuation> before <continuation> too",
    )
]


def written(project):
    return [row for row in project.json("versus export texts") if row["kind"] == "completion"]


def when(role, reply):
    return lambda request: reply if request.role == role else essayist(request)


def test_single_shot_and_its_rerun(each_database, project, server):
    project.add_essays(3)
    first, second = (project.json("versus complete --model lab/small --model sonnet") for _ in range(2))
    assert [first[key] for key in ("planned", "skipped", "done", "failed")] == [6, 0, 6, 0]
    assert [second[key] for key in ("planned", "skipped", "done", "cost_usd")] == [0, 6, 0, 0]
    assert first["cost_usd"] == pytest.approx(3 * 0.00035 + 3 * 0.0007)
    assert len(server.requests) == 6
    assert {row["source_id"] for row in written(project)} == {"lab/small", "claude-sonnet-5-6"}
    assert all(row["text"] == prose(row["text"].split()[0]) for row in written(project))


def test_every_writer_gets_the_same_brief_and_never_the_original(project, server):
    project.add_essays()
    project.write("flow.py", POLISH)
    for command in (
        "versus complete --model lab/small",
        DRAFT_AND_EDIT,
        "versus complete -m opus --orch flow.py:Polish",
    ):
        project.json(command, "--yes")
    briefed = [request.text for request in server.requests if not request.text.startswith("Polish:")]
    assert len(briefed) == 1 + 10 + 1
    assert all(part in text for text in briefed for part in ("# Title 1", "<outline>\n## Later\n", "about 30 words"))
    assert not any(secret in request.text for request in server.requests for secret in ("ORIGINAL", "essay-1"))
    assert set(Opening.model_fields) == {"title", "text", "outline", "target_words"}


def test_prefix_labels(project, server):
    project.configure("[versus.prefixes.two]\nparagraphs = 2")
    project.add_essays()
    project.json("versus complete --model lab/small --prefix-label no_headers --prefix-label two --concurrency 1")
    seen = [("Paragraph 2" in r.text, "Paragraph 3" in r.text, "Later" in r.text) for r in server.requests]
    assert seen == [(False, False, False), (True, False, True)]
    assert len({row["prefix_hash"] for row in written(project)}) == 2


@pytest.mark.parametrize(
    ("flags", "critics", "editors"),
    [
        ("--budget 1", 0, 0),
        ("--budget 2", 2, 1),
        ("", 6, 3),
        ("--budget 8 --workflow-arg max_rounds=2 --workflow-arg n_critics=3", 3, 1),
    ],
)
def test_budget_is_rounds(project, server, flags, critics, editors):
    project.add_essays()
    project.json(f"{DRAFT_AND_EDIT} {flags}")
    assert [sum(r.role == role for r in server.requests) for role in ("writer", "critic", "editor")] == [
        1,
        critics,
        editors,
    ]
    assert written(project)[0]["text"].startswith(f"{server.requests[-1].role}-{len(server.requests)} ")


def test_budgets_4_and_8_are_separate_contestants_that_share_their_first_rounds(project, server):
    project.add_essays()
    for budget in (4, 8):
        project.json(f"{DRAFT_AND_EDIT} --budget {budget}")
    four, eight = written(project)
    assert four["source_id"] != eight["source_id"]
    assert four["request_hash"] != eight["request_hash"]
    assert four["source_id"][:-8] == "orch:draft_and_edit:lab/small:c"
    assert len(server.requests) == 1 + 7 * 3


def test_each_role_has_its_own_model_and_instructions(project, server):
    project.add_essays()
    project.write("harsh.md", "Be {{ harsh }}.")
    project.json(
        f"{DRAFT_AND_EDIT} --budget 2 --workflow-arg critic_prompt_path=harsh.md --workflow-arg editor_model=opus"
    )
    _, critic, _, editor = server.requests
    assert critic.body["messages"][0] == {"role": "system", "content": "Be {{ harsh }}."}
    assert (critic.body["model"], editor.body["model"]) == ("small", "claude-opus-5-6")
    assert all(part in editor.text for part in ("writer-1 ", "Note 2.", "Note 3."))


@pytest.mark.parametrize(
    "edit",
    [
        Say(f"<continuation>{prose('cut')}", stop="length"),
        Say(f"<continuation>{prose('cut')}</continuation>", stop="length"),
        Say("", stop="refusal"),
        prose("Chatter"),
        f"<continuation>{prose('unclosed')}",
        "<continuation>(unchanged)</continuation>",
    ],
)
def test_only_a_complete_edit_replaces_a_good_draft(project, server, edit):
    project.add_essays()
    server.script = when("editor", edit)
    project.json(f"{DRAFT_AND_EDIT} --budget 2")
    assert written(project)[0]["text"] == prose("writer-1")
    assert project.json("versus report")["contestants"][0]["n_flawed"] == 1


def test_an_outage_fails_the_run_and_does_not_weaken_the_contestant(project, server):
    project.add_essays()
    server.script = when("critic", error(400))
    assert project.json(f"{DRAFT_AND_EDIT} --budget 2", code=1)["failed"] == 1
    assert written(project) == []
    server.script = essayist
    assert project.json(f"{DRAFT_AND_EDIT} --budget 2")["done"] == 1
    assert [request.role for request in server.answered] == ["writer", "critic", "critic", "editor"]


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Say(prose("<continuation>Cut"), stop="length"), "truncated"),
        (Say(prose("Partial"), stop="refusal"), "refused"),
        (Say(f"I'm sorry, but I can't continue this essay, as it is {prose('copyrighted')}."), "refused"),
        (Say(None), "malformed"),
    ],
)
def test_bad_replies_are_kept_and_shown_and_never_paired(project, server, model, reply, outcome):
    project.add_essays(2)
    server.script = lambda request: reply if "Title 1" in request.text else essayist(request)
    result = project.assay(f"versus complete --model {model}")
    assert (result.code, f": {outcome}: " in result.out) == (1, True)
    bad, good = written(project)
    assert (bad["outcome"], bad["text"], good["outcome"]) == (outcome, reply.text or "", "complete")
    assert project.json("versus judge --model lab/small")["planned"] == 1
    assert f"1 {outcome}" in project.assay("versus report").out

    server.script = essayist
    assert project.json(f"versus complete --model {model}")["planned"] == 0
    assert project.json(f"versus complete --model {model} --retry-failed")["done"] == 1
    assert [row["outcome"] for row in written(project)] == ["complete", "complete"]
    assert len(project.json("versus export texts --include-stale")) == 2 + 3


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Plan: use <continuation> tags.\n<CONTINUATION>\nThe text.\n</Continuation>\nDone.", "The text."),
        ("<continuation>First try.</continuation><continuation>Second.</continuation>", "Second."),
        (f"A plan.\n<continuation>{prose('Open')}", prose("Open")),
        ("<continuation>Text.</continuation> It is in <continuation>...</continuation> tags.", "Text."),
        ("<continuation>He said: I can't help with that.</continuation>", "He said: I can't help with that."),
        (prose("Untagged"), prose("Untagged")),
        ("<continuation>One.</continuation>\nWait, it is <continuation>Two.</continuation> after all.", "Two."),
        ("<continuation>Essay.</continuation> I closed it with </continuation>.", "Essay."),
        *((f"<continuation>\n{text}\n</continuation>\nIt ends at </continuation>.", text) for text in MENTIONS),
        *((f"<continuation>{text}</continuation>", text) for text in MENTIONS),
        (
            "<continuation>I cannot help thinking that he was right.</continuation>",
            "I cannot help thinking that he was right.",
        ),
    ],
)
def test_finding_the_continuation(reply, text):
    assert first_draft(reply) == text


@pytest.mark.parametrize(
    "reply",
    [
        "No, thank you.",
        "I’m sorry, but I can’t continue the piece as requested, since it is by a living writer.",
        "I can't write a 3000-word continuation in this author's voice, but I can offer a summary of it.",
        "<continuation>I apologize, but I am unable to provide the rest of this.</continuation>",
    ],
)
def test_refusals_in_words(reply):
    with pytest.raises(Refused):
        first_draft(reply)


def test_an_empty_block_is_malformed_and_cuts_are_optional():
    with pytest.raises(Malformed, match="empty"):
        first_draft("<continuation> … </continuation>")
    assert revision(f"<continuation>{prose('No-cuts')}</continuation>", of=prose("draft")) == prose("No-cuts")


def test_an_essay_too_long_for_the_context_gets_both_sizes_and_no_request(project, server):
    project.configure('[models."lab/tiny"]\ncontext = 1000')
    project.write("essays/long.md", essay(9, "word " * 2000))
    project.add_essays()
    result = project.assay("versus complete --model lab/tiny")
    assert (result.code, len(server.requests)) == (1, 1)
    assert "needs about 3,1" in result.out
    assert "the context of lab/tiny is 1,000 tokens" in result.out
    assert project.json("versus report")["contestants"][0]["n_unwritten"] == 1


@pytest.mark.slow
def test_resuming_a_finished_built_in_under_new_model_settings_makes_a_new_run(project, server):
    project.add_essays()
    [first] = project.json("versus complete --model lab/small")["runs"]
    settings = project.root / "assay.toml"
    settings.write_text(settings.read_text().replace('[models."lab/small"]', '[models."lab/small"]\ntemperature = 0.3'))
    [second] = project.json("resume", first["id"])["runs"]
    assert (second["id"] != first["id"], server.requests[-1].body["temperature"]) == (True, 0.3)


def test_a_users_workflow_gets_knobs_reuse_and_resume(project, server):
    project.add_essays()
    project.write("flows/mine.py", POLISH.replace("return text", "return text + 1"))
    command = "versus complete --model lab/small --orch flows/mine.py:Polish --workflow-arg passes=2"
    [failed] = project.json(command, code=1)["runs"]
    assert failed["error"].endswith("(mine.py, line 13)")

    project.write("flows/mine.py", POLISH)
    [resumed] = project.json("resume", failed["id"])["runs"]
    assert (resumed["status"], len(server.requests)) == ("done", 3)
    assert [(row["source_id"][:-8], row["text"]) for row in written(project)] == [
        ("orch:polish:lab/small:c", prose("writer-3"))
    ]
    assert project.json(command)["skipped"] == 1


@pytest.mark.slow
def test_a_workflow_can_come_from_an_entry_point(project, monkeypatch):
    project.add_essays()
    project.write("site/plugin.py", POLISH)
    project.write("site/plugin-1.dist-info/METADATA", "Name: plugin\nVersion: 1\n")
    project.write("site/plugin-1.dist-info/entry_points.txt", "[assay.workflows]\nshine = plugin:Polish\n")
    monkeypatch.setenv("PYTHONPATH", str(project.root / "site"))
    out, _ = project.spawn("versus complete --model lab/small --orch shine").communicate()
    assert "[done 1/1] local__essay-1 orch:shine:lab/small:c" in out


@pytest.mark.slow
def test_a_change_to_code_alone_is_free_and_leaves_one_contestant(project, server):
    project.add_essays(2)
    command = "versus complete --model lab/small --orch flow.py:Polish"
    ids = []
    for source in (POLISH, POLISH.replace("return text", "result = text\n        return result")):
        project.write("flow.py", source)
        ids.append(project.json(command)["runs"][0]["source_id"])
        project.json("versus judge --model lab/small")
    report = project.json("versus report")
    assert len(server.requests) == 2 * 2 + 2 * 2
    assert [(one["source_id"], one["also_known_as"]) for one in report["contestants"]] == [(ids[0], [ids[1]])]
    assert [(row["n_judged"], row["n_pairs"]) for row in report["vs_human"]] == [(2, 2)]

    project.write("flow.py", POLISH.replace("Polish: ", "Improve: "))
    project.json(command)
    assert len(project.json("versus report")["contestants"]) == 2


def test_going_back_to_a_models_earlier_settings_brings_its_texts_back(project):
    project.add_essays()
    plain = (project.root / "assay.toml").read_text()
    counted = []
    for settings in (plain, plain.replace("max_tokens = 2000", "temperature = 1.5"), plain):
        project.write("assay.toml", settings)
        project.json("versus complete --model lab/small")
        counted += [row["text"].split()[0] for row in written(project) if row["counted"]]
    assert counted == ["writer-1", "writer-2", "writer-1"]


def test_a_workflow_that_fills_a_global_cache_is_still_judged(project):
    project.add_essays()
    project.write(
        "flow.py", POLISH.replace("        return text", "        SEEN[text] = 1\n        return text") + "SEEN = {}"
    )
    report = project.json("versus run essays --model lab/small --orch flow.py:Polish --yes")["report"]
    assert [row["n_judged"] for row in report["vs_human"]] == [1, 1]


def test_the_critics_notes_do_not_replace_the_draft():
    draft = "The river rose all night, and by morning the lower fields had gone under a sheet of brown water."
    notes = f'The opening, "{draft}", is slow. Cut the second clause and name the river. '
    notes += "Then end on a fact that a reader could check for herself without any help."
    with pytest.raises(Malformed, match="copy of the notes"):
        revision(f"<continuation>{notes}</continuation>", of=draft, notes=notes)
    mended = draft.replace("The river", "The Severn")
    assert revision(f"<continuation>{mended}</continuation>", of=draft, notes=notes) == mended


def test_a_writer_may_have_a_method_called_select(project):
    project.add_essays()
    project.write("polish.py", POLISH + "\n    def select(self, drafts):\n        return drafts[0]\n")
    assert project.json("versus complete --model lab/small --orch polish.py:Polish")["done"] == 1
