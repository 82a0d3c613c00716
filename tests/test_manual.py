"""The manual's examples work as printed."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from assay.config import Settings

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


@pytest.mark.parametrize("example", [example for page in PAGES for example in examples(page, "toml")])
def test_settings_are_valid(example):
    assert Settings.model_validate(tomllib.loads(example)) != Settings()


def test_every_command_and_flag_exists(project):
    lines = [line for page in PAGES for example in examples(page, "sh") for line in example.splitlines()]
    commands = [found for line in lines if (found := re.match(r"assay ((?:versus |fork )?[a-z-]+)([^#]*)", line))]
    assert commands
    for command, rest in (found.groups() for found in commands):
        usage = project.assay(command, "--help")
        assert (usage.code, [flag for flag in re.findall(r"--[a-z-]+", rest) if flag not in usage.out]) == (0, [])
