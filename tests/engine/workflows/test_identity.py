"""Identity is computed: it changes with whatever could change a result, and with nothing else."""

import sys

import pytest

from assay import Lab, Workflow
from assay.engine.workflows.registry import load_workflow
from assay.versus import DraftAndEdit

FLOW = '''
import helpers
from assay import Model, Prompt, Run, Workflow

DRAFT = Prompt("Continue: {{ text }}", system="Be brief.")
LIMIT = 3

def tidy(text: str) -> str:
    return helpers.shout(text)[:LIMIT]

class Polish(Workflow[str, str]):
    """Drafts once."""
    model: Model
    rounds: int = 2

    async def execute(self, run: Run, text: str) -> str:
        return tidy(await run.ask("draft", self.model, DRAFT.parsed(lambda reply: reply.strip()), text=text))

class Other(Workflow[str, str]):
    async def execute(self, run, text):
        return "other"
'''
HELPERS = "def shout(text):\n    return text.upper()\n"


@pytest.fixture
def hash_of(project, lab, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(project.root)

    def compute(flow=FLOW, helpers=HELPERS):
        project.write("flow.py", flow)
        project.write("helpers.py", helpers)
        monkeypatch.delitem(sys.modules, "helpers", raising=False)
        return lab.identify(load_workflow("flow.py:Polish", lab.project)(model="lab/small")).hash

    return compute


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Drafts once.", "Another docstring."),
        ("LIMIT = 3", "# A comment.\n\n\nLIMIT = (\n  3\n)"),
        ('"draft", self.model,', "'draft',  # why\n    self.model,"),
        ("def tidy(text: str) -> str:", "def tidy(text):"),
        ('return "other"', 'return "changed"'),
    ],
)
def test_edits_without_effect_keep_the_hash(hash_of, old, new):
    assert old in FLOW
    assert hash_of(FLOW.replace(old, new)) == hash_of()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Continue:", "Go on:"),
        ("Be brief.", "Be long."),
        ("LIMIT = 3", "LIMIT = 4"),
        ("[:LIMIT]", "[LIMIT:]"),
        ("rounds: int = 2", "rounds: int = 3"),
        ('"draft"', '"first"'),
        ("reply.strip()", "reply.title()"),
    ],
)
def test_edits_to_code_prompts_and_defaults_change_the_hash(hash_of, old, new):
    assert hash_of(FLOW.replace(old, new)) != hash_of()


@pytest.mark.parametrize("library", ["string", "jinja2"])
def test_an_edit_to_a_librarys_template_changes_the_hash(hash_of, library):
    flow = f"import {library}\n" + FLOW.replace("LIMIT = 3", f"LIMIT = {library}.Template('Be kind.')")
    assert hash_of(flow) == hash_of(flow) != hash_of(flow.replace("Be kind.", "Be harsh."))


def test_a_helper_in_another_file_is_the_workflows_own_code(hash_of):
    assert hash_of(helpers=HELPERS.replace("upper", "lower")) != hash_of()


def test_every_knob_and_the_snapshot_fork_the_hash(project, lab):
    project.write("prompt.md", "Be harsh.")
    knobs = [{}, {"budget": 8}, {"n_critics": 3}, {"max_rounds": 2}, {"model": "opus"}, {"model": "sonnet@effort=low"}]
    knobs += [{f"{role}_model": "haiku"} for role in ("drafter", "critic", "editor")]
    knobs += [{f"{role}_prompt_path": "prompt.md"} for role in ("drafter", "critic", "editor")]
    hashes = {lab.identify(DraftAndEdit(**{"model": "sonnet", **knob})).hash for knob in knobs}
    hashes.add(lab.identify(DraftAndEdit(model="sonnet"), snapshot="later").hash)
    assert len(hashes) == len(knobs) + 1


def test_a_prompt_file_counts_by_its_contents(project, lab):
    def hash_with(name, text):
        return lab.identify(DraftAndEdit(model="opus", critic_prompt_path=project.write(name, text))).hash

    assert (
        hash_with("a.md", "Be harsh.\nVery.")
        == hash_with("b.md", "\ufeffBe harsh.\r\nVery.\r\n")
        != hash_with("a.md", "Be kind.")
    )


def test_a_model_counts_by_its_resolved_id_and_settings_but_not_its_price(project):
    def hash_with(model, toml=""):
        project.write("assay.toml", toml)
        with Lab() as lab:
            return lab.identify(DraftAndEdit(model=model)).hash

    plain = hash_with("opus")
    assert plain == hash_with("claude-opus-5-6") == hash_with("opus", "[models.opus]\nprice = {input = 1, output = 1}")
    assert plain != hash_with("opus", "[models.opus]\neffort = 'max'")
    assert plain != hash_with("opus", "[aliases]\nopus = 'claude-opus-4-7'")


@pytest.mark.slow
def test_the_hash_is_the_same_in_another_process(project, lab):
    project.add_essays()
    out, _ = project.spawn("versus complete --orch draft_and_edit --model opus --dry-run").communicate()
    assert f"orch:draft_and_edit:claude-opus-5-6:c{lab.identify(DraftAndEdit(model='opus')).hash[:8]}" in out


def test_code_with_no_source_file_is_still_told_apart(lab):
    def typed_at_a_prompt(answer):
        scope = {"__name__": "__main__"}
        exec(f"import assay\nclass Flow(assay.Workflow):\n async def execute(self, run, text): return {answer}", scope)
        return lab.identify(scope["Flow"]()).hash

    assert typed_at_a_prompt(1) == typed_at_a_prompt(1) != typed_at_a_prompt(2)


def test_the_hash_does_not_depend_on_which_annotations_typing_has_cached(lab):
    def hash_with(first, second):
        class Flow(Workflow[str, str]):
            a: first
            b: second

            async def execute(self, run, text): ...

        return lab.identify(Flow(a=[], b=[])).hash

    shared = list[int]
    assert hash_with(shared, shared) == hash_with(list[int], list[int]) != hash_with(list[int], list[str])


def test_code_that_was_loaded_before_an_edit_does_not_pass_for_the_new_code(project, lab):
    loaded = []
    for word in ("old", "newer"):
        project.write("says.py", FLOW.replace("import helpers", "").replace('"other"', repr(word)))
        loaded.append(load_workflow("says.py:Other", lab.project)())
    hashes = [lab.identify(workflow).hash for workflow in loaded]
    assert hashes[0] != hashes[1]


def test_files_of_one_name_keep_their_own_references(project, lab):
    names = [f"{folder}/says.py:Other" for folder in "ab"]
    for name in names:
        project.write(name.partition(":")[0], FLOW.replace("import helpers", ""))
    loaded = [load_workflow(name, lab.project)() for name in names]
    assert [lab.identify(workflow).reference for workflow in loaded] == names
