"""The manual's examples work as printed."""

import csv
import json
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from itertools import takewhile

import pytest

from assay.cli.app import root_command
from assay.config import Settings

from support import reference, tutorial
from support.project import essay
from support.reader import ROOT, Reader, commands_in, examples
from support.researcher import researcher
from support.server import Say

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def printed_by(program):
    return subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout


def test_the_readmes_first_screen(project, server):
    project.configure('[aliases]\nlocal = "lab/small"')
    project.json("init --samples")
    [shown] = examples(ROOT / "README.md", "console")
    for name, text in re.findall(r"^\$ (?:cat|head -\d) (\S+)[^\n]*\n(.*?)(?=^\$)", shown, re.MULTILINE | re.DOTALL):
        assert (project.root / "tickets" / name).read_text().startswith(text.strip())
        project.write(name, (project.root / "tickets" / name).read_text())
    rows = list(csv.DictReader((project.root / "tickets.csv").read_text().splitlines()))

    def script(request):  # Right as often as the embedded model is.
        right = [row["target"] for row in rows[:61] if f"{row['input']}\nCity:" in request.text]
        return Say(right[0] if right else "It is hard to say.")

    server.script = script
    command, _, verdict = shown.partition("$ assay ")[2].partition("\n")
    printed = " ".join(project.assay(command).out.split())
    assert " ".join(verdict.split()).removesuffix(".") in printed  # A model with a price goes on to its cost.


def test_the_readmes_way_from_ones_own_file_to_a_fork_and_a_gate(project, server):
    [settings] = examples(ROOT / "README.md", "toml")
    project.write("assay.toml", settings.replace("http://127.0.0.1:8000", server.url))
    project.write("rows.csv", "question,answer\n" + "".join(f"Is {n} small?,yes\n" for n in range(12)))
    project.write("old.md", "{{ question }}")
    project.write("new.md", "Answer briefly: {{ input }}")
    server.script = lambda request: "Yes, it is." if re.search(r"briefly.* \d |fully", request.text) else "No."
    ids, screens = {}, []
    for words in commands_in(ROOT / "README.md"):
        screens.append(" ".join(" ".join(project.on_screen("", *(ids.get(word, word) for word in words))).split()))
        step = screens[-1].rpartition("assay ")[2].split()
        ids |= {"RUN": step[1]} if step[0] == "trace" else {"EXCHANGE": step[2]} if step[1] == "show" else {}
    compared, _, forked, *_, checked = screens
    assert "lab/NAME:new is better than lab/NAME:old on contains by 83.3 points" in compared
    assert "{+Yes, it is.+}" in forked and checked.startswith("Passed")


@pytest.mark.slow
def test_the_workflow_and_the_program_that_uses_it(project, server):
    workflow, _, program = examples(ROOT / "docs/workflows.md", "python")
    project.write("my_flow.py", workflow)
    printed_by(program)
    project.write("questions.csv", "input,target\nWhere is the Louvre?,Paris\n")
    server.play("Paris")
    [command] = commands_in(ROOT / "docs/workflows.md")
    assert project.json("", *command)["done"] == 1
    assert len(server.requests) == 5


@pytest.mark.slow
def test_the_versus_program(project, server):
    server.script = lambda request: Say(
        "A slightly preferred" if "Continuation A" in request.text else "<continuation>And so it ends.</continuation>"
    )
    project.write("essays/debt.md", essay(9))
    assert printed_by(*examples(ROOT / "docs/versus.md", "python")) == "0.5\n"


def test_the_agent_with_tools(project, server):
    def script(request):
        has_result = "shipped on Monday" in json.dumps(request.body)
        return Say("It has shipped.") if has_result else Say("", calls=(("order_status", '{"number": 1001}'),))

    server.script = script
    project.write("my_agent.py", examples(ROOT / "docs/workflows.md", "python")[1])
    project.write("orders.csv", "input,target\nWhere is 1001?,shipped\n")
    report = project.json("eval run orders.csv --workflow my_agent.py:Support --model lab/small --score contains")
    assert report["candidates"][0]["scores"]["contains"]["mean"] == 1


