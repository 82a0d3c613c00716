"""The search on its own, with scores that are worked out from the lines of a prompt."""

import pytest

from assay.iterate.changes import with_edits
from assay.iterate.search import Search, Variant

ROWS = [str(row) for row in range(120)]


class Task:
    """`Cure N.` cures the rows that leave N when divided by 4, and `Harm.` spoils all but the first few."""

    def __init__(self, *rounds):
        self.rounds, self.runs = list(rounds), []

    async def score(self, step, rows):
        for variant, own in rows.items():
            text = variant.settings["prompt"]
            self.runs += [(text, row) for row in own]
            cured = {kind for kind in range(3) if f"Cure {kind}." in text} | {3}
            variant.scores |= {
                row: float(int(row) % 4 in cured and (int(row) < 3 or "Harm." not in text)) for row in own
            }

    async def propose(self, step, parent, failures):
        lines = self.rounds.pop(0) if self.rounds else []
        return [Variant({"prompt": f"{parent.settings['prompt']}\n{line}"}, parent, failures[:3]) for line in lines]

    def allows(self, variant):
        return "Forbidden." not in variant.settings["prompt"]


async def searched(task, rounds=None, **limits):
    search = Search(task, Variant({"prompt": "Answer."}), ROWS, **limits)
    await search.run(rounds)
    return search


async def test_survivors_that_are_best_on_different_rows_are_merged():
    search = await searched(Task(["Cure 0.", "Cure 1.", "Cure 2."]))
    assert sorted(search.leader.settings["prompt"].splitlines()) == ["Answer.", "Cure 0.", "Cure 1.", "Cure 2."]


async def test_losers_are_dropped_after_a_few_rows_and_what_is_not_allowed_never_runs():
    task = Task(["Cure 0.", "Idle.", "Cure 1. Harm.", "Forbidden."])
    search = await searched(task, rounds=1)
    runs = {one.settings["prompt"].splitlines()[-1]: len(one.scores) for one in search.variants[1:]}
    assert (runs.pop("Cure 0.") > 8, runs) == (True, {"Idle.": 3, "Cure 1. Harm.": 8})
    assert [one.settings["prompt"] for one in search.survivors] == ["Answer.\nCure 0.", "Answer."]


@pytest.mark.parametrize("most", [5, 13, 30, 47, 100])
async def test_it_keeps_within_its_runs_and_repeats_none(most):
    task = Task(["Cure 0.", "Cure 1."], ["Cure 2."])
    search = await searched(task, runs=most)
    assert len(set(task.runs)) == len(task.runs) == search.runs <= most


@pytest.mark.parametrize(
    ("text", "after", "merged"),
    [
        ("One. Two.\nOurs.", "One. Two.\nTheirs.", "One. Two.\nOurs.\nTheirs."),
        ("First. Two.", "One. Second.", "First. Second."),
        ("One. Two. Ours.", "One. Between. Two.", "One. Between. Two. Ours."),
        ("One. Ours.", "One. Theirs.", None),
    ],
)
def test_edits_merge_unless_they_change_the_same_sentence(text, after, merged):
    assert with_edits(text, "One. Two.", after) == merged
