"""The search on its own, with scores that are worked out from the lines of a prompt."""

from statistics import fmean

import pytest
from beside_gepa import ours

from assay.iterate.changes import with_edits
from assay.iterate.effects import fit_effects
from assay.iterate.proposers import batches_of
from assay.iterate.search import Proposal, RunLimit, Search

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

    def allows(self, settings):
        return not ("Cure 0." in settings["prompt"] and "Cure 1. Or not." in settings["prompt"])


async def searched(task, limit=None, rewrite=False):
    search = Search(task, {"prompt": "Answer."}, ROWS, limit or RunLimit())
    while task.rounds and (failures := await search.failures("step", 8)):
        leader = search.leader
        kept = "" if rewrite else f"{leader.settings['prompt']}\n"
        await search.try_out("step", [Proposal(leader, {"prompt": kept + one}, failures) for one in task.rounds.pop(0)])
    await search.finish("step")
    return search


def leading(search):
    return sorted(search.leader.settings["prompt"].splitlines())


async def test_changes_that_help_different_rows_are_merged():
    search = await searched(Task(["Cure 0.", "Cure 1.", "Cure 2."]))
    assert leading(search) == ["Answer.", "Cure 0.", "Cure 1.", "Cure 2."]
    for _ in range(3):  # The first estimates are drawn towards 0.
        await search.finish("again")
    assert [one.effect.gain for one in search.proposals] == pytest.approx([0.25] * 3, abs=0.1)


async def test_losers_are_dropped_after_a_few_rows():
    task = Task(["Cure 0.", "Idle.", "Cure 1. Harm."])
    search = await searched(task)
    assert leading(search) == ["Answer.", "Cure 0."]
    assert sum("Idle." in text for text, _ in task.runs) == len(search.proposals[1].failures) < 12
    assert search.proposals[2].effect.z < -2
    runs = len(task.runs)
    await search.finish("again")
    assert not [text for text, _ in task.runs[runs:] if "Harm." in text]


async def test_a_change_that_proves_harmful_is_taken_out_of_the_leader_again():
    class LateHarm(Task):
        """`Mixed.` cures a quarter of the rows that the first race takes, and spoils the later ones."""

        async def score(self, step, rows):
            await super().score(step, rows)
            for variant in (one for one in rows if "Mixed." in one.settings["prompt"]):
                for row in rows[variant]:
                    variant.scores[row] += (int(row) % 4 == 1) if int(row) < 24 else -1

    search = Search(LateHarm(), {"prompt": "Answer."}, ROWS, RunLimit())
    for line, expected in (("Mixed.", ["Answer.", "Mixed."]), ("Cure 0.", None), ("Cure 2.", None)):
        failures, leader = await search.failures("step", 8), search.leader
        await search.try_out("step", [Proposal(leader, {"prompt": f"{leader.settings['prompt']}\n{line}"}, failures)])
        assert expected in (None, leading(search))
    await search.finish("step")
    assert leading(search) == ["Answer.", "Cure 0.", "Cure 2."]


async def test_of_rewrites_that_cannot_be_merged_the_best_leads_and_is_built_on():
    rounds = ["Use Cure 0.", "Try Cure 0.Cure 1."], ["All of Cure 0.Cure 1.Cure 2."]
    assert leading(await searched(Task(rounds[0]), rewrite=True)) == [rounds[0][1]]
    assert leading(await searched(Task(*rounds), rewrite=True)) == rounds[1]


@pytest.mark.parametrize(("rewrite", "wanted"), [(False, 4), (True, 2)])
async def test_after_a_round_of_rivals_it_wants_fewer_proposals(rewrite, wanted):
    search = await searched(Task(["Use Cure 0.", "Try Cure 1.", "See Cure 2."]), rewrite=rewrite)
    assert (search.proposals_wanted(4), search.proposals_wanted(1)) == (wanted, 1)


async def test_a_change_is_still_raced_when_the_one_that_it_needs_no_longer_is():
    search = await searched(Task(["Use Cure 0."], ["All of Cure 0.Cure 1."]), rewrite=True)
    first, second = search.proposals
    assert second.needs == {first}
    first.cured = 0  # As after it was proposed again, and did worse on those rows.
    await search.try_out("again", [])
    assert leading(search) == ["All of Cure 0.Cure 1."]


async def test_a_change_that_the_leader_has_already_is_no_second_change():
    task = Task(["Cure 0."], ["Cure 0."])
    search = await searched(task)
    assert (len(search.proposals), max(text.count("Cure 0.") for text, _ in task.runs)) == (1, 1)


async def test_a_change_that_is_proposed_twice_is_screened_on_the_failures_of_both():
    search = Search(Task(), {"prompt": "Answer."}, ROWS, RunLimit())
    await search.failures("step", 4)
    cure = {"prompt": "Answer.\nCure 0."}
    await search.try_out("step", [Proposal(search.leader, cure, rows) for rows in (["0", "1"], ["1", "2"])])
    assert [(one.screened, one.cured) for one in search.proposals] == [(3, 1)]


