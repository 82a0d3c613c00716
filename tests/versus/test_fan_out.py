import pytest

from assay import Lab
from assay.versus import read_variants

from support.server import Say, essayist

FAN_OUT = "versus fan-out variants.yaml --workflow draft_and_edit --model lab/small"
JUDGES = "versus fan-out judges.yaml --workflow reflective_judge --model lab/small"


@pytest.fixture
def four_editors(project):
    entries = ["- {name: baseline, budget: 2, description: As it is.}"]
    for name in ("terse", "warm", "no"):
        project.write(f"prompts/{name}.md", f"Edit: {name}.")
        entries.append(f"- {{name: {name}, budget: 2, editor_prompt_path: prompts/{name}.md}}")
    project.write("variants.yaml", "variants:\n" + "\n".join(entries))


def test_four_editors_at_budget_2_make_7_requests_an_essay(each_database, project, server, four_editors):
    project.add_essays(3)
    result = project.json(FAN_OUT)
    assert (len(server.requests), result["done"], result["warnings"]) == (3 * 7, 12, [])
    assert [result["cost_usd"], result["cost_alone_usd"]] == pytest.approx([3 * 7 * 0.00035, 3 * 16 * 0.00035])
    assert [variant["cost_alone_usd"] for variant in result["variants"]] == pytest.approx([3 * 4 * 0.00035] * 4)
    assert "they cost $0.0168. This paid $0.00." in project.assay(FAN_OUT).out


@pytest.mark.slow
def test_a_dry_run_gives_each_exact_source_id_and_command_and_counts_shared_steps_once(project, server, four_editors):
    project.add_essays(2)
    plan = project.json(f"{FAN_OUT} --dry-run --essay local__essay-2")
    assert (server.requests, plan["planned"]) == ([], 4)
    assert 0.4 < plan["estimate_usd"] / plan["cost_alone_usd"] < 0.55
    printed = project.assay(f"{FAN_OUT} --dry-run --essay local__essay-2").out
    for variant in plan["variants"]:
        assert (variant["command"] in printed, variant["source_id"] in printed) == (True, True)
        assert [run["source_id"] for run in project.json("", *variant["cmd"][1:])["runs"]] == [variant["source_id"]]
    assert (len(server.requests), project.json(f"{FAN_OUT} --essay local__essay-2")["skipped"]) == (7, 4)


def test_a_limit_keeps_the_variants_on_the_same_essays(project, four_editors):
    project.add_essays(3)
    for essay in ("essay-1", "essay-2"):
        runs = project.json(f"{FAN_OUT} --limit 1 --variant terse --variant no")["runs"]
        assert [run["label"].split()[0] for run in runs] == [f"local__{essay}"] * 2


@pytest.mark.slow
def test_variants_go_by_their_names_and_the_baseline_is_remembered(project, four_editors):
    project.add_essays(2)
    variants = project.json(FAN_OUT)["variants"]
    assert project.json("versus judge --model lab/small --contestants baseline,terse")["done"] == 2
    [comparison] = project.json("versus report")["vs_baseline"]
    assert (comparison["baseline"], comparison["source_id"]) == (variants[0]["source_id"], variants[1]["source_id"])
    assert "Difference from terse:" in project.assay("versus report --baseline terse").out


@pytest.mark.parametrize(("flags", "pairs"), [("", 2), ("--contestants human,opus,sonnet", 6), ("--limit 1", 1)])
@pytest.mark.slow
def test_judge_variants_are_locked_to_the_same_pairs_and_share_their_early_stages(project, server, flags, pairs):
    project.add_essays(2)
    project.json("versus complete --model opus --model sonnet")
    project.write("decide.md", "Decide.")
    project.write(
        "judges.yaml",
        "default_contestants: opus, sonnet\nvariants:\n- name: a\n- name: b\n  verdict_prompt_path: decide.md",
    )
    plan = project.json(f"{JUDGES} {flags} --dry-run")
    assert plan["estimate_usd"] < 0.9 * plan["cost_alone_usd"]
    assert project.json("", *plan["variants"][1]["cmd"][1:], "--dry-run")["planned"] == pairs
    result = project.json(f"{JUDGES} {flags}")
    assert (result["done"], result["requests"]) == (2 * pairs, 2 * 4 * pairs)
    assert [row["n_pairs"] for row in project.json("versus report")["agreement"]] == [pairs]
    assert "--limit" in flags or project.json("", *result["variants"][1]["cmd"][1:])["planned"] == 0


