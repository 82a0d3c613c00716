import json

import pytest

from assay import Model, research
from assay.config import Strategy
from assay.llm.messages import Usage
from assay.research.calls.call_types import call_types

from support.researcher import SCORES, claim, finish, in_json, judgement, question, researcher, tools_of
from support.server import Say

NOTES = "# Field notes\n\nWalkers with sketch maps arrived ten minutes sooner. Nobody was lost.\n"


def links(bench, kind):
    return [link for link in bench.show()["links"] if link["type"] == kind]


def test_every_type_of_call_can_be_dispatched(bench):
    bench.play("find-considerations", [claim("Sketches are quick.")])
    bench.project.json("research ask", "Do maps help drivers?")
    claim_id, source = bench.id_of("Sketches are quick."), bench.ingest(NOTES)
    for call in sorted(call_types(Strategy()).keys() - {"web_research"}):
        on = claim_id if "_c_" in call or call == "robustify" else None
        flags = {"ingest": f"--source {source}", "prioritize": "", "robustify": ""}.get(call, "--smoke-test")
        result = bench.dispatch(call.replace("_", "-"), flags, on)
        made, budget = research.diff(bench.lab, result["runs"][0]["id"]).pages, result["budget"]
        assert bool(made) == bool(budget["used"]) == (call != "link_subquestions"), call
        assert budget["used"] <= budget["total"] and bench.steps(result)[-1].endswith("/turn-1"), call


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (("create_clam", "{}"), "Did you mean 'create_claim'"),
        (("create_claim", "{broken"), "not a JSON object"),
        (claim("Too sure.", credence=10), "credence: Input should be less than or equal to 9"),
        (claim("Unexplained.", credence_reason=" "), "credence_reason"),
        (claim("Astray.", bears_on="ffffffff"), "no page has the id 'ffffffff'"),
        (claim("Invented.", "See [ffffffff]."), "no page has the id 'ffffffff'"),
        (claim("Sourced.", evidence=[{"source": "https://example.invalid/x"}]), "cannot be cited"),
        (claim("Extra.", colour="red"), "Unknown key 'colour'"),
        (question("Do rough maps help walkers?"), "cannot also be under it"),
        (judgement("Not mine to give."), "Unknown tool"),
    ],
)
def test_a_bad_tool_call_goes_back_as_an_error_that_can_be_fixed(bench, bad, problem):
    name, arguments = bad
    first = Say(calls=((name, arguments if isinstance(arguments, str) else json.dumps(arguments)),))
    [error], [receipt] = bench.play("find-considerations", first, [claim("Sound.")])
    assert error.startswith("Error:") and problem in error and receipt.startswith("Recorded")
    assert [page["headline"] for page in bench.show()["pages"][1:]] == ["Sound."]


def test_a_call_ends_with_its_review_unless_it_has_something_to_read_or_to_correct(bench):
    assert bench.play("find-considerations", [claim("At once."), finish(0)]) == []
    bench.play("find-considerations", [claim("Too sure.", credence=10), finish(0)], [claim("Mended.")], ["unreached"])
    assert len(bench.steps(bench.last)) == 2
    bench.play("find-considerations", [("search_workspace", {"query": "maps"}), finish(0)], [claim("Read first.")])
    assert [page["headline"] for page in bench.pages("claim")] == ["At once.", "Mended.", "Read first."]


def test_a_call_that_misquotes_is_told_so_and_can_mend_it(bench):
    source = bench.ingest(NOTES)
    wrong = claim("Quick.", evidence=[{"source": source, "quote": "arrived an hour sooner"}])
    [[flag, _]] = bench.play("find-considerations", [wrong, finish(0)])
    assert "Flagged: “arrived an hour sooner”" in flag and "revise_claim" in flag


def test_a_consideration_can_name_the_answer_that_it_bears_on(bench):
    bench.play("find-considerations", [claim("Trials differ.", answer="about ten minutes")])
    bench.dispatch("assess")
    assert "supports “about ten minutes”, strength 3/5" in bench.server.requests[-1].text


def test_a_model_that_never_stops_is_stopped(bench):
    bench.play("find-considerations", *([claim(f"Claim {n} {m}.") for m in range(30)] for n in range(9)))
    assert len(bench.steps(bench.last)) == 4 and len(bench.pages("claim")) == 4 * 24


