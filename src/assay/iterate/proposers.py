"""Who proposes changes to an eval's candidate: a model that investigates its runs, or a user's function."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from assay.engine.failures import explain
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.registry import run_file
from assay.engine.workflows.tags import escaped
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.errors import UsageError, unknown_name
from assay.evals.data.fields import as_text
from assay.iterate.changes import KnobChange, PromptEdit
from assay.iterate.investigator import Investigation, InvestigatorInput, investigation_forecast
from assay.iterate.traces import TracedRun
from assay.llm.models import Model

_LONGEST_FIELD = 1_500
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
        tagged = zip(_TAGS[1:], map(shortened, parts), strict=True)
        return "\n".join(f"<{tag}>{escaped(text, _TAGS)}</{tag}>" for tag, text in tagged)


Proposer = Callable[[str, Sequence[Example]], Any]


def load_proposer(spec: str, root: Path) -> Proposer:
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
    try:
        inspect.signature(function).bind("prompt", "examples")
    except TypeError as error:
        raise UsageError(f"The proposer {name} must be a function of (prompt, examples).") from error
    proposer: Proposer = function
    return proposer


def shortened(text: str, length: int = _LONGEST_FIELD) -> str:
    """The middle goes, since an answer often comes last."""
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-length // 2 :]}"


class EvalInvestigatorInput(BaseModel):
    workflow: str = ""
    scorer: str = ""
    rubric: str = ""
    prompts: dict[str, str] = {}
    knobs: list[str] = []
    rows: list[InvestigatorInput] = []
    refuted: list[str] = []


class EvalFinding(BaseModel):
    row: int = Field(description="The number of the row that best shows the problem.")
    problem: str = Field(description="What is wrong, in one sentence.")
    fix: str = Field(description="What to change, in one sentence.")
    prompt_edit: PromptEdit | None = None
    knobs: list[KnobChange] = []
    risk: str = Field("", description="What could get worse.")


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
            steps |= (own := {f"row-{number}/{step}": traced.parts(step) for step in sorted(traced.steps)})
            rows.append(dict(row) | {"steps": list(own)})
        investigation = Investigation(run, self.model, _REPORT.returning(EvalReport), steps)
        return await investigation.report({"given": given, "rows": rows})

    def forecast(self, given: EvalInvestigatorInput) -> list[Forecast]:
        return investigation_forecast(self.model, _REPORT)
