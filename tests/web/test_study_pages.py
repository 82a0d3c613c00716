"""A study's pages say what its commands say."""

import pytest

from support.pages import assert_shows, opened, words_of
from support.studies import katas, no_drawing

__all__ = ["katas", "no_drawing"]


@pytest.mark.parametrize("counting", ["--count-all", "--no-count-all"])
def test_the_page_has_the_answer_the_caveats_and_the_figures_of_the_commands(katas, site, counting):
    katas.study(outcomes="[code_mass, verification_pct, total_tokens]")
    katas.runs("plain", 100)
    katas.runs("tdd", 50)
    katas.run("tdd", code_mass=56, reason="rate-limited")
    katas.project.write("experiments/runs/damaged/metrics.json", "{")
    answer, summary = katas.json("findings", counting)["answer"], katas.json("aggregate", counting)
    rows = []
    for cell in summary["cells"]:
        n, mean, std, (low, high) = cell["outcomes"]["code_mass"].values()
        rows.append([cell["factors"]["workflow"], n, f"{mean:.1f} ± {std:.1f}", f"{low:.1f} to {high:.1f}"])
    assert any("A run was passed over" in warning for warning in summary["warnings"])
    counts_all = ["Every matched run is counted, broken ones too, with its values as they are stored."]
    assert_shows(
        opened(site, "/studies/RQ-demo"),
        answer=answer.replace("\n- ", "\n"),
        caveats=summary["warnings"] + counts_all * (counting == "--count-all"),
        rows=rows,
    )


def test_the_page_is_up_to_date_when_the_file_is_not_and_says_so(katas, site):
    katas.runs("plain", 100)
    katas.runs("tdd", 50)
    katas.json("findings")
    katas.run("tdd", code_mass=56)
    page = opened(site, "/studies/RQ-demo")
    assert "49.0 lower" in words_of(page.get_element_by_id("answer")) and "50.0 lower" not in words_of(page)
    assert "differs from the data: The Overview is out of date." in words_of(page.find_class("notice")[0])


def test_a_study_is_saved_as_one_file_that_opens_with_its_answer(katas, site):
    katas.runs("plain", 100)
    katas.runs("tdd", 50)
    file = opened(site, "/studies/RQ-demo?save=1")
    question, answer, *_ = map(words_of, file.xpath("//section")[0])
    assert question == "Does it help?" and answer.startswith("With tdd, Code Mass (APP) is 50.0 lower")
    assert "F-2.6.1 — Code Mass (APP) is lower with tdd" in map(words_of, file.xpath("//h2"))
    assert not file.xpath("//script | //link | //a[starts-with(@href, '/')]")


def test_a_cells_list_has_the_runs_that_are_left_out_and_an_unknown_name_is_refused(katas, site):
    katas.run(reason="rate-limited", top={"assay": {"run_id": "ab" * 16}})
    assert "run-001 no: rate-limited" in " ".join(
        map(words_of, opened(site, "/studies/RQ-demo/runs?cell=plain").xpath("//td"))
    )
    assert "has no trace of this run" in words_of(opened(site, "/studies/RQ-demo/runs/run-001"))
    for address in ("/runs?cell=plane", "/runs/run-002", "?outcome=mass"):
        assert site.get(f"/studies/RQ-demo{address}").status_code == 404