def test_what_was_made_before_a_bad_reply_stands(bench):
    bench.play("find-considerations", [claim("Kept.")], Say("Half a", stop="length"))
    assert [page["headline"] for page in bench.pages("claim")] == ["Kept."]


@pytest.mark.parametrize(("fruit", "rounds"), [(4, 1), (5, 3)])
def test_rounds_go_on_while_the_call_sees_fruit(bench, fruit, rounds):
    bench.server.script = lambda request: researcher(request, fruit)
    assert bench.dispatch("scout-estimates")["budget"] == {"used": rounds, "total": 3}


def test_quotations_are_checked_against_the_stored_text(bench):
    source = bench.ingest(NOTES)
    [said] = bench.play(
        "find-considerations",
        [
            claim("True.", evidence=[{"source": source, "quote": "arrived ten minutes sooner"}]),
            claim("False.", evidence=[{"source": source, "quote": "arrived an hour sooner"}]),
            claim("Inline.", f'It says "everybody was lost. Twice" [{source}]. I call that "a bad day out".'),
        ],
    )
    assert ["Flagged" in result for result in said] == [False, True, True]
    checked = {link["quote"]: link["quote_found"] for link in links(bench, "cites")}
    assert checked == {
        "arrived ten minutes sooner": True,
        "arrived an hour sooner": False,
        "everybody was lost. Twice": False,
    }
    assert bench.project.assay(f"research report {bench.id}").out.count("**not found** in") == 2
    assert [item["kind"] for item in bench.project.json(f"research review {bench.id}")["items"][:2]] == [
        "quotation_not_found"
    ] * 2
    bench.dispatch("assess")
    assert "(these words are NOT in that source)" in bench.server.requests[-1].text


def test_a_source_that_is_named_outside_plain_brackets_is_cited_too(bench):
    source = bench.ingest(NOTES)
    reason = f"It's said that 'Walkers with sketch maps arrived late' (source {source})"
    paged = claim("Paged.", f'[{source}, p. 3] says:\n"Nobody was lost"', credence_reason=reason)
    bench.play("find-considerations", [paged])
    assert [link["quote_found"] for link in links(bench, "cites")] == [True, False]


def test_citing_a_question_means_its_judgement(bench):
    bench.play("find-considerations", [question("Judged?"), question("Open?")])
    judged, still_open = bench.id_of("Judged?"), bench.id_of("Open?")
    bench.play("assess", [judgement("It is.")], on=judged)
    bench.play("assess", [judgement("Yes.", f"Given [{judged}, {still_open}].")])
    assert [link["to_id"][:8] for link in links(bench, "depends_on")] == [bench.id_of("It is.")]


def test_a_model_that_cannot_work_the_tool_still_gives_a_judgement_with_no_invented_score(bench):
    bench.play("assess", "I think so.", "Still prose.")
    answer = bench.show()["judgement"]
    assert (answer["headline"], answer["robustness"]) == ("In prose, then.", None)


def test_a_question_asked_again_is_linked_and_a_reworded_one_is_merged(bench):
    other = bench.project.json("research ask", "How fast do hill walkers go?")["id"]
    [[result]] = bench.play("scout-subquestions", [question("how fast do hill walkers go")])
    assert "linked instead" in result

    def script(request):
        if "same question twice" in request.text:
            pairs = [block for block in request.text.split("\n\n") if block.startswith("Pair")]
            return json.dumps({"same": [n for n, pair in enumerate(pairs, 1) if "cyclists" not in pair]})
        asked = [question("How fast do most hill walkers go, roughly?"), question("How fast do hill cyclists go?")]
        return in_json(request, 0) or Say(calls=tuple((name, json.dumps(given)) for name, given in asked))

    bench.server.script = script
    bench.dispatch("scout-subquestions", "--no-staged")
    assert [page["headline"] for page in bench.pages("question")[1:]] == [
        "How fast do hill walkers go?",
        "How fast do hill cyclists go?",
    ]
    assert bench.pages("question")[1]["id"] == other


def test_a_view_keeps_to_its_caps(bench):
    items = [{"section": "key_evidence", "text": f"Point {n}.", "importance": 5} for n in range(7)]
    bench.play("update-view", [("write_view", {"headline": "So far", "items": [*items, items[0] | {"importance": 1}]})])
    [view] = bench.pages("view")
    assert [view["content"].count(f"(importance {n})") for n in (5, 4, 1)] == [5, 2, 0]


