"""What counts as evidence for or against a change, and what is not paid for when there is none to be had."""

import pytest
from cast import REAL_FIX, editing

REAL = editing("editor", REAL_FIX)
WRITERS = "--scope completion"


@pytest.fixture(autouse=True)
def a_fix_to_find(cast):
    cast.proposals = [REAL]


def fix_in(result):
    [item] = (item for item in result["items"] if item["fix"] == REAL_FIX)
    return item


def test_revisions_of_an_essay_are_one_piece_of_evidence(project, essays, iterate):
    essays(2)
    found_on, other = ((project.root / f"essays/essay-{n}.md").read_text() for n in (0, 1))
    project.write("more/retyped.md", found_on.replace(".\n", "!\n"))
    for number in range(7):
        project.write(f"more/revision-{number}.md", other.replace("verily", f"verily{number}"))
    project.json("versus add more")
    item = fix_in(iterate(f"{WRITERS} --essay local__essay-0"))
    assert (item["status"], item["essays_needed"]) == ("needs_sweep", 6)