@pytest.mark.slow
def test_the_tutorial(project, server):
    project.configure('[aliases]\nlocal = "lab/small"')
    server.script = tutorial.like_the_embedded_model
    compared, best = tutorial.follow(lambda *words: project.json("", *words))
    assert (compared["comparisons"][0]["difference"], best["n"]) == (0.6, 46)
    first_eval = next(words for words in commands_in(tutorial.PAGE) if words[0] == "eval")
    assert project.on_screen("init --samples")[-1].split()[1:] == first_eval


@pytest.mark.slow
def test_the_research_program(project, server):
    server.script = researcher
    [program] = examples(ROOT / "docs/research.md", "python")
    project.write("notes.md", "# Notes\n\nCongestion fell after the charge began.")
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert "## Answer" in printed and "## Notes" in printed


@pytest.mark.slow
def test_the_evals_page(project, server):
    page = ROOT / "docs/evals.md"
    reader = Reader(project, server, "evals")
    project.json("init --samples")
    server.play("Paris")
    for words in commands_in(page):
        reader.type(words)
    project.write("evals/tickets.yaml", *examples(page, "yaml"))
    assert len(project.json("eval run tickets")["candidates"]) == 3
    program = "\n".join([*examples(page, "python"), "print(evaluate('tickets/tickets.csv', plain, Calls()))"])
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert "Undecided: strict differs from plain" in printed and "on calls" in printed


@pytest.mark.parametrize("example", [example for page in PAGES for example in examples(page, "toml")])
def test_settings_are_valid(example):
    assert Settings.model_validate(tomllib.loads(example)) != Settings()


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_reference_is_current(page):
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == reference.PAGES[page](), "Run `make docs`."


def test_the_reference_names_every_flag_and_public_name():
    commands, python = (write() for write in reference.PAGES.values())
    for name, command in reference.leaves(root_command(), ""):
        flags = {flag for one in command.params if not getattr(one, "hidden", False) for flag in one.opts}
        section = re.search(rf"^#+ `{name.strip()}[ `].*?(?=^#|\Z)", commands, re.MULTILINE | re.DOTALL)[0]
        everywhere = commands.partition("## `")[0]
        assert {flag for flag in flags if flag.startswith("--")} <= set(re.findall(r"--[\w-]+", section + everywhere))
    for package in reference.PACKAGES:
        section = python.partition(f"## {package}\n")[2].partition("\n## ")[0]
        assert set(import_module(package).__all__) <= set(re.findall(r"`(\w+)", section))


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, page.parent / file if file else page, anchor)
        for page in [*PAGES, ROOT / "examples/README.md"]
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    ]
    assert [one for one in links if not one[1].exists() or (one[2] and one[2] not in anchors(one[1]))] == []
    assert {target for page, target, _ in links if page == PAGES[0]} >= set(PAGES[1:])


def test_every_command_and_flag_exists(project):
    lines = [line for page in PAGES for line in commands_in(page)]
    assert lines
    for words in lines:
        usage = project.assay("", *takewhile(lambda word: re.fullmatch("[a-z][a-z-]*", word), words), "--help")
        flags = [word for word in takewhile(lambda word: word != "--", words) if word.startswith("--")]
        assert (usage.code, [flag for flag in flags if flag not in usage.out]) == (0, []), words


@pytest.mark.slow
def test_the_extensions(project, server):
    page = ROOT / "docs/extending.md"
    project.configure("\n".join(examples(page, "toml")))
    project.write("headline.py", *examples(page, "python"))
    project.write("research/1-hedges/README.md", *examples(page, "yaml"))
    project.add_essays(2)
    server.play(f"<continuation>Perhaps {'word ' * 25}perhaps.</continuation>")
    _, study = (project.json("", *words) for words in commands_in(page))
    assert [cell["outcomes"]["hedges"]["mean"] for cell in study["aggregate"]["cells"]] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["assistants", "forks", "iterate", "recording", "research", "runs", "store", "studies", "variants", "versus"],
)
def test_a_pages_commands_run_in_order(project, server, name):
    reader = Reader(project, server, name)
    lines = commands_in(ROOT / f"docs/{name}.md")
    assert lines
    for words in lines:
        reader.type(words)
