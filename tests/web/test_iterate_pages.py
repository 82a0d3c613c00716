"""An iterate's page says what its command's JSON does, and suggests only commands that work."""

import re

from support.iterates import iterate_on_sums
from support.pages import assert_shows, opened, words_of


def test_the_page_has_the_figures_and_caveats_of_the_json(project, server, site):
    iterate_on_sums(project, server)
    found = iterate_on_sums(project, server, rounds=2)
    best, page = found["best"], opened(site, f"/iterate/{found['id']}")
    assert found["search"]["earlier_uses"] == 1
    assert_shows(
        page,
        answer=f"The change is confirmed: it gains {100 * best['gain']:.1f} points (interval "
        f"{100 * best['ci'][0]:+.1f} to {100 * best['ci'][1]:+.1f}, on {best['n']} held-out rows).",
        caveats=[
            "These held-out rows were used by 1 earlier iterate, so the error rate was divided by 2. "
            "If you acted on what they showed, only new rows give a clean test."
        ],
        rows=[[one["proposed"], one["raced"], one["leading"], one["runs"]] for one in found["search"]["history"]],
    )
    links = page.xpath("//main//a[starts-with(@href, '/runs/')]")
    assert len(links) > 20 and not [one.text for one in links if re.fullmatch("[0-9a-f]{8}", one.text)]
    [adopt] = re.findall(r"assay (adopt \w{8})", words_of(page))
    assert project.json(adopt)["status"] == "confirmed"


def test_the_empty_page_suggests_a_command_that_works_in_this_project(project, site):
    def suggested():
        [command] = opened(site, "/iterate").xpath("//pre/text()")
        assert project.assay(command.removeprefix("assay ")).code == 0
        return command

    assert suggested() == "assay init --samples"
    project.add_essays(1)
    assert "iterate --model" in suggested()
    project.write("rows.csv", "input,target\n" + "".join(f"{n},{n}\n" for n in range(40)))
    project.write("evals/rows.yaml", "data: rows.csv\ncandidates: [{model: lab/small}]\nscorers: [exact]")
    assert "iterate --eval rows" in suggested()