def test_a_big_assess_repoints_what_rests_on_a_replaced_claim(bench):
    bench.play("find-considerations", [claim("Premise.")])
    bench.play("find-considerations", [claim("Inference.", f"From [{(old := bench.id_of('Premise.'))}].")])
    bench.play(
        "find-considerations", [("revise_claim", {"headline": "Better.", "content": "So.", "replaces": old} | SCORES)]
    )

    def outdated():
        return "outdated_premise" in {
            item["kind"] for item in bench.project.json(f"research review {bench.id}")["items"]
        }

    assert outdated()
    rescore = ("update_scores", {"claim": bench.id_of("Inference.")} | SCORES | {"credence": 4})
    bench.play("assess", [rescore, judgement("Less sure.")], flags="--workflow-arg assess_call_variant=big")
    assert f"rests on [{bench.id_of('Better.')}], which has changed" in bench.server.requests[-1].text
    assert not outdated()


def test_a_long_source_is_read_part_by_part_the_most_relevant_first_and_never_twice(bench):
    bench.project.configure('[models."lab/narrow"]\ncontext = 6000')
    filler = [f"Paragraph {n} is about cheese. " * 20 for n in range(12)]
    path = bench.project.write("long.txt", "\n\n".join([*filler, "Rough maps help walkers greatly."]))
    command = f"research ingest {path} --question {bench.id} -m lab/narrow --budget 2"
    while (result := bench.project.assay(command)).code == 0:
        pass
    assert "has been read" in result.err
    first_turns = [one for one in bench.server.requests if tools_of(one) and len(one.body["messages"]) == 2]
    passages = [one.text.partition("<passage>")[2].partition("</passage>")[0] for one in first_turns]
    assert len(passages) > 2 and "Rough maps help" in passages[0] and max(len(one.raw) for one in first_turns) < 18_000
    assert all("".join(passages).count(f"Paragraph {n} is") == 20 for n in range(12))
    assert all(link["quote_found"] for link in links(bench, "cites"))
    assert ["Parts still unread" in one.text for one in first_turns] == [True] * (len(passages) - 1) + [False]


@pytest.mark.parametrize(
    ("model", "command", "paragraphs"),
    [
        ("sonnet", "orchestrate {question} --budget 6", 1_000),
        ("lab/small", "orchestrate {question} --budget 10", 200),
        ("lab/small", "dispatch assess {question}", 200),
        ("lab/small", "dispatch ingest {question} --source {source} --budget 1", 5_000),
    ],
)
def test_an_estimate_grows_by_what_the_sources_add_to_the_requests(bench, model, command, paragraphs):
    def command_with(length):
        place = research.Workspace.create(bench.lab, f"of-{length}")
        notes = (f"On walk {n} the walkers with rough maps arrived sooner than the others." for n in range(length))
        [source] = place.ingest(bench.project.write(f"{length}.md", "\n\n".join(notes)))
        ids = {"question": place.ask("Do rough maps help walkers?").id, "source": source.id}
        return f"research {command.format(**ids)} -m {model} --workspace {place.name}"

    def words_sent(command):
        trace = bench.lab.trace(bench.project.json(f"{command} --yes")["runs"][0]["id"])
        return sum(len(one.request_text.split()) for one in trace.exchanges)

    short, long = command_with(1), command_with(paragraphs)
    low, high = (bench.project.json(f"{one} --dry-run")["estimate_usd"] for one in (short, long))
    target = bench.lab.catalog.resolve(Model(model))
    added = target.price.cost(Usage(uncached=target.tokens_in(words_sent(long) - words_sent(short))))
    assert 0.9 < (high - low) / float(added) < 1.5


def test_a_dry_run_of_an_ingest_estimates_and_stores_nothing(bench):
    command = f"research ingest {bench.project.write('a/one.md', NOTES)} --question {bench.id} -m lab/small"
    assert bench.project.json(f"{command} --dry-run")["estimate_usd"] > 0
    bench.project.json(f"{command} --workflow-arg enable_red_team=true", code=2)
    assert bench.project.json("research list --type source") == []
