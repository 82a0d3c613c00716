"""A change to a workflow, and the configuration that it makes of another."""

import re
from typing import Any, Self, get_args

from pydantic import BaseModel

from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.prompts import PromptFile
from assay.engine.workflows.registry import load_workflow
from assay.engine.workflows.workflow import Workflow, restored
from assay.errors import UsageError
from assay.iterate.specimens import Specimen
from assay.iterate.wording import likeness
from assay.llm.messages import Json
from assay.llm.models import Model
from assay.versus import Judge
from assay.versus.judging import rubrics_for

_SAME_IDEA = 0.8
_MOST_REQUESTS_TIMES = 3


class Setup(BaseModel):
    """A named configuration, in a form that can be stored in an iterate's input."""

    name: str
    reference: str
    settings: Json
    hash: str
    """Not read: it is here so that a workflow whose code has changed makes a new iterate."""

    @classmethod
    def of(cls, config: Config, name: str = "") -> Self:
        return cls(name=name, reference=config.reference, settings=config.settings, hash=config.hash)

    def build(self, lab: Lab) -> Workflow[Any, Any]:
        return restored(load_workflow(self.reference, lab.project), self.settings)


class Change(BaseModel):
    """One of three things: an edit to a stage's instructions, new values of knobs, or a design that needs code."""

    stage: str = ""
    remove: str = ""
    add: str = ""
    knobs: dict[str, str] = {}
    design: str = ""

    @property
    def prompt_knob(self) -> str:
        return f"{self.stage}_prompt_path"

    def resembles(self, other: "Change") -> bool:
        """The same idea, if in slightly other words."""
        texts = zip((self.remove, self.add, self.design), (other.remove, other.add, other.design), strict=True)
        same_target = (self.stage, self.knobs) == (other.stage, other.knobs)
        return same_target and all(likeness(ours, theirs) >= _SAME_IDEA for ours, theirs in texts)

    def edited(self, instructions: str) -> str:
        """What is added takes the place of what is removed, or else goes at the end."""
        if not self.remove:
            if " ".join(self.add.split()) in " ".join(instructions.split()):
                raise UsageError(f"the instructions of {self.stage} say so already")
            return f"{instructions}\n\n{self.add}".strip()
        passage = r"\s+".join(map(re.escape, self.remove.split()))
        text, found = re.subn(passage, lambda _: self.add, instructions, count=1)
        if not found:
            raise UsageError(f"the instructions of {self.stage} do not have the words to be removed")
        if not text.strip():
            raise UsageError(f"it would leave {self.stage} with no instructions")
        return text.strip()


def rebuilt(lab: Lab, specimen: Specimen) -> Workflow[Any, Any] | None:
    """None if its code is no longer to be found."""
    try:
        return specimen.trace.config.rebuild(lab.project)
    except UsageError:
        return None


def reserved_knobs(workflow: Workflow[Any, Any] | None) -> set[str]:
    """Those that take a model or a file, whatever they are called. Only the user sets them."""
    fields = type(workflow).model_fields if workflow else {}
    kinds = {name: (field.annotation, *get_args(field.annotation)) for name, field in fields.items()}
    return {name for name, own in kinds.items() if Model in own or PromptFile in own}


def varied(lab: Lab, base: Specimen, change: Change, name: str) -> Setup:
    """The configuration of `base` with the change. Raises, with the reason, if its knobs cannot make one."""
    config = base.trace.config
    before = config.rebuild(lab.project)
    settings = dict(config.settings)
    if change.design:
        raise UsageError(f"no knob of {config.workflow} does this, so it needs code")
    if change.stage:
        if change.prompt_knob not in type(before).model_fields or not base.at(change.stage):
            raise UsageError(f"{config.workflow} has no knob {change.prompt_knob}, so the edit needs code")
        text = change.edited(base.request(base.at(change.stage)[-1]).system)
        settings[change.prompt_knob] = {"path": f"prompts/{name}.md", "text": text}
    after = restored(type(before), settings, change.knobs)
    if isinstance(after, Judge):
        rubrics_for(lab, [after], ())  # Raises if the model cannot judge in that way.
    if (made := lab.identify(after)).settings_hash == lab.identify(before).settings_hash:
        raise UsageError("it changes nothing")
    if given := base.opening or base.pair:
        requests, usual = (len(workflow.forecast(given) or ()) for workflow in (after, before))
        if requests > _MOST_REQUESTS_TIMES * usual:
            raise UsageError(f"it would make {requests} requests a run in place of {usual}")
    return Setup.of(made, name)
