import pytest

from assay import research

from support.researcher import claim, judgement, question


def test_a_workspace_is_made_on_purpose_and_keeps_to_itself(each_database, bench):
    project = bench.project
    assert "Did you mean 'versus'" in project.json("research ask Why? --workspace versos", code=2)["error"]
    project.json("research workspace new trails")
    assert "already" in project.json("research workspace new Trails", code=2)["error"]
    project.json("research workspace use trails")
    assert project.json("research list") == project.json("research search maps") == []
    assert "It is in the workspace default" in project.json(f"research show {bench.id}", code=2)["error"]
    assert project.json("research ask", "Do rough maps help walkers?")["id"] != bench.id
    listed = {one["name"]: (one["pages"], one["in_use"]) for one in project.json("research workspace list")}
    assert listed == {"default": (1, False), "trails": (1, True), "versus": (0, False)}


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("workspace use nowhere", "Unknown workspace"),
        ("workspace new a/b", "letters, digits"),
        ("ask ?", "empty"),
        ("search ?", "nothing to search"),
        ("show 0123456789", "has no page"),
        ("show {short}", "too short"),
        ("orchestrate {id} --budget 3", "4 or more"),
        ("orchestrate {id} --workflow-arg enable_redteam=1", "Did you mean 'enable_red_team'"),
        ("orchestrate {id} --workflow-arg view_variant=prose", "'freeform'"),
        ("dispatch asess {id}", "Did you mean 'assess'"),
        ("dispatch assess {id} --budget 2", "does not apply"),
        ("dispatch robustify {id}", "works on a claim"),
        ("dispatch ingest {id}", "needs --source"),
        ("dispatch web-research {id} -m lab/small", "searxng_url"),
        ("ingest assay.toml", "is not Markdown"),
        ("ingest missing.md --model opus", "needs --question"),
        ("ingest missing.md --max-cost 0", "needs --question"),
        ("diff 0123456789", "No run"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(bench, command, problem):
    assert problem in bench.project.json("research " + command.format(id=bench.id, short=bench.id[:5]), code=2)["error"]
    assert not bench.server.requests


def test_asking_again_finds_the_same_question(bench):
    assert bench.project.json("research ask", "do rough  maps help walkers")["id"] == bench.id
    assert (
        bench.project.json("research ask", "Is C++ fast?")["id"]
        != bench.project.json("research ask", "Is C fast?")["id"]
    )


@pytest.mark.slow
def test_a_cycle_that_a_user_makes_is_listed_shown_and_researched(bench):
    child = bench.project.json("research ask", "Which walkers?", "--parent", bench.id)["id"]
    bench.project.json("research ask", "Do rough maps help walkers?", "--parent", child)
    assert [one["id"] for one in bench.project.json("research list")] == [bench.id]
    assert "as above" in bench.project.assay(f"research show {bench.id}").out
    assert bench.orchestrate("--budget 20")["judgement_id"]


def test_staged_work_is_seen_by_its_run_alone_until_it_is_committed(each_database, bench):
    project, run = bench.project, bench.orchestrate("--staged --budget 4")["runs"][0]["id"]
    made = project.json(f"research diff {run}")["pages"]
    assert {page["type"] for page in made} == {"claim", "question", "view", "judgement"}
    assert project.json(f"research show {bench.id} --run {run}") == bench.show(run)
    assert bench.show(run)["judgement"] and len(bench.show()["pages"]) == 1
    assert project.json("research search holds") == [] != project.json(f"research search holds --run {run}")
    assert f"Run {run[:8]} made it" in project.json(f"research show {made[0]['id']}", code=2)["error"]
    sent = len(bench.server.requests)
    bench.dispatch("find-considerations", "--budget 1")
    assert not any(page["headline"] in one.text for page in made for one in bench.server.requests[sent:])

    project.json(f"research commit {run}")
    project.json(f"research commit {run}")
    assert bench.show() == bench.show(run)
    assert "already committed" in project.json(f"research discard {run}", code=2)["error"]


def test_discarded_work_is_never_seen_and_asking_again_is_a_new_sample(bench):
    run = bench.dispatch("assess")["runs"][0]["id"]
    assert bench.dispatch("assess")["requests"] == 0
    bench.project.json(f"research discard {run}")
    assert "already discarded" in bench.project.json(f"research commit {run}", code=2)["error"]
    assert bench.project.json(f"research diff {run}")["state"] == "discarded" and bench.show()["judgement"] is None
    assert bench.dispatch("assess")["requests"] > 0


def test_only_a_finished_staged_run_can_be_committed(bench):
    unstaged = bench.orchestrate("--budget 4")["runs"][0]["id"]
    assert "was not staged" in bench.project.json(f"research discard {unstaged}", code=2)["error"]
    stopped = bench.orchestrate("--staged --max-cost 0.021", code=3)["runs"][0]["id"]
    assert "Let it finish" in bench.project.json(f"research commit {stopped}", code=2)["error"]
    assert bench.project.json(f"research diff {stopped}")["state"] == "staged"


def test_a_diff_says_what_a_commit_would_replace_by_now(bench):
    staged = bench.dispatch("assess")
    bench.play("assess", [judgement("Made in the meantime.")])
    meantime, run = bench.show()["judgement"]["id"], staged["runs"][0]["id"]
    assert bench.project.json(f"research diff {run}")["superseded"] == [{"id": meantime, "by": staged["judgement_id"]}]
    bench.project.json(f"research commit {run}")
    assert bench.show()["judgement"]["id"] == staged["judgement_id"]


def test_the_diff_of_a_committed_run_names_what_it_really_replaced(bench):
    bench.play("assess", [judgement("The first.")])
    one, other = bench.dispatch("assess"), bench.dispatch("assess", "--guidance Again")
    for result in (one, other):
        bench.project.json(f"research commit {result['runs'][0]['id']}")
    replaced = bench.project.json(f"research diff {other['runs'][0]['id']}")["superseded"]
    assert replaced == [{"id": one["judgement_id"], "by": other["judgement_id"]}]


def test_search_ranks_by_words_and_leaves_out_what_is_superseded(bench):
    bench.play("find-considerations", [claim("Contours confuse novices."), question("語の地図は便利か")])
    source = bench.ingest("# Field notes\n\n" + "Filler here. " * 400 + "\n\nOne contour was misread.")
    revision = claim("Contour lines confuse some.", replaces=bench.id_of("Contours confuse novices."))[1]
    bench.play(
        "find-considerations",
        [("revise_claim", {k: v for k, v in revision.items() if k not in {"direction", "strength"}})],
    )
    found = bench.project.json("research search", 'contours" OR (NEAR *')
    assert [page["id"][:8] for page in found] == [bench.id_of("Contour lines confuse some."), source]
    assert [page["headline"] for page in bench.project.json("research search 地図")] == ["語の地図は便利か"]


def test_a_workspace_can_be_used_from_python(lab):
    workspace = research.Workspace.create(lab, "mine")
    asked = workspace.ask("Why?\0", details="Context.")
    assert research.Workspace(lab, "mine").page(asked.id[:8]) == asked
    assert "no judgement yet" in research.report(workspace.graph(), asked)
