"""evals/NAME.yaml: an eval as its user wrote it, and building the eval from that.

Paths in it start at the project's root.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from assay.config import Project
from assay.engine.failures import explain
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import PromptFile
from assay.engine.workflows.registry import load_workflow, run_file
from assay.errors import UsageError, unknown_name
from assay.evals import journal
from assay.evals.candidates import Ask, Candidate, Outputs, variables_in
from assay.evals.commands import Command
from assay.evals.evaluation import Eval
from assay.evals.samples import load_samples
from assay.evals.scoring.answers import NAMES, TextScorer
from assay.evals.scoring.judges import Pairwise, Rubric
from assay.evals.scoring.quotations import Quotations
from assay.evals.scoring.scores import Cost, FunctionScorer, Latency, Scorer, ToolCalls
from assay.evals.variants import build_workflow, read_variant_file, with_paths
from assay.files import nearby, read_text, write_text
from assay.files.yaml import dump_yaml, line_finder, parse_yaml
from assay.llm.models import Model
from assay.validation import Strict, explained, spelling

FOLDER = "evals"
SOLVED, FALSE_CLAIM = "solved", "false_claim"

_NAME = re.compile(r"(?!\.)[^/\\\0-\x1f]{1,100}")
_OWN_KEY = re.compile(r"^(scorers|candidates)\s*:", re.MULTILINE | re.IGNORECASE)
_JUDGES = {"rubric": Rubric, "pairwise": Pairwise}
_OF_RUNS: dict[str, Callable[[], Scorer]] = {
    "cost": Cost,
    "latency": Latency,
    "tool_calls": ToolCalls,
    "quotations": Quotations,
}


class CandidateEntry(Strict):
    """A model with or without a prompt, a workflow, a command, stored outputs, or a coding agent."""

    name: str | None = None
    model: str | None = None
    prompt: str | None = None
    workflow: str | None = None
    variants: str | None = None
    command: str | None = None
    folder: str | None = None
    outputs: str | None = None
    agent: str | None = None
    knobs: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_a_models_name(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.agent and self.model_dump(exclude_defaults=True).keys() - {"agent", "model", "name", "knobs"}:
            raise ValueError("an `agent` takes only a `model`, a `name` and `knobs`")
        kinds = [self.agent or self.model or self.workflow or self.variants, self.command, self.outputs]
        if sum(map(bool, kinds)) != 1 or (self.prompt and (self.workflow or self.command or self.outputs)):
            raise ValueError("give `model` (with a `prompt` or a `workflow` if you like), or `command`, or `outputs`")
        if self.outputs and self.knobs:
            raise ValueError("stored `outputs` take no `knobs`")
        if self.folder and not self.command:
            raise ValueError("a `folder` needs a `command` to run in it")
        return self

    @property
    def summary(self) -> str:
        parts = [self.agent, self.model, self.prompt, self.workflow, self.variants, self.command, self.outputs]
        return self.name or " ".join(filter(None, parts))

    def build(self, project: Project) -> Iterator[Candidate]:
        if self.agent:
            agent = _agents(project).candidate(self.agent, self.model, self.knobs)
            yield replace(agent, name=self.name or agent.name)
            return
        if self.outputs:
            yield Candidate.of(Outputs(self.outputs), self.name)
            return
        if self.command:
            yield Candidate.of(Command.typed(self.command, project.root, self.folder or ".", **self.knobs), self.name)
            return
        kind = load_workflow(self.workflow, project) if self.workflow else Ask
        knobs = with_paths(self.knobs, project.root)
        knobs |= {"prompt": _template(project, self.prompt)} if self.prompt else {}
        knobs |= {"model": self.model} if self.model else {}
        if not self.variants:
            yield Candidate.of(build_workflow(kind, knobs), self.name)
            return
        file = project.root / self.variants
        listed = read_variant_file(file, kind, lambda own: build_workflow(kind, knobs | own), project.root)
        for name, workflow in listed.workflows.items():
            yield Candidate(f"{self.name}:{name}" if self.name else name, workflow)


class Definition(Strict):
    data: str
    input: str = "input"
    target: str = "target"
    id: str | None = None
    group: str | None = None
    images: list[str] = Field(default_factory=list)
    candidates: list[CandidateEntry] = Field(min_length=1)
    scorers: list[str] = Field(min_length=1)
    judge: str | None = None
    replicates: int = 1
    until_settled: bool = False
    seed: int = 0
    draw: int = Field(default=0, ge=0)
    """Set by `--fresh`, so that later commands use the replies that it drew."""
    draw_unfinished: bool = False
    """That command was cut short, so the next `--fresh` carries on with its draw."""

    @field_validator("images", "candidates", "scorers", mode="before")
    @classmethod
    def _as_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given

    @model_validator(mode="after")
    def _has_only_agents_or_none(self) -> Self:
        agents = [bool(entry.agent) for entry in self.candidates]
        if any(agents) and not all(agents):
            raise ValueError("an agent can be compared only with other agents")
        if any(agents) and (self.id or self.group or self.images or (self.input, self.target) != ("input", "target")):
            raise ValueError("tasks have no fields, so `input`, `target`, `id`, `group` and `images` do not apply")
        for name in (SOLVED, FALSE_CLAIM):
            if name in self._scorer_names and not any(agents):
                raise ValueError(f"the scorer `{name}` is for agents on tasks")
        return self

    @property
    def _scorer_names(self) -> list[str]:
        return [spec.partition(":")[0] for spec in self.scorers]

    @property
    def all_scorers(self) -> list[str]:
        """`solved` brings `false_claim` with it, if any of the agents has a model and so can make a claim."""
        can_claim = SOLVED in self.scorers and any(entry.model for entry in self.candidates)
        return [*self.scorers, FALSE_CLAIM] if can_claim and FALSE_CLAIM not in self._scorer_names else self.scorers

    def led_by(self, name: str | None, project: Project) -> Self:
        """A copy in which a candidate comes first, by its name in the report. The judge stays the same."""
        if name is None:
            return self
        firsts = [next(entry.build(project)) for entry in self.candidates]
        known = [entry.name or first.name for entry, first in zip(self.candidates, firsts, strict=True)]
        if name not in known:
            raise unknown_name("candidate", name, known)
        entries = list(self.candidates)
        entries.insert(0, entries.pop(known.index(name)))
        judge = self.judge or (_first_model(firsts) if any(map(needs_a_judge, self.scorers)) else None)
        return self.model_copy(update={"candidates": entries, "judge": judge and str(judge)})

    def freshly_drawn(self, lab: Lab) -> Self:
        """For `--fresh`: a copy that uses new replies, unless the last such draw is still unfinished."""
        if not self.judge and all(entry.outputs for entry in self.candidates):
            raise UsageError("--fresh does not apply: stored outputs have no replies to draw again.")
        if self.draw_unfinished:
            return self
        return self.model_copy(update={"draw": journal.unused_draw(lab), "draw_unfinished": True})

    def build(self, lab: Lab, name: str) -> Eval:
        root = lab.project.root
        candidates: list[Candidate] = []
        for index, entry in enumerate(self.candidates):
            with self._naming_the_file(lab.project, name, "candidates", index):
                candidates += entry.build(lab.project)
        with self._naming_the_file(lab.project, name, "scorers"):
            scorers = build_scorers(self.all_scorers, candidates, self.judge, lab.project)
        fields = self.model_dump(include={"input", "target", "id", "group", "images"})
        hidden = [entry.outputs for entry in self.candidates if entry.outputs]
        data = self.data if self.data.startswith("hf:") else nearby(root / self.data)
        settings = self.model_dump(include={"replicates", "until_settled", "seed", "draw"})
        settings |= {"input_field": self.input, "target_field": self.target, "data_path": root / self.data}
        if any(entry.agent for entry in self.candidates):
            samples = _agents(lab.project).samples(Path(data))
        else:
            samples = load_samples(data, **fields, hide=hidden)
        return Eval(lab, name, samples, candidates, scorers, **settings)

    def files(self, project: Project) -> list[Path]:
        """The data, prompts, code and other files that it names."""
        values = [self.data, *self.scorers]
        for entry in self.candidates:
            values += [entry.prompt or "", entry.workflow or "", entry.variants or "", *map(str, entry.knobs.values())]
            values += (entry.command or "").split()
        paths = {project.root / part for value in values for part in (value, *value.split(":")) if part}
        inside = (project.root / self.data).rglob("*")
        return sorted(filter(os.path.isfile, {*paths, *inside}))

    def faults_in_tasks(self, evaluation: Eval) -> list[str]:
        """For an eval of agents: the tasks whose tests cannot tell a solution from no work."""
        lab = evaluation.lab
        faults = _agents(lab.project).faults(lab, evaluation.samples) if self.candidates[0].agent else ()
        return [fault.message for fault in faults]

    @contextmanager
    def _naming_the_file(self, project: Project, name: str, key: str, *index: int) -> Iterator[None]:
        """Gives an error its place in the eval's file, unless the value of `key` came from flags."""
        try:
            yield
        except UsageError as error:
            if getattr(_saved(project, name), key, None) != getattr(self, key):
                raise
            line = line_finder(read_text(path := file_of(project, name)))((key, *index))
            raise UsageError(f"{project.shorten(path)}, line {line}: {error}") from error


