import pytest


def errors(katas):
    return [(p["line"], p["message"]) for p in katas.json("validate", code=2)["problems"] if p["fatal"]]


def test_the_summary_lines(katas):
    katas.runs("plain", 100)
    assert katas.assay("validate").out.splitlines() == [
        "RQ-demo validated: research/questions/2.6-demo, 2 cells × min_replicates=5 = 10 target runs.",
        "cells at min_replicates: 1/2 · findings: 0 · runs newer than findings: 5",
    ]


def test_cells_are_the_product_of_the_factors_with_the_last_varying_fastest(katas):
    pairs = "[{model: {any: [small, gone]}, workflow: plain}, {model: large, workflow: [tdd, gone]}]"
    factors = f"{{model_x_workflow: {pairs}, kata_base: [life, claims], prompt: [prose]}}"
    katas.study(factors=factors, controls="", outcomes="[code_mass]")
    katas.run("plain", model="gone", kata="claims-prose")
    katas.run("gone", model="large")
    katas.run("tdd", model="large-no-thinking")
    assert [([*cell["factors"].values()], cell["n"]) for cell in katas.json("aggregate")["cells"]] == [
        (["small", "plain", "life", "prose"], 0),
        (["small", "plain", "claims", "prose"], 1),
        (["large", "tdd", "life", "prose"], 1),
        (["large", "tdd", "claims", "prose"], 0),
    ]
    assert katas.json("validate")["problems"] == []


def test_yaml_does_not_reinterpret_names(katas):
    katas.study(factors="{model: [4.10, no]}", controls="{kata_base: life, prompt: prose, workflow: plain}")
    katas.run(model="4.10")
    assert [(c["factors"]["model"], c["n"]) for c in katas.json("aggregate")["cells"]] == [("4.10", 1), ("no", 0)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_readme_as_windows_saves_it(katas, encoding):
    readme = katas.study(question="Größer?")
    readme.write_bytes(("\n" + readme.read_text()).replace("\n", "\r\n").encode(encoding))
    katas.json("aggregate")
    assert "_Größer?_" in katas.read("summary.md")


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ({"outcomes": "[code_mas]"}, 6, "Unknown outcome 'code_mas'. Did you mean 'code_mass'?"),
        ({"factors": "{workflow: [plain, tddd]}"}, 4, "Unknown workflow 'tddd'. Did you mean 'tdd'?"),
        ({"controls": "{kata_base: lif, prompt: prose, model: small}"}, 5, "Did you mean 'life-prose'?"),
        (
            {"controls": "{kata_base: life, prompt: prose, model: smal}"},
            5,
            "Unknown model 'smal'. Did you mean 'small'?",
        ),
        ({"factors": "{workflow: [plain], modle: [large]}"}, 4, "Unknown dimension 'modle'. Did you mean 'model'?"),
        ({"factors": "\n  workflow:\n  - plain\n  - {any: [tdd, plain]}"}, 7, "the one on line 6 both match plain"),
        (
            {"factors": "\n  workflow_x_prompt: [{workflow: tdd, prompt: prose}]\n  workflow: [tdd]"},
            6,
            "workflow already",
        ),
        ({"closd": "done"}, 8, "Unknown key 'closd'. Did you mean 'closed'?"),
        ({"test_list": "[tdd, strct]"}, 8, "No cell has workflow=strct."),
    ],
)
def test_a_mistake_is_named_with_its_line_and_only_warns_when_aggregating(katas, keys, line, message):
    katas.study(**keys)
    assert [at for at, text in errors(katas) if message in text] == [line]
    assert any(message in warning for warning in katas.json("aggregate")["warnings"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outcomes": None, "outcome": "[code_mass]"}, "has no outcomes. Line 7: Unknown key 'outcome'. Did you"),
        ({"min_replicates": "0"}, "line 7: min_replicates must be a whole number"),
        ({"factors": "[a, b]"}, "line 4: factors must hold names with values"),
        ({"factors": "{workflow: []}"}, "line 4: factors.workflow must list at least one level"),
        ({"factors": "{workflow: [{any: []}]}"}, "line 4: factors.workflow needs a value"),
        ({"factors": "{workflow: [a"}, "not valid YAML"),
        ({"controls": "{kata_base: life, model: small}"}, "no factor or control gives the prompt"),
        ({"factors": "\n" + "- " * 600 + "x"}, "limit of 100 levels"),
        ({"task": "essays"}, "line 8: Unknown task 'essays'"),
        ({"factors": str({key: list(range(50)) for key in "abc"})}, "make 125,000 cells, and the limit is 2,000"),
    ],
)
def test_frontmatter_that_makes_no_cells(katas, keys, message):
    katas.study(**keys)
    assert message in katas.json("aggregate", code=2)["error"]
    assert katas.project.json("study status")["studies"][0]["state"] == "invalid"


