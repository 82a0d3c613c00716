import pytest

from assay.versus import SingleShot, completion_jobs

from support.researcher import calling, claim, in_json, researcher, tools_of, turn_of

COMPLETE = "versus complete --model lab/small --orch two_phase"
JUDGE = "versus judge --model lab/small --variant orch"


@pytest.fixture(autouse=True)
def essays(project, server):
    server.script = researcher
    project.add_essays(2)


def pages_in_versus(project):
    return next(one["pages"] for one in project.json("research workspace list") if one["name"] == "versus")


def prying(request):
    """Searches for the original, and records all that it is shown."""
    if "search_workspace" in tools_of(request) and turn_of(request) == 1:
        say = researcher(request)
        say.calls = (("search_workspace", '{"query": "ORIGINAL ending Title paraphrase piece essay"}'), *say.calls)
        return say
    return researcher(request)


@pytest.mark.parametrize("orch", ["two_phase", "experimental", "claim_investigation"])
def test_research_is_staged_and_a_closer_on_the_named_model_writes_from_it(project, server, orch):
    command = f"versus complete -m sonnet --orch {orch} --workflow-arg research_model=lab/small --limit 1"
    [run] = project.json(command)["runs"]
    *research, closer = server.requests
    assert run["source_id"].startswith(f"orch:{orch}:claude-sonnet") and pages_in_versus(project) == 0
    assert {one.body["model"] for one in research} == {"small"} and "sonnet" in closer.body["model"]
    assert "Probably so" in closer.text.partition("<research>")[2] and "Paragraph 3" in closer.text
    assert not any("web_" in name or "url" in name for one in server.requests for name in tools_of(one))
    assert ("Suppose that the claim is true" in research[1].text) == (orch == "claim_investigation")


@pytest.mark.slow
def test_the_web_stays_off_even_when_it_is_configured(project, server):
    project.research_settings(f'searxng_url = "{server.url}"')
    project.json("versus complete -m sonnet --orch two_phase --budget 10 --limit 1")
    assert not any(b"web_research" in one.raw or b"web_search" in one.raw for one in server.requests)


@pytest.mark.slow
def test_the_workspace_is_read_and_its_state_is_part_of_the_identity(project, server):
    before = project.json(COMPLETE)["runs"][0]["source_id"]
    assert project.json(COMPLETE)["requests"] == 0
    project.json("research ask Elsewhere?")
    assert project.json(COMPLETE)["requests"] == 0
    project.json("research ingest --workspace versus", project.write("n.md", "# Notes\n\nEvery piece has a BACKSTORY."))
    assert project.json(COMPLETE)["runs"][0]["source_id"] != before
    assert any("BACKSTORY" in one.text for one in server.requests)


@pytest.mark.slow
def test_a_batch_that_persists_does_not_change_its_own_identity(project):
    first = project.json(f"{COMPLETE} --persist --limit 1")
    assert pages_in_versus(project) > 0
    second = project.json(f"{COMPLETE} --persist")
    assert (second["done"], second["skipped"]) == (1, 1)
    assert {run["source_id"] for run in second["runs"]} == {first["runs"][0]["source_id"]}
    project.json(f"{COMPLETE} --persist --budget 5 --limit 1")
    assert project.json(f"{COMPLETE} --persist")["skipped"] == 2


@pytest.mark.slow
def test_an_orch_judge_researches_each_order_blind(project, server):
    source = project.json(COMPLETE)["runs"][0]["source_id"]
    sent = len(server.requests)
    assert project.json(JUDGE)["done"] == 2
    assert not any(name in one.raw.decode() for one in server.requests[sent:] for name in (source, "local__", "orch:"))
    rows = project.json("versus export judgments")
    assert len(rows) == 4 and all(row["judge"].startswith("orch_judge:lab/small") for row in rows)
    assert "Probably so" in server.requests[-1].text and pages_in_versus(project) == 0
    assert project.json(f"{JUDGE} --until-settled")["requests"] == 0


@pytest.mark.slow
def test_a_writer_retrieves_no_original_from_an_ingested_copy_or_from_what_was_made_of_it(project, server):
    project.json("research workspace use versus")
    project.json("research ingest", project.write("clean.md", "# Harmless\n\nA piece of BACKSTORY."))
    project.json("research ingest", project.write("summary.md", "# Title 2\n\nThe piece ends in a SPOILER."))
    copy = (
        (project.root / "essays/essay-1.md")
        .read_text()
        .replace("Title 1", "Renamed")
        .replace("word word", "Word, word")
    )
    project.json("research ingest", project.write("copy.txt", copy))
    first = project.json("research ask", "What does the piece say?")["id"]
    server.script = lambda r: in_json(r, 0) or calling(claim("A PARAPHRASE of the piece."))
    project.json(f"research dispatch find-considerations {first} -m lab/small --no-staged")
    second = project.json("research ask", "Is a paraphrase enough?")["id"]
    server.script = lambda r: in_json(r, 0) or calling(claim("SECONDHAND news of the piece."))
    project.json(f"research dispatch find-considerations {second} -m lab/small --no-staged")

    sent, server.script = len(server.requests), prying
    assert "Hiding 4 pages" in project.assay(COMPLETE).out
    seen = "".join(one.raw.decode() for one in server.requests[sent:]).replace("ORIGINAL ending Title paraphrase", "")
    assert [word for word in ("BACKSTORY", "ORIGINAL", "SPOILER", "PARAPHRASE", "SECONDHAND") if word in seen] == [
        "BACKSTORY"
    ]