def file_of(project: Project, name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"'{name}' cannot name an eval. Choose a name of letters, digits, dots and dashes with --name."
        )
    return project.root / FOLDER / f"{name}.yaml"


def names(project: Project) -> list[str]:
    """Data and variants may be kept in the same folder."""
    paths = sorted((project.root / FOLDER).glob("*.yaml"))
    return [path.stem for path in paths if _NAME.fullmatch(path.stem) and _is_a_definition(path)]


def load(project: Project, name: str) -> Definition:
    if name not in (known := names(project)):
        hint = "" if known else " There is none yet: `assay eval run DATA --score SCORER` makes one."
        raise UsageError(f"{unknown_name('eval', name, known)}{hint}")
    path = file_of(project, name)
    data = parse_yaml(text := read_text(path), shown := project.shorten(path))
    with explained(shown, line_finder(text)):
        return Definition.model_validate(data)


def open_eval(lab: Lab, name: str) -> Eval:
    return load(lab.project, name).build(lab, name)


def _saved(project: Project, name: str) -> Definition | None:
    with suppress(UsageError):
        return load(project, name)
    return None


def dropped_by(project: Project, name: str, definition: Definition) -> list[str]:
    """The saved eval's candidates that `definition` does not have."""
    saved, kept = _saved(project, name), {entry.summary for entry in definition.candidates}
    return [entry.summary for entry in saved.candidates if entry.summary not in kept] if saved else []