@pytest.mark.parametrize(
    ("failures", "batches"), [("abcdefg", ["ab", "cd", "ef"]), ("abc", ["ab", "bc", "ca"]), ("a", ["a"])]
)
def test_a_proposers_batches_overlap_only_if_failures_are_few(failures, batches):
    assert batches_of(failures, 3) == list(map(list, batches))


async def test_changes_that_are_not_allowed_together_never_run_together():
    task = Task(["Cure 0.", "Cure 1. Or not."])
    assert len((await searched(task)).leader.changes) == 1
    assert all(task.allows({"prompt": text}) for text, _ in task.runs)


@pytest.mark.parametrize("most", [5, 13, 30, 47, 100])
async def test_it_keeps_within_its_runs_and_repeats_none(most):
    task = Task(["Cure 0.", "Cure 1."], ["Cure 2."])
    search = await searched(task, RunLimit(most, most // 3, most // 2))
    assert len(set(task.runs)) == len(task.runs) == search.runs <= most - search.runs_kept <= most - most // 3


@pytest.mark.parametrize("usual", [-0.1, 0.1])
def test_a_change_that_has_not_been_run_is_expected_to_do_as_most_others_do(usual):
    rows = [[[([], row % 2), ([change], row % 2 + usual)]] for row in range(10) for change in range(20)]
    assert fit_effects(rows, [0.001] * 21).of([20]).gain / usual == pytest.approx(0.7, abs=0.3)


def test_runs_that_shared_their_early_stages_count_for_less_on_a_change_to_those():
    def plot(row, early):
        return [(early + last, (row * 7 + len(early) + 2 * len(last) + n) % 3) for n in range(4) for last in ([], [1])]

    shared = fit_effects([[plot(row, []), plot(row, [0])] for row in range(300)], [0.001] * 2)
    apart = fit_effects([[plot(row, []) + plot(row, [0])] for row in range(300)], [0.001] * 2)
    assert shared.of([0]).error > 1.5 * apart.of([0]).error
    assert shared.of([1]).error == pytest.approx(apart.of([1]).error, rel=0.05)


class Stages:
    """Of twelve kinds of row, the first six fail until a prompt has their cure."""

    async def score(self, step, rows):
        for variant, own in rows.items():
            text = " ".join(variant.settings.values())
            variant.scores |= {row: float(int(row) % 12 >= 6 or f"Cure {int(row) % 12}." in text) for row in own}

    def allows(self, settings):
        return True


async def test_cures_in_an_early_stage_are_built_on_and_a_perfect_leader_is_not_run_on_every_row():
    rows = [str(row) for row in range(600)]
    search = Search(Stages(), {"plan": "Plan.", "answer": "Answer."}, rows, RunLimit(1_000, 200, 700))
    search.last_stage, rounds = ["answer"], 0
    while failures := await search.failures("step", 4):
        leader, rounds = search.leader, rounds + 1
        plan = f"{leader.settings['plan']}\nCure {int(failures[0]) % 12}."
        await search.try_out("step", [Proposal(leader, {**leader.settings, "plan": plan}, failures[:1])])
    assert (rounds, len(search.leader.changes), search.leader_is_perfect) == (6, 6, True)
    assert len(search.leader.scores) == search.runs_kept // 2 == 130


@pytest.mark.slow
async def test_on_three_simulated_stages_it_gains_with_under_60_percent_of_the_calls():
    found = [await ours("several add up", 1_000, seed, stages=3) for seed in range(20)]
    assert sum(one.calls for one in found) <= 0.6 * 3 * sum(one.runs for one in found)
    assert fmean(one.true_gain * one.confirmed for one in found) >= 0.12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "rewrites", "least"),
    [("several add up", False, 0.15), ("some harm", False, 0.05), ("several add up", True, 0.15)],
)
async def test_on_simulated_tasks_it_finds_and_confirms_a_gain(task, rewrites, least):
    found = [await ours(task, 1_000, seed, rewrites=rewrites) for seed in range(10)]
    assert fmean(one.true_gain * one.confirmed for one in found) >= least


@pytest.mark.parametrize(
    ("text", "after", "merged"),
    [
        ("One. Two.\nOurs.", "One. Two.\nTheirs.", "One. Two.\nOurs.\nTheirs."),
        ("First. Two.", "One. Second.", "First. Second."),
        ("One. Two. Ours.", "One. Between. Two.", "One. Between. Two. Ours."),
        ("One. Ours.", "One. Theirs.", None),
        ("One. Two. rule12", "One. Two. rule1", "One. Two. rule12 rule1"),
        ("One. Two.\nSame.\nOurs.", "One. Two.\nSame.", "One. Two.\nSame.\nOurs."),
    ],
)
def test_edits_merge_unless_they_change_the_same_sentence(text, after, merged):
    assert with_edits(text, "One. Two.", after) == merged
