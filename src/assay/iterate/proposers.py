"""Who proposes changes to an eval's candidate: a model that investigates its runs, or a user's function."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from assay.engine.failures import explain
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.registry import run_file
from assay.engine.workflows.tags import escaped
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.errors import AssayError, UsageError, unknown_name
from assay.evals.data.fields import as_text
from assay.iterate.changes import Change, KnobChange, OptionalText, PromptEdit, unwrapped
from assay.iterate.investigator import Investigation, InvestigatorInput, investigation_forecast, shortened
from assay.iterate.traces import TracedRun
from assay.llm.models import Model

_LONGEST_FIELD = 1_500
_FAILURES_IN_A_BATCH = 2
FROM_PYTHON = "the function "
_TAGS = ("row", "input", "output", "target", "score", "reason")

_prompt = prompts_beside(__file__)


@dataclass(frozen=True)
class Example:
    """How the prompt did on one row, as a proposer is shown it. `example["score"]` works too."""

    input: Any
    output: Any
    target: Any
    score: float
    feedback: str
    """The scorer's reason. A pairwise scorer's comes with the rival's output."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def in_tags(self, task: str) -> str:
        """For a model. `task` is the input as text."""
        parts = (task, as_text(self.output), as_text(self.target), f"{self.score:g}", self.feedback)
        tagged = zip(_TAGS[1:], (shortened(part, _LONGEST_FIELD) for part in parts), strict=True)
        return "\n".join(f"<{tag}>{escaped(text, _TAGS)}</{tag}>" for tag, text in tagged)


Proposer = Callable[[str, Sequence[Example]], Any]


class NamedProposer(str):
    """A function passed from Python. Only its name can be stored, so only its own program can resume with it."""

    function: Proposer


def named_proposer(given: str | Proposer | None) -> str | None:
    if given is None or isinstance(given, str):
        return given
    if not callable(given):
        raise ValueError("it must be a function of (prompt, examples), or FILE.py:FUNCTION")
    named = NamedProposer(f"{FROM_PYTHON}{getattr(given, '__name__', type(given).__name__)}")
    named.function = given
    return named


def load_proposer(spec: str, root: Path) -> Proposer:
    function = spec.function if isinstance(spec, NamedProposer) else _from_file(spec, root)
    try:
        inspect.signature(function).bind("prompt", "examples")
    except TypeError as error:
        raise UsageError(f"The proposer {spec} must be a function of (prompt, examples).") from error
    return function


async def call_proposer(proposer: Proposer, prompt: str, examples: Sequence[Example]) -> str:
    try:
        text = await asyncio.to_thread(proposer, prompt, examples)
        text = await text if inspect.isawaitable(text) else text
    except Exception as error:
        raise AssayError(f"The proposer raised {explain(error)}") from error
    if not isinstance(text, str):
        raise AssayError(f"A proposer returns the new prompt's text, not {text!r:.60}.")
    return unwrapped(text.strip(), prompt)


def batches_of(failures: Sequence[str], most: int) -> list[list[str]]:
    """A few failures for each call of a proposer. If there are too few to go round, the batches overlap."""
    size = min(_FAILURES_IN_A_BATCH, len(failures))
    starts = range(0, len(failures), size if len(failures) >= size * most else 1)
    return [list(islice(cycle(failures), start, start + size)) for start in starts[:most]]


def _from_file(spec: str, root: Path) -> Proposer:
    if spec.startswith(FROM_PYTHON):
        raise UsageError(f"The proposer, {spec}, was passed by a program. To carry on, run that program again.")
    file, _, name = spec.rpartition(":")
    if not (file.endswith(".py") and name):
        raise UsageError(f"A proposer is given as FILE.py:FUNCTION, not as '{spec}'.")
    try:
        defined = vars(run_file(file, root))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot load {file}: {explain(error)}") from error
    if not callable(function := defined.get(name)):
        raise unknown_name(f"function of {file}", name, [key for key, value in defined.items() if callable(value)])
    proposer: Proposer = function
    return proposer


class EvalInvestigatorInput(BaseModel):
    workflow: str = ""
    about: str = ""
    """The first paragraph of its docstring."""
    scorer: str = ""
    mean: str = ""
    rubric: str = ""
    prompts: dict[str, str] = {}
    uses: dict[str, list[str]] = {}
    """The steps that each prompt is sent in."""
    knobs: list[str] = []
    labels: list[str] = []
    rows: list[InvestigatorInput] = []
    refuted: list[str] = []
    rejected: list[str] = []


class EvalFinding(BaseModel):
    row: int = Field(description="The number of the row that best shows the problem.")
    problem: str = Field(description="What is wrong, in one sentence.")
    fix: str = Field(description="What to change, in one sentence.")
    prompt_edit: PromptEdit | list[PromptEdit] | None = None
    knobs: list[KnobChange] | None = None
    risk: OptionalText = Field("", description="What could get worse.")

    def changes(self) -> list[Change]:
        """To be made together. The knobs count only if no prompt is edited."""
        edits = self.prompt_edit if isinstance(self.prompt_edit, list) else [self.prompt_edit]
        if to_prompts := [change for edit in edits if (change := Change.proposed(edit, None))]:
            return to_prompts
        to_knobs = Change.proposed(None, self.knobs)
        return [to_knobs] if to_knobs else []


class EvalReport(BaseModel):
    findings: list[EvalFinding] = Field(description="At most four, the most valuable first.")


_REPORT = Prompt(_prompt("eval_investigator_input"), system=_prompt("eval_investigator"), words=1200)


class EvalInvestigator(Workflow[EvalInvestigatorInput, EvalReport]):
    """It sees several rows at once, to find what they have in common."""

    model: Model

    async def execute(self, run: Run, given: EvalInvestigatorInput) -> EvalReport:
        rows, steps = [], dict[str, dict[str, str]]()
        for number, row in enumerate(given.rows, 1):
            traced = TracedRun(Lab.of(run).trace(row.run_id))
            steps |= (own := {f"row-{number}/{step}": traced.parts(step) for step in traced.steps})
            rows.append(dict(row) | {"steps": list(own)})
        investigation = Investigation(run, self.model, _REPORT.returning(EvalReport), steps)
        return await investigation.report({"given": given, "rows": rows})

    def forecast(self, given: EvalInvestigatorInput) -> list[Forecast]:
        return investigation_forecast(self.model, _REPORT)