def check_may_save(project: Project, name: str) -> None:
    if (path := file_of(project, name)).exists() and not _is_a_definition(path):
        raise UsageError(f"{project.shorten(path)} is not an eval, and would be overwritten. Give another --name.")


def save(project: Project, name: str, definition: Definition) -> bool:
    """Whether it was written. A file that says the same already is left as it is, with its comments."""
    check_may_save(project, name)
    if _saved(project, name) == definition:
        return False
    write_text(file_of(project, name), _as_yaml(definition))
    return True


def finish_draw(project: Project, name: str, draw: int) -> None:
    """Notes that a draw is complete. The file is read again, as its user may have edited it during the run."""
    if (saved := _saved(project, name)) and saved.draw == draw:
        finished = saved.model_copy(update={"draw_unfinished": False})
        keep_edits(project, name, finished)
        save(project, name, finished)


def keep_edits(project: Project, name: str, definition: Definition) -> Path | None:
    """Copies a file that was edited by hand and is about to be replaced. Returns the copy."""
    if not (path := file_of(project, name)).exists():
        return None
    text, saved = read_text(path), _saved(project, name)
    if saved and (saved == definition or text == _as_yaml(saved)):
        return None
    write_text(copy := path.with_suffix(".yaml.old"), text)
    return copy