def test_the_rules_and_routes_are_those_that_init_writes(katas, monkeypatch, tmp_path):
    katas.project.write("experiments/workflows/baseline-oneshot-v1-cc/.claude/settings.json", "{}")
    pair = "{workflow_x_prompt: [{workflow: baseline-oneshot-v1-cc, prompt: %s}]}"
    katas.study(factors=pair % "user-story", controls="{kata_base: life, model: small}")
    assert katas.json("validate")["valid"]

    (katas.project.root / "assay.toml").unlink()
    katas.project.json("init")
    katas.project.configure('[study.models]\nsmall = { model = "haiku" }\nsmall-portkey = { model = "haiku" }')
    [(line, message)] = errors(katas)
    assert (line, "baseline-oneshot-v1-cc with prompt=user-story breaks a rule" in message) == (4, True)
    assert "breaks a rule" in katas.json("plan", code=2)["error"]

    monkeypatch.setenv("HOME", str(tmp_path))
    katas.study(factors=pair % "prose", controls="{kata_base: life, model: small-portkey}")
    assert "need the folder ~/.claude.portkey" in errors(katas)[0][1]
    (tmp_path / ".claude.portkey").mkdir()
    assert "[Portkey routing required — using ~/.claude.portkey profile]" in katas.assay("validate").out


def test_an_id_is_found_in_any_subtree_and_must_match_whole(katas):
    text = katas.read("README.md")
    katas.project.write("research/README.md", "# All our questions\n\nid: RQ-demo\n")
    katas.project.write("research/kata-dev/1-longer/README.md", text.replace("RQ-demo", "RQ-demo-longer"))
    katas.project.write("research/_archive/1-old/README.md", text)
    result = katas.assay("validate")
    assert "validated: research/questions/2.6-demo" in result.out
    assert "also in research/_archive/1-old" in result.err
    assert katas.project.json("study validate research/kata-dev/1-longer")["id"] == "RQ-demo-longer"
    assert "Did you mean 'RQ-demo'?" in katas.project.json("study validate RQ-dmo", code=2)["error"]


def test_a_readme_that_is_not_text_is_named_when_its_study_is_not_found(katas):
    katas.write("README.md", katas.read("README.md") + "\0")
    assert "2.6-demo/README.md is a binary file" in katas.json("validate", code=2)["error"]


def test_the_state_is_read_off_the_data(katas):
    def state():
        [study] = katas.project.json("study status")["studies"]
        return study["state"], study["runs_newer_than_findings"]

    katas.study(status="answered")
    katas.runs("plain", 100)
    assert state() == ("needs runs", 5)
    katas.runs("tdd", 50)
    assert state() == ("needs findings", 10)
    katas.json("findings")
    assert state() == ("answered", 0)
    katas.run("tdd")
    assert state() == ("needs findings", 1)
    katas.run("tdd", top={"ended_at": "2020-01-01T00:00:00Z"})  # An old run, copied in from elsewhere.
    assert state() == ("needs findings", 2)
    katas.study(min_replicates=9, closed='"The route was shut down"')
    assert (state()[0], katas.json("plan")["missing"]) == ("closed", 0)
    assert "is closed (The route was shut down)" in katas.json("run --yes", code=2)["error"]


def test_a_mistake_in_a_workflows_settings_fails_validation_but_not_aggregation(katas):
    katas.study(outcomes="[skip_events]")
    katas.project.write("experiments/workflows/tdd/workflow.toml", "test_lst = true")
    [(line, message)] = errors(katas)
    assert (line, "Did you mean 'test_list'?" in message) == (4, True)
    assert message in katas.json("aggregate")["warnings"]


def test_a_lab_without_settings_is_told_that_no_rule_was_checked(katas):
    assert "assay init" not in katas.assay("validate").err
    (katas.project.root / "assay.toml").unlink()
    assert "no methodology rule or gateway route was checked" in katas.assay("validate").err


def test_a_study_is_found_by_its_id_in_frontmatter_that_is_json(katas):
    keys = '"question": "Q?", "factors": {"workflow": ["tdd"]}, "outcomes": ["code_mass"], "min_replicates": 1'
    controls = '"controls": {"kata_base": "life", "prompt": "prose", "model": "small"}'
    katas.write("README.md", f'---\n{{"id": "RQ-demo", {keys}, {controls}}}\n---\n')
    assert katas.json("validate")["valid"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"life-prose/prompt.md": ""}, "prompt.md is empty"),
        ({"life-prose/kata.toml": 'language = "cobol"'}, "language"),
        (
            {
                "life-verification/runner.json": '{"command": "true"}',
                "life-verification/scenarios/a.input.json": "1",
                "life-verification/scenarios/a.expected.json": "{",
            },
            "a.expected.json",
        ),
        ({"life-verifcation/runner.json": "{}"}, "If life-verifcation is meant, name it life-verification."),
    ],
)
def test_a_broken_kata_fails_validation(katas, files, message):
    for name, text in files.items():
        katas.project.write(f"experiments/katas/{name}", text)
    [(line, found)] = errors(katas)
    assert (line, message in found) == (5, True)
