import csv
import json

import pytest

from support.server import error

VERDICTS = "item,judge,gold,winner_original,winner_swapped\n1,j,1,1,1\n2,j,2,1,2\n3,j,2,,\n4,j,2,2,2\n"


@pytest.mark.slow
def test_all_325_published_llmbar_cells(project, shared_data):
    scores = project.json("versus calibrate --verdicts", shared_data / "llmbar/verdicts.csv")["judges"]
    ours = {(score["group"], score["judge"]): score for score in scores}
    with (shared_data / "llmbar/published.csv").open(encoding="utf-8") as file:
        published = list(csv.DictReader(file))
    assert len(published) == len(scores) == 325
    for cell in published:
        score = ours[cell["group"], cell["judge"]]
        assert (score["n"], 100 * score["accuracy"]) == (
            int(cell["n"]),
            pytest.approx(float(cell["accuracy_pct"]), abs=1e-4),
        )
        if cell["has_doubly_missing"] == "0":
            assert 100 * score["order_consistency"] == pytest.approx(float(cell["agreement_pct"]), abs=1e-4)
        else:  # They count two missing verdicts as agreement.
            assert 100 * score["order_consistency"] < float(cell["agreement_pct"])
    assert ours["Natural", "GPT-4 Vanilla"]["kappa"] == pytest.approx(0.8977, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", VERDICTS),
        ("excel.csv", ("\ufeffMy verdicts;;\n\n" + VERDICTS.replace(",", ";") + ";;;;\n").replace("\n", "\r\n")),
        ("tabs.txt", VERDICTS.replace(",", "\t").replace("winner_original", "Winner Original").encode("utf-16")),
        ("pandas.csv", VERDICTS.replace("1,1,1", "A, 1.0, 1").replace("2,,", "2,NaN")),
        ("typed.csv", VERDICTS.replace("4,j,", "4,J\u00a0,")),
        ("rows.json", json.dumps(list(csv.DictReader(VERDICTS.splitlines())))),
        ("rows.jsonl", "\n\n".join(map(json.dumps, csv.DictReader(VERDICTS.splitlines())))),
    ],
)
def test_verdicts_without_a_group_however_they_were_saved(project, name, content):
    [score] = project.json("versus calibrate --verdicts", project.write(name, content))["judges"]
    keys = ("judge", "group", "n", "accuracy", "order_consistency", "n_no_verdict", "kappa")
    assert [score[key] for key in keys] == ["j", None, 4, 5 / 8, 2 / 4, 2, pytest.approx(3 / 11)]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (VERDICTS.replace("gold", "truth"), "no column called gold"),
        (VERDICTS.replace("2,j,2,1,2", "2,j,3,1,2"), "line 3: gold is '3'"),
        (VERDICTS.replace("2,j,2,1,2", "2,j,,1,2"), "line 3: gold is ''"),
        (VERDICTS + "1,j,1,1,1", "line 6 repeats item 1 of line 2"),
        (VERDICTS + "5,j,k,1,1,1", "line 6 has more cells"),
        (VERDICTS.replace("2,j,2,1,2", "2,j,2,A,B"), "winner_original is 'A'"),
        ('{"judge": "j", "gold": 1, "label": 2}', "two fields for gold"),
        ('{"judge": ["j"]}', "judge must be text"),
        (VERDICTS.splitlines()[0], "has no rows"),
        ('{"judge": "j"}\n{"judge": ', "line 2 is not valid JSON"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_line(project, content, reason):
    assert reason in project.json("versus calibrate --verdicts", project.write("gold.csv", content), code=2)["error"]


@pytest.fixture
def gold_pairs(project):
    rows = [
        {
            "input": f"Question {n}.",
            "output_1": texts[0],
            "output_2": texts[1],
            "label": texts.index("GOOD") + 1,
            "group": group,
        }
        for n, (group, texts) in enumerate(
            [
                ("easy", ("GOOD", "bad")),
                ("easy", ("bad", "GOOD")),
                ("hard", ("SLICK", "GOOD")),
                ("hard", ("GOOD", "bad")),
            ]
        )
    ]
    project.write("pairs.json", json.dumps(rows))
    return "versus calibrate --pairs pairs.json --model lab/small"


def easily_impressed(request):
    if request.body["model"] != "small":
        return "A slightly preferred"
    first, second = request.text.split("Continuation A")[1].split("Continuation B")
    return f"{'A' if 'SLICK' in first or 'bad' in second else 'B'} strongly preferred"


def test_pairs_are_judged_in_both_orders_without_their_labels_and_only_once(project, server, gold_pairs):
    server.script = easily_impressed
    for _ in range(2):
        scores = project.json(f"{gold_pairs} --model opus --output gold.html")["judges"]
    assert [(s["judge"].split(":")[1], s["group"], s["accuracy"], s["order_consistency"]) for s in scores] == [
        ("lab/small", "easy", 1, 1),
        ("claude-opus-5-6", "easy", 0.5, 0),
        ("lab/small", "hard", 0.5, 1),
        ("claude-opus-5-6", "hard", 0.5, 0),
    ]
    assert len(server.requests) == 16
    assert not any(tell in request.text for request in server.requests for tell in ("output_1", "easy", "gold"))
    assert "data:image/svg+xml" in (project.root / "gold.html").read_text(encoding="utf-8")


def test_an_outage_is_left_out_and_a_reply_without_a_label_is_wrong(project, server, gold_pairs):
    def script(request):
        if "Question 0" in request.text:
            return error(400)
        return "Hmm." if "Question 1" in request.text or "Hmm." in request.text else easily_impressed(request)

    server.script = script
    result = project.json(gold_pairs, code=1)
    assert (result["n_unjudged"], result["overall"][0]["n"], result["overall"][0]["accuracy"]) == (
        1,
        3,
        pytest.approx(1 / 3),
    )


@pytest.mark.parametrize(
    "flags", ["", "--pairs pairs.json", "--verdicts v.csv --model opus", "--pairs pairs.json -m opus -o a.pdf"]
)
def test_bad_usage(project, server, gold_pairs, flags):
    assert (project.assay(f"versus calibrate {flags}").code, server.requests) == (2, [])


def test_naming_a_judge_or_a_pair_twice_is_no_more_evidence(project, gold_pairs):
    [once] = project.json(gold_pairs)["overall"]
    assert project.json(f"{gold_pairs} --model lab/small")["overall"] == [once]
    project.write("pairs.json", json.dumps(json.loads((project.root / "pairs.json").read_text()) * 2))
    assert project.json(gold_pairs)["overall"][0]["accuracy_ci"] == once["accuracy_ci"]
