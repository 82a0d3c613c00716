"""The flags that define an eval, and the definition that they come to."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from assay.cli.options import FLAG_ORDER, refuse
from assay.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from assay.config import Project
    from assay.evals.definitions import Definition

_JUDGED = ("rubric:", "pairwise:")


def _field(meaning: str) -> Any:
    return Option(metavar="FIELD", help=meaning)


def _each(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=f"{meaning} Repeatable.")


@dataclass(frozen=True)
class Defining:
    score: Annotated[
        list[str] | None,
        _each(
            "SCORER",
            "exact, contains, number, choice, f1, json, regex:PATTERN, rubric:FILE, pairwise:FILE, FILE.py:FUNCTION, "
            "tool_calls, cost or latency. The first is the primary one.",
        ),
    ] = None
    name: Annotated[str | None, Option("--name", metavar="NAME", help="By default the data file's stem.")] = None
    input: Annotated[str | None, _field("The input. By default `input`. Any field may be dotted, as in a.b.")] = None
    target: Annotated[str | None, _field("The right answer, which no candidate sees. By default `target`.")] = None
    id: Annotated[str | None, _field("Names each row. By default a hash of its content does.")] = None
    group: Annotated[str | None, _field("Rows that share its value count as one piece of evidence.")] = None
    image: Annotated[list[str] | None, _each("FIELD", "Holds the path of a picture.")] = None
    model: Annotated[list[str] | None, _each("M", "A model, which is run with each prompt and workflow.")] = None
    prompt: Annotated[list[str] | None, _each("FILE", "A Jinja template over the row's fields.")] = None
    workflow: Annotated[list[str] | None, _each("W", "A workflow, as FILE.py:CLASS.")] = None
    workflow_arg: Annotated[list[str] | None, _each("KEY=VALUE", "A knob for each workflow.")] = None
    variants: Annotated[str | None, Option(metavar="FILE", help="Run each variant of the workflow in this file.")] = (
        None
    )
    command: Annotated[list[str] | None, _each("CMD", "Reads a row as JSON on stdin, and prints its output.")] = None
    outputs: Annotated[list[str] | None, _each("FIELD", "Holds outputs that were made elsewhere.")] = None
    judge: Annotated[
        str | None, Option(metavar="M", help="The model for rubric and pairwise. By default the first --model.")
    ] = None
    replicates: Annotated[int | None, Option(metavar="N", help="Runs of each candidate on each row.")] = None
    until_settled: Annotated[
        bool | None,
        Option("--until-settled/--all-rows", help="Stop paying for a candidate once it is decided, or run every row."),
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="Chooses the random order of the rows.")] = None

    def definition(self, project: "Project", data: str, context: typer.Context) -> tuple[str, "Definition"]:
        """The eval's name, and its definition. If `data` names a saved eval, these flags change that one."""
        from assay.evals import definitions
        from assay.validation import explained

        saved = {definitions.file_of(project, name).resolve(): name for name in definitions.names(project)}
        data = saved.get(Path(data).resolve(), data)
        candidates = self._candidates(project, context.meta[FLAG_ORDER])
        is_whole = self.score and candidates
        is_data = data.startswith("hf:") or Path(data).expanduser().exists()
        if data in saved.values() and not (is_data and is_whole):
            name, base = self.name or data, definitions.load(project, data).model_dump()
        elif not (is_data or is_whole or Path(data).suffix):
            raise UsageError(f"There is no file {data}. {unknown_name('eval', data, saved.values())}")
        elif not is_whole:
            lacking = (
                "something to run, with --model, --workflow, --command or --outputs"
                if self.score
                else "a scorer, as in --score exact"
            )
            again = f" To run the saved eval: assay eval run {quote(_stem(data))}" * (_stem(data) in saved.values())
            raise UsageError(f"Name {lacking}.{again}")
        else:
            name = self.name or _stem(data)
            base = {"data": data if data.startswith("hf:") else _from_root(project, data)}
            with suppress(UsageError):  # The replies that --fresh drew stay in place of the older ones.
                base |= definitions.load(project, name).model_dump(include={"draw", "draw_unfinished"})
        plain = ("input", "target", "id", "group", "judge", "replicates", "until_settled", "seed")
        given = {key: getattr(self, key) for key in plain} | {"images": self.image or None}
        given |= {"candidates": candidates or None, "scorers": [_scorer(project, s) for s in self.score or ()] or None}
        with explained("The flags"):
            changed = base | {key: value for key, value in given.items() if value is not None}
            if any(spec.lower().startswith(_JUDGED) for spec in changed["scorers"]):
                # It is written down, so that a change of candidates does not change the judge too.
                changed["judge"] = changed.get("judge") or next(iter(self.model or ()), None)
            elif not self.judge:
                changed["judge"] = None
            return name, definitions.Definition.model_validate(changed)

    def _candidates(self, project: "Project", order: list[str]) -> list[dict[str, Any]]:
        """In the order of their flags. A model with a prompt stands where the first of the two was given."""
        from assay.engine.workflows.workflow import parse_knobs

        def given(flag: str) -> list[tuple[int, str]]:
            places = [place for place, name in enumerate(order) if name == flag]
            return list(zip(places, getattr(self, flag) or (), strict=True))

        refuse({"--workflow-arg": self.workflow_arg and not self.workflow}, "needs --workflow")
        refuse({"--prompt": self.prompt and not self.model}, "needs --model")
        refuse({"--variants": self.variants and len(self.workflow or ()) != 1}, "needs one --workflow")
        of_workflows: dict[str, Any] = {"knobs": parse_knobs(self.workflow_arg or ())}
        of_workflows |= {"variants": _from_root(project, self.variants)} if self.variants else {}
        recipes = [(at, {"prompt": _from_root(project, file)}) for at, file in given("prompt")]
        recipes += [(at, {"workflow": _code(project, flow), **of_workflows}) for at, flow in given("workflow")]
        models = [(at, {"model": model}) for at, model in given("model")]

        placed: list[tuple[list[int], dict[str, Any]]] = [([at], entry) for at, entry in models + recipes]
        if models and recipes:
            placed = [(sorted([at, also]), model | recipe) for at, model in models for also, recipe in recipes]
        folder = _from_root(project, ".")
        here = {} if folder == "." else {"folder": folder}
        placed += [([at], {"command": command, **here}) for at, command in given("command")]
        placed += [([at], {"outputs": field}) for at, field in given("outputs")]
        entries = [entry for _, entry in sorted(placed, key=lambda one: one[0])]

        stems = Counter(Path(file).stem for file in self.prompt or ())
        for entry in entries:
            if "prompt" in entry and stems[Path(entry["prompt"]).stem] > 1:
                entry["name"] = f"{entry['model']}:{entry['prompt']}"
            elif "variants" in entry and len(models) > 1:
                entry["name"] = entry["model"]
        return entries


def _stem(data: str) -> str:
    return (
        data.partition("@")[0].rpartition("/")[2].replace(":", "-")
        if data.startswith("hf:")
        else Path(data).resolve().stem
    )


def _from_root(project: "Project", path: str) -> str:
    return project.shorten(Path(path).expanduser())


def _code(project: "Project", reference: str) -> str:
    file, _, name = reference.rpartition(":")
    return (
        f"{_from_root(project, file)}:{name}"
        if file.endswith(".py") and Path(file).expanduser().exists()
        else reference
    )


def _scorer(project: "Project", spec: str) -> str:
    kind, _, file = spec.partition(":")
    if spec.lower().startswith(_JUDGED) and file:
        return f"{kind}:{_from_root(project, file)}"
    return spec if kind == "regex" else _code(project, spec)
