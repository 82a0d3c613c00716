"""The manual's examples work as printed."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from assay.config import Settings

from support.researcher import researcher

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def test_the_workflow_and_the_program_that_uses_it(project, server):
    workflow, program = examples(ROOT / "docs/workflows.md", "python")
    project.write("my_flow.py", workflow)
    project.write("program.py", program)
    project.add_essays()
    subprocess.run([sys.executable, "program.py"], check=True)
    [command] = examples(ROOT / "docs/workflows.md", "sh")
    assert project.json(command.removeprefix("assay"))["done"] == 1
    assert len(server.requests) == 5


def test_the_research_program(project, server):
    server.script = researcher
    [program] = examples(ROOT / "docs/research.md", "python")
    project.write("notes.md", "# Notes\n\nCongestion fell after the charge began.")
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert "## Answer" in printed and "## Sources" in printed


@pytest.mark.parametrize("example", [example for page in PAGES for example in examples(page, "toml")])
def test_settings_are_valid(example):
    assert Settings.model_validate(tomllib.loads(example)) != Settings()


def test_every_command_and_flag_exists(project):
    lines = [line for page in PAGES for example in examples(page, "sh") for line in example.splitlines()]
    commands = [
        found
        for line in lines
        if (
            found := re.match(
                r"assay ((?:versus |fork |study |skills |db |research (?:workspace )?)?[a-z-]+)([^#]*)", line
            )
        )
    ]
    assert commands
    for command, rest in (found.groups() for found in commands):
        usage = project.assay(command, "--help")
        assert (usage.code, [flag for flag in re.findall(r"--[a-z-]+", rest) if flag not in usage.out]) == (0, [])