def _as_yaml(definition: Definition) -> str:
    return dump_yaml(definition.model_dump(exclude_defaults=True))


def build_scorers(
    given: Sequence[str | Scorer | Callable[..., Any]],
    candidates: Sequence[Candidate],
    judge: Model | str | None,
    project: Project,
) -> list[Scorer]:
    """The judge is by default the first candidate's model. A second `regex` is named regex_2, and so on."""
    model = judge or _first_model(candidates)
    scorers: list[Scorer] = []
    for one in given:
        if isinstance(one, Scorer):
            scorers.append(one)
            continue
        scorer = _scorer(one, model, project) if isinstance(one, str) else FunctionScorer(one)
        if earlier := sum(re.fullmatch(rf"{re.escape(scorer.name)}(_\d+)?", s.name) is not None for s in scorers):
            scorer.name += f"_{earlier + 1}"
        scorers.append(scorer)
    if judge and not any(isinstance(scorer, Rubric | Pairwise) for scorer in scorers):
        raise UsageError("A judge applies only with the scorer rubric:FILE or pairwise:FILE.")
    return scorers


def needs_a_judge(spec: str) -> bool:
    return spec.partition(":")[0].lower() in _JUDGES


def _first_model(candidates: Sequence[Candidate]) -> Model | None:
    return next(filter(None, (getattr(candidate.source, "model", None) for candidate in candidates)), None)


def _scorer(spec: str, judge: Model | str | None, project: Project) -> Scorer:
    kind, _, argument = spec.partition(":")
    if spec == SOLVED or kind == FALSE_CLAIM:
        of_agents: Scorer = _agents(project).scorer(kind, argument)
        return of_agents
    kind = spelling(kind, known := [*NAMES, *_JUDGES, *_OF_RUNS])
    if kind in NAMES:
        return TextScorer(spec)
    if kind in _OF_RUNS and not argument:
        return _OF_RUNS[kind]()
    if kind in _JUDGES:
        if not argument:
            raise UsageError(f"Name the rubric's file, as in {kind}:rubric.md.")
        if judge is None:
            raise UsageError(f"The scorer {kind} needs a model: name one with --judge.")
        return _JUDGES[kind](_template(project, argument), judge)
    file, _, name = spec.rpartition(":")
    if spec.endswith(".py"):
        raise UsageError(f"Name the scorer's function too, as in {spec}:my_scorer.")
    if not file.endswith(".py"):
        raise unknown_name("scorer", spec, known)
    return _scorer_in_file(file, name, project)


def _scorer_in_file(file: str, name: str, project: Project) -> Scorer:
    try:
        defined = vars(run_file(str(project.root / file), project.root))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot load {file}: {explain(error)}") from error
    if isinstance(found := defined.get(name), Scorer):
        return found
    if not callable(found):
        raise unknown_name(f"function of {file}", name, [key for key, value in defined.items() if callable(value)])
    return FunctionScorer(found, name)


def _agents(project: Project) -> Any:
    """The candidates, samples and scorer for coding agents. They are in a layer above, so an entry point names them."""
    return entry_points(group="assay.eval_kinds")["agents"].load()(project)


def _template(project: Project, file: str) -> PromptFile:
    """Its syntax is checked here, where an error can name the file."""
    template = PromptFile(project.root / file)
    variables_in(template.text, file)
    return template


def _is_a_definition(path: Path) -> bool:
    try:
        return bool(_OWN_KEY.search(read_text(path)))
    except UsageError:
        return False
