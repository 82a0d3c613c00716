"""docs/architecture.md is true of the code."""

import re
from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

from support.reader import ROOT, commands_in, examples

PAGE = ROOT / "docs/architecture.md"


def test_no_module_is_in_an_import_circle():
    graph = grimp.build_graph("assay", cache_dir=None)  # With imports inside functions and under TYPE_CHECKING.
    try:
        TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules}).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def test_every_file_that_the_page_names_exists():
    paths = re.findall(r"`(\w+/[\w/.]*|\w+\.py)`", PAGE.read_text(encoding="utf-8"))
    missing = [path for path in paths if not any((folder / path).exists() for folder in (ROOT, ROOT / "src/assay"))]
    assert missing == ["mine.py"]


def test_a_scorer_a_provider_and_a_workflow_are_added_as_the_page_says(project, server):
    project.write("mine.py", *examples(PAGE, "python"))
    project.configure(examples(PAGE, "toml")[0].replace("http://127.0.0.1:8000", server.url))
    project.write("questions.csv", "input,target\nWhat is the capital of France?,Paris\n")
    server.play("Paris.")
    [candidate] = project.json("", *commands_in(PAGE)[0])["candidates"]
    assert (candidate["scores"]["is_short"]["mean"], len(server.requests)) == (1, 2)
