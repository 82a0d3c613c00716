"""The flags of `assay eval run` that define an eval, and the definition that they make."""

from collections import Counter
from collections.abc import Collection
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

Entry = dict[str, Any]
"""A candidate, as the eval's file holds it."""

_AGENTS_WITH_NO_MODEL = {"reference", "nothing"}


def _field(meaning: str) -> Any:
    return Option(metavar="FIELD", help=meaning)


def _each(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=f"{meaning} Repeatable.")


@dataclass(frozen=True)
class EvalOptions:
    score: Annotated[
        list[str] | None,
        _each(
            "SCORER",
            "exact, contains, number, choice, f1, json, regex:PATTERN, rubric:FILE, pairwise:FILE, FILE.py:FUNCTION, "
            "tool_calls, quotations, cost or latency. The first is the primary one.",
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
    variants: Annotated[str | None, Option(metavar="FILE", help="Run the workflow's variants in this file.")] = None
    command: Annotated[list[str] | None, _each("CMD", "Reads a row as JSON on stdin, and prints its output.")] = None
    outputs: Annotated[list[str] | None, _each("FIELD", "Holds outputs that were made elsewhere.")] = None
    agent: Annotated[
        list[str] | None,
        _each(
            "NAME",
            "A coding agent, for a folder of tasks or SWE-bench rows: builtin, claude, opencode, pi, "
            "a name in [harnesses], a workflow's folder, reference or nothing.",
        ),
    ] = None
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
        from assay.evals.revisions import revised

        saved = {definitions.file_of(project, name).resolve(): name for name in definitions.names(project)}
        data = saved.get(Path(data).resolve(), data)
        candidates = self._candidates(project, context.meta[FLAG_ORDER])
        if data in saved.values() and not self._starts_afresh(data, candidates):
            base = definitions.load(project, data).model_dump(exclude_defaults=True)
            return self.name or data, self._applied_to(base, revised(base["candidates"], candidates, project), project)
        self._check_is_whole(data, candidates, saved.values())
        name = self.name or _stem(data)
        base = {"data": data if data.startswith("hf:") else _from_root(project, data)}
        with suppress(UsageError):  # The replies that --fresh drew stay in place of the older ones.
            base |= definitions.load(project, name).model_dump(include={"draw", "draw_unfinished"})
        return name, self._applied_to(base, candidates, project)

    def _starts_afresh(self, data: str, candidates: list[Entry]) -> bool:
        """For `data` that names a saved eval: whether it names data too, and these flags make a whole eval of it."""
        lacks_a_model = not self.model and (self.prompt or {*(self.agent or ())} - _AGENTS_WITH_NO_MODEL)
        return bool(_is_data(data) and (self.score or self.agent) and candidates and not lacks_a_model)

    def _check_is_whole(self, data: str, candidates: list[Entry], saved: Collection[str]) -> None:
        """Raises if these flags are not enough for a new eval."""
        is_whole = (self.score or self.agent) and candidates
        if not (is_whole or _is_data(data) or Path(data).suffix):
            raise UsageError(f"There is no file {data}. {unknown_name('eval', data, saved)}")
        again = f" To run the saved eval: assay eval run {quote(_stem(data))}" if _stem(data) in saved else ""
        if self.prompt and not self.model:
            raise UsageError(f"--prompt needs --model.{again}")
        if not (self.score or self.agent):
            raise UsageError(f"Name a scorer, as in --score exact.{again}")
        if not candidates:
            raise UsageError(f"Name something to run, with --model, --workflow, --command or --outputs.{again}")

    def _applied_to(self, base: dict[str, Any], candidates: list[Entry], project: "Project") -> "Definition":
        """`base` has the keys of an eval's file. Each flag that was given replaces its own."""
        from assay.evals.definitions import SOLVED, Definition, needs_a_judge
        from assay.validation import explained

        scorers = [_scorer(project, spec) for spec in self.score or ()] or base.get("scorers", [])
        if any("agent" in entry for entry in candidates) and (self.agent or self.score):
            scorers = list(dict.fromkeys([SOLVED, *scorers]))
        plain = ("input", "target", "id", "group", "replicates", "until_settled", "seed")
        given = {key: getattr(self, key) for key in plain} | {"images": self.image or None}
        changed = base | {key: value for key, value in given.items() if value is not None}
        changed |= {"candidates": self._completed(project, candidates), "scorers": scorers, "judge": self.judge}
        if any(map(needs_a_judge, scorers)):
            # It is written down, so that a change of candidates does not change the judge too.
            changed["judge"] = self.judge or base.get("judge") or next(iter(self.model or ()), None)
        with explained("The flags"):
            return Definition.model_validate(changed)

    def _candidates(self, project: "Project", order: list[str]) -> list[Entry]:
        """In the order of their flags. A model with a prompt stands where the first of the two was given."""

        def given(flag: str) -> list[tuple[int, str]]:
            places = [place for place, name in enumerate(order) if name == flag]
            return list(zip(places, getattr(self, flag) or (), strict=True))

        if self.agent:
            return self._agents(project)
        if any("{{" in given for given in self.prompt or ()):
            raise UsageError("--prompt takes a file. Save the prompt's text in one, and give its name.")
        recipes = [(at, {"prompt": _from_root(project, file)}) for at, file in given("prompt")]
        recipes += [(at, {"workflow": _code(project, flow)}) for at, flow in given("workflow")]
        models = [(at, {"model": model}) for at, model in given("model")]

        placed: list[tuple[list[int], Entry]] = [([at], entry) for at, entry in models + recipes]
        if models and recipes:
            placed = [(sorted([at, also]), model | recipe) for at, model in models for also, recipe in recipes]
        folder = _from_root(project, ".")
        here = {} if folder == "." else {"folder": folder}
        placed += [([at], {"command": command, **here}) for at, command in given("command")]
        placed += [([at], {"outputs": field}) for at, field in given("outputs")]
        return [entry for _, entry in sorted(placed, key=lambda one: one[0])]

    def _completed(self, project: "Project", entries: list[Entry]) -> list[Entry]:
        """With the workflows' knobs and variants, and with names for those that would share one."""
        from assay.engine.workflows.workflow import parse_knobs

        workflows = [entry for entry in entries if "workflow" in entry]
        refuse({"--workflow-arg": self.workflow_arg and not workflows}, "needs --workflow")
        refuse(
            {"--variants": self.variants and len({one["workflow"] for one in workflows}) != 1}, "needs one --workflow"
        )
        refuse({"--prompt": any("prompt" in entry and "model" not in entry for entry in entries)}, "needs --model")
        for entry in workflows:
            entry["knobs"] = entry.get("knobs", {}) | parse_knobs(self.workflow_arg or ())
            if self.variants:
                entry["variants"] = _from_root(project, self.variants)
        if not (self.model or self.prompt or self.variants):
            return entries
        stems = Counter(Path(file).stem for file in {entry["prompt"] for entry in entries if "prompt" in entry})
        models = {entry["model"] for entry in entries if "model" in entry}
        for entry in entries:
            if "prompt" in entry and stems[Path(entry["prompt"]).stem] > 1:
                entry.setdefault("name", f"{entry['model']}:{entry['prompt']}")
            elif "variants" in entry and "model" in entry and len(models) > 1:
                entry.setdefault("name", entry["model"])
        return entries

    def _agents(self, project: "Project") -> list[Entry]:
        """Each agent on each model, except for the two that ask none."""
        others = {"--prompt": self.prompt, "--workflow": self.workflow, "--workflow-arg": self.workflow_arg}
        others |= {"--command": self.command, "--outputs": self.outputs}
        refuse({**others, "--variants": self.variants}, "does not apply with --agent")
        entries: list[Entry] = []
        for agent in self.agent or ():
            if agent in _AGENTS_WITH_NO_MODEL or not self.model:
                entries.append({"agent": agent})
                continue
            is_known = agent in {"builtin", "claude", "opencode", "pi", *project.settings.harnesses}
            is_folder = not is_known and Path(agent).expanduser().is_dir()
            name = _from_root(project, agent) if is_folder else agent
            name = f"./{name}" if is_folder and "/" not in name else name  # The slash tells it from a harness.
            entries += [{"agent": name, "model": model} for model in self.model]
        refuse(
            {"--model": self.model and not any("model" in entry for entry in entries)}, "needs an agent that asks one"
        )
        return entries


def _is_data(data: str) -> bool:
    return data.startswith("hf:") or Path(data).expanduser().exists()


def _stem(data: str) -> str:
    if data.startswith("hf:"):
        return data.partition("@")[0].rpartition("/")[2].replace(":", "-")
    return Path(data).resolve().stem


def _from_root(project: "Project", path: str) -> str:
    return project.shorten(Path(path).expanduser())


def _code(project: "Project", reference: str) -> str:
    file, _, name = reference.rpartition(":")
    is_a_file = file.endswith(".py") and Path(file).expanduser().exists()
    return f"{_from_root(project, file)}:{name}" if is_a_file else reference


def _scorer(project: "Project", spec: str) -> str:
    """With the path of any file that it names starting at the project's root."""
    from assay.evals.definitions import needs_a_judge

    kind, _, file = spec.partition(":")
    if needs_a_judge(spec) and file:
        return f"{kind}:{_from_root(project, file)}"
    return spec if kind == "regex" else _code(project, spec)