def test_a_variant_that_changes_several_knobs_or_none_gets_a_warning(project):
    project.add_essays()
    project.write(
        "variants.yaml",
        "variants:\n- {name: both, n_critics: 3, budget: 5}\n- name: baseline\n- {name: same, budget: 4}",
    )
    warnings = project.assay(f"{FAN_OUT} --dry-run").err
    assert "both changes 2 knobs (budget, n_critics)" in warnings
    assert "same makes the same requests as baseline" in warnings


@pytest.mark.parametrize("workflow", ["draft_and_edit", "reflective_judge"])
def test_each_starter_variant_changes_one_knob_and_init_lays_down_the_same(project, workflow):
    project.json("init --samples")
    with Lab() as lab:
        shipped, copied = (
            read_variants(lab, file, workflow, "opus").variants for file in ("starter", f"variants/{workflow}.yaml")
        )
    assert [len(variant.changes) for variant in shipped] == [0] + [1] * (len(shipped) - 1)
    assert [variant.config.hash for variant in shipped] == [variant.config.hash for variant in copied]
    assert len(shipped) >= 4


@pytest.mark.parametrize(
    ("text", "flags", "reason"),
    [
        (
            "variants:\n- {name: a, n_critic: 3}",
            "",
            "variant 'a': draft_and_edit: Unknown knob 'n_critic'. Did you mean 'n_critics'?",
        ),
        ("variant:\n- name: a", "", "Did you mean 'variants'?"),
        ("variants:\n- name: a\n- name: a", "", "two variants are named 'a'"),
        ("variants:\n- budget: 2", "", "variant 1 needs a `name`"),
        ("variants:\n- {name: a, critic_prompt_path: no.md}", "", "Cannot read no.md"),
        ("variants:\n- {name: a, model: 4.10}", "", "Unknown model '4.10'"),
        ("variants:\n- name: abc", "--variant abd", "Did you mean 'abc'?"),
        ("variants:\n- name: a", "--contestants x,y", "applies only to a judge"),
        ("variants:\n- name: human", "", "names the original"),
        ("variants:\n- name: a", "--model opus", "takes one --model"),
        ("", "", "must have `variants:`"),
    ],
)
def test_a_mistake_in_a_variants_file_is_named(project, server, text, flags, reason):
    project.add_essays()
    project.write("variants.yaml", text)
    assert (reason in project.json(f"{FAN_OUT} {flags}", code=2)["error"], server.requests) == (True, [])


def test_knobs_that_a_budget_leaves_idle_and_a_name_used_again_get_warnings(project):
    project.add_essays()
    project.write("variants.yaml", "variants:\n- name: baseline\n- {name: ruled, with_arbiter: true}")
    assert project.json(f"{FAN_OUT} --budget 1")["warnings"] == [
        "ruled makes the same requests as baseline, so there is nothing to compare."
    ]
    assert "The name baseline will now mean" in project.json(f"{FAN_OUT} --budget 2 --dry-run")["warnings"][0]


@pytest.mark.slow
def test_a_limit_takes_every_replicate_of_the_next_essay_with_work_left(project, four_editors):
    project.add_essays(2)
    project.json(f"{FAN_OUT} --variant terse --essay local__essay-1")
    for done, skipped in [(1, 1), (2, 0), (0, 0)]:
        result = project.json(f"{FAN_OUT} --variant terse --replicates 2 --limit 1")
        assert (result["done"], result["skipped"]) == (done, skipped)


def test_a_limit_counts_a_bad_reply_as_work_left_when_retrying(project, server, four_editors):
    project.add_essays()
    server.play(Say("Cut off", "length"))
    project.json(f"{FAN_OUT} --variant terse", code=1)
    server.script = essayist
    assert project.json(f"{FAN_OUT} --variant terse --limit 1 --retry-failed")["done"] == 1


def test_a_variant_whose_model_is_left_blank_gets_the_commands(project, lab):
    file = project.write("variants.yaml", "variants:\n- name: plain\n  model:\n")
    assert read_variants(lab, file, "draft_and_edit", "lab/small").variants[0].config.model == "lab/small"
