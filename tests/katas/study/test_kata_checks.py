"""`study validate` on a study's katas. The broken files that it names are in tests/study/test_checks.py."""

import pytest

from support.katas import HIDDEN, SOLUTION

KATAS = "experiments/katas"


def validate(project):
    result = project.assay("study validate RQ-double")
    return result.code, " ".join(result.err.split())


def test_a_misnamed_suite_stops_a_run_too(project, server, kata_lab):
    (project.root / KATAS / "double-verification").rename(project.root / KATAS / "checks")
    for command in ("validate RQ-double", "run RQ-double --yes"):
        result = project.assay(f"study {command}")
        assert (result.code, "If checks is meant, name it double-verification" in " ".join(result.err.split())) == (
            2,
            True,
        )
    assert (kata_lab.folders, server.requests) == ([], [])


def test_a_missing_suite_and_a_file_that_no_agent_gets_are_warned_of(project, kata_lab):
    (project.root / KATAS / "double-verification").rename(project.root / "elsewhere")
    project.write(f"{KATAS}/double-prose/given.py", "")
    code, said = validate(project)
    assert (code, "no run of it will be verified" in said, "No agent is given given.py" in said) == (0, True, True)


def test_a_kata_with_no_prompt_is_an_error(project, kata_lab):
    (project.root / KATAS / "double-prose/prompt.md").unlink()
    code, said = validate(project)
    assert (code, "double-prose" in said) == (2, True)


@pytest.mark.agents
def test_the_reference_must_pass_and_the_starter_must_fail(project, server, kata_lab):
    project.write(f"{KATAS}/double-verification/reference/src/cli.py", SOLUTION)
    code, said = validate(project)
    assert (code, "`reference`: 1 of the 4 scenarios failed. odd:" in said, HIDDEN in said) == (2, True, False), said

    project.write(f"{KATAS}/double-verification/scenarios/odd.expected.json", "0")
    code, said = validate(project)
    assert (code, "double-prose" in said) == (0, False), said

    project.write(f"{KATAS}/double-prose/starter/src/cli.py", SOLUTION)
    code, said = validate(project)
    assert (code, "`nothing`: the hidden tests passed" in said, server.requests) == (2, True, []), said
