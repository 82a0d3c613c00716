"""Each page gives the figures of its command's JSON, and the answer and caveats that the command gives."""

from decimal import Decimal

import pytest

from assay import money

from support.pages import assert_shows, opened, words_of
from support.quiz import BOTH, pupil, write_quiz
from support.server import Say, error


def dollars(amount):
    return money.dollars(Decimal(f"{amount:.10f}"))


def share(value, digits=1):
    return f"{value:.{digits}%}"


def span(ci, written):
    return " to ".join(map(written, ci))


def points(value):
    return f"{100 * value:+.1f}"


def difference(one):
    return [points(one["difference"]), span(one["ci"], points), one["verdict"]]


def eval_rows(found):
    for one in found["candidates"]:
        score = one["scores"]["number"]
        yield [one["name"], score["n"], share(score["mean"]), span(score["ci"], share), score["unreadable"]]
        yield [one["name"], share(score["mean"]), dollars(1000 * one["cost_per_run_usd"]), dollars(one["cost_usd"])]
    yield from ([one["candidate"], one["n"], *difference(one)] for one in found["comparisons"])


@pytest.fixture
def quiz(project, server):
    write_quiz(project, server, count=6)
    server.script = lambda request: "No idea." if "once. What is 0" in request.text else pupil(request.text)
    return project.json(BOTH)


def test_an_eval_and_its_slices(project, quiz, site):
    found = project.json("eval report quiz --by topic")
    rows = list(eval_rows(found))
    for one in found["slices"]:
        rows += [[one["value"], name, own["n"], share(own["mean"])] for name, own in one["candidates"].items()]
        rows += [[one["value"], change["candidate"], *difference(change)] for change in one["comparisons"]]
    page = opened(site, "/evals/quiz?by=topic")
    assert found["caveats"] and page.xpath("//img[contains(@alt, 'difference in number')]")
    assert_shows(page, answer=found["verdict"], caveats=found["caveats"], rows=rows)


def test_an_eval_beside_an_export(project, quiz, site):
    project.json("eval export quiz --output before.json")
    check = project.json("eval check quiz --against before.json")
    page = opened(site, "/evals/quiz?against=before.json")
    assert_shows(page, answer=quiz["verdict"], caveats=quiz["caveats"] + check["caveats"], rows=list(eval_rows(quiz)))
    assert all(line in words_of(page) for line in check["verdict"].splitlines())


def test_a_row(project, quiz, site):
    exported = [row for row in project.json("eval export quiz") if row["target"] == "1001"]
    page = opened(site, f"/evals/quiz/row?id={exported[0]['sample_id']}")
    assert words_of(page.find_class("verdict")[0]) == "On number, this row is {}; {}.".format(
        *(f"{row['scores']['number']:g} for {row['candidate']}" for row in exported)
    )
    for row, card in zip(exported, page.xpath("//article"), strict=True):
        assert row["output"] in words_of(card) and row["reasons"]["number"] in words_of(card)
        assert f"/runs/{row['run_id']}" in card.xpath(".//@href")


def test_a_run_its_exchange_and_the_list_of_runs(project, server, site):
    project.add_essays()
    server.play(error(500), Say("<continuation>Cut off in the", stop="length"))
    [run] = project.json("versus complete -m lab/small", code=1)["runs"]
    found, printed = project.json("trace", run["id"]), project.assay("trace --brief", run["id"]).out.splitlines()
    [one], paid = found["exchanges"], dollars(found["cost_usd"])
    caveats = [line for line in printed if line.startswith(("To ", "continuation:")) and line != found["error"]]
    assert len(caveats) == 4
    assert_shows(
        opened(site, f"/runs/{run['id']}"),
        answer=f"This run ended as failed (truncated), with 1 exchange; paid {paid}. {found['error']}",
        caveats=caveats,
        rows=[[one["step"], one["input_tokens"], one["output_tokens"], dollars(one["cost_usd"])]],
    )
    assert list(map(words_of, opened(site, "/runs").xpath("//td")))[1:5] == [
        "failed (truncated)",
        found["workflow"],
        run["id"][:8],
        paid,
    ]

    server.play("One reply.", Say("Another", stop="length"))
    project.json("fork fire --samples 2 --temperature 1", one["id"], code=1)
    listed, page = project.json("fork list", one["id"]), opened(site, f"/exchanges/{one['id']}")
    [variant] = listed["variants"]
    answer = words_of(page.find_class("verdict")[0])
    assert f"truncated, and cost {paid}" in answer and f"1 variant of it cost {dollars(listed['cost_usd'])}" in answer
    assert f"2 samples, {dollars(variant['cost_usd'])}" in words_of(page)
    assert page.xpath("//*[@class='sample']//pre/text()") == [fork["text"] for fork in variant["forks"]]
    [cut] = [fork for fork in variant["forks"] if fork["detail"]]
    assert list(map(words_of, page.find_class("notice"))) == [f"[err ] {cut['id'][:8]}: {cut['detail']}"]


def test_two_runs(project, quiz, site):
    left, right = (row["run_id"] for row in project.json("eval export quiz") if row["target"] == "1001")
    found = project.json("trace --diff", left, right)
    page = opened(site, f"/runs/{right}/compare?other={left}")
    answer = f"They share 0 exchanges, and part at {found['parts_at']}. Their outputs differ."
    assert words_of(page.find_class("verdict")[0]) == answer
    assert page.xpath("//pre/text()") == [found["steps"][0][side]["text"] for side in ("left", "right")]


def for_the_original_but_once(request):
    is_first = request.text.index("ORIGINAL") < request.text.index("Continuation B")
    return f"{'A' if is_first != ('Title 1' in request.text) else 'B'} slightly preferred"


def test_versus(project, server, site):
    project.add_essays(3)
    project.json("versus complete -m lab/small")
    server.script = for_the_original_but_once
    project.json("versus judge -m lab/small")
    found = project.json("versus report")
    [one], [judge], [writer] = found["vs_human"], found["judges"], found["contestants"]
    printed = project.assay("versus report").out.replace(judge["judge"], "lab/small (blind)")
    rate, interval = share(one["win_rate"], 0), span(one["ci"], lambda end: share(end, 0))
    page = opened(site, "/versus")
    assert_shows(
        page,
        answer=f"lab/small wins {rate} against the original on general_quality (95% interval {interval}, on 3 essays), "
        "which does not settle it.",
        caveats=[line for line in printed.splitlines() if line.endswith(".")],
        rows=[
            [one["source_id"], "human", rate, interval, f"{one['n_judged']} of {one['n_pairs']}", one["n_essays"]],
            [writer["source_id"], f"{writer['mean_words']:.0f}", dollars(writer["cost_per_text_usd"])],
            [f"{judge['n_no_verdict']} of {judge['n_judgments']}", dollars(judge["cost_per_pair_usd"])],
        ],
    )
    assert words_of(page.find_class("cell")[0]).startswith(f"{rate} {interval} · {one['n_judged']} of")