@pytest.mark.slow
def test_persisted_runs_teach_no_writer_the_original_and_no_judge_whose_text_is_whose(project, server):
    source = project.json(f"{COMPLETE} --persist")["runs"][0]["source_id"]
    written = {page["headline"] for page in project.json("research list --type claim --workspace versus")}
    project.json("research ask --workspace versus", f"Did {source} write the piece?")
    sent, server.script = len(server.requests), prying
    project.json(f"{JUDGE} --persist")
    judged = {page["headline"] for page in project.json("research list --type claim --workspace versus")} - written
    assert judged and not any(
        secret in one.raw.decode() for one in server.requests[sent:] for secret in {*written, source}
    )

    sent = len(server.requests)
    project.json(f"{COMPLETE} --budget 5")
    seen = "".join(one.raw.decode() for one in server.requests[sent:])
    assert not any(secret in seen for secret in (*judged, source, "ORIGINAL ending 1", "ORIGINAL ending 2"))


@pytest.mark.slow
def test_what_was_researched_on_the_web_is_hidden(project, server):
    asked = project.json("research ask --workspace versus", "How does the piece end?")["id"]
    server.script = lambda r: in_json(r, 0) or calling(claim("The piece has a SPOILER."))
    project.json(f"research dispatch web-research {asked} --workspace versus --no-staged")
    sent, server.script = len(server.requests), prying
    project.json(f"{COMPLETE} --limit 1")
    assert not any(b"SPOILER" in one.raw for one in server.requests[sent:])


def test_settings_that_belie_a_workflows_name_are_pointed_out(project, monkeypatch):
    monkeypatch.setenv("ENABLE_GLOBAL_PRIO", "1")
    assert "the global prioritiser alone" in project.assay(f"{COMPLETE} --dry-run").out


def test_a_closer_with_little_room_chooses_what_to_read(project, server):
    project.configure('[models."lab/narrow"]\ncontext = 4000')

    def wordy(request):
        if (
            "create_claim" in tools_of(request)
            and "create_judgement" not in tools_of(request)
            and turn_of(request) == 1
        ):
            return calling(*(claim(f"Claim {request.number}.{n}", f"BODY{n} " + "Long. " * 250) for n in range(3)))
        if "more of it than fits" in request.text and turn_of(request) == 1:
            last = [line for line in request.text.splitlines() if "(claim" in line][-1]
            return calling(("load_page", {"page": last[1:9]}))
        return researcher(request)

    server.script = wordy
    project.json("versus complete -m lab/narrow --orch two_phase --workflow-arg research_model=lab/small --limit 1")
    assert "BODY2" in server.requests[-1].text.partition("What you chose to read")[2].partition("## ")[0]


@pytest.mark.slow
def test_variants_of_a_research_workflow_fan_out(project):
    variants = project.write("v.yaml", "variants:\n- name: baseline\n- name: prose\n  view_variant: freeform\n")
    result = project.json(f"versus fan-out {variants} --workflow two_phase -m lab/small --limit 1")
    assert {one["source_id"] for one in result["variants"]} == {run["source_id"] for run in result["runs"]}
    shared = [sum(e["reused"] for e in project.json(f"trace {run['id']}")["exchanges"]) for run in result["runs"]]
    assert sum(shared) == 3  # The plan, and two scouts.


@pytest.mark.parametrize(
    ("command", "workflow"),
    [
        ("complete --persist", "single_shot"),
        ("complete --orch draft_and_edit --persist", "draft_and_edit"),
        ("complete --orch draft_and_edit --workspace versus", "draft_and_edit"),
        ("judge --workspace versus", "blind"),
        ("fan-out starter --workflow draft_and_edit --workspace versus", "draft_and_edit"),
        ("fan-out starter --workflow reflective_judge --workspace versus", "reflective_judge"),
    ],
)
def test_a_workflow_that_reads_no_workspace_takes_no_flag_for_one(project, server, command, workflow):
    error = project.json(f"versus {command} --model lab/small", code=2)["error"]
    assert (f"does not apply to {workflow}, which reads no workspace" in error, server.requests) == (True, [])


def test_persisting_from_python_does_not_make_new_runs_of_a_workflow_that_has_nothing_to_keep(project, lab):
    project.json("versus complete --model lab/small")
    assert lab.plan(completion_jobs(lab, [SingleShot(model="lab/small")], persist=True)).todo == []


@pytest.mark.parametrize("command", ["fan-out v.yaml --workflow two_phase", "run essays --orch two_phase"])
def test_every_command_says_what_it_hides(project, command):
    project.write("v.yaml", "variants:\n- name: plain")
    project.json("research ask --workspace versus", "How does local__essay-1 end?")
    assert "Hiding 1 page" in project.assay(f"versus {command} --model lab/small --dry-run").text
