"""What an eval compares: a prompt on a model, any other workflow, or a column of stored outputs."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from assay.engine.failures import BadReply
from assay.engine.workflows.jobs import adapters, declared_types
from assay.engine.workflows.prompts import Prompt, PromptFile
from assay.engine.workflows.workflow import Forecast, Run, Workflow, plain_name
from assay.errors import UsageError, unknown_name
from assay.evals.data.conversations import as_request
from assay.evals.data.fields import as_text, lookup
from assay.evals.data.images import with_images
from assay.evals.samples import Sample
from assay.llm.messages import Image, Json, Request, Tool
from assay.llm.models import Model
from assay.text import split_words
from assay.validation import explained

TYPICAL_ANSWER_WORDS = 200
"""For the first estimate. Later ones go by what past runs cost."""

_MISSING = object()
_CACHE_MARKS = {"cache", "shared"}


class Ask(Workflow[Any, str]):
    """One call to a model. The prompt is a Jinja template over the row; without one, the input is sent as it is."""

    model: Model
    prompt: str | PromptFile | None = None
    system: str | PromptFile | None = None
    tools: tuple[Tool, ...] = ()
    """Offered to the model, for `ToolCalls` to score. They are not run."""

    @property
    def template(self) -> str | None:
        return self.prompt.text if isinstance(self.prompt, PromptFile) else self.prompt

    def select(self, input: Any, fields: Json) -> Any:
        return input if self.template is None else values_for(self.template, fields, input=input)

    def request(self, given: Any, fields: Json | None = None) -> Request:
        given = with_images(given)
        request = as_request(given) if self.template is None else filled(Prompt(self.template), given, fields or {})
        if not (self.system or self.tools):
            return request
        system = "\n\n".join(filter(None, [Prompt("").but(system=self.system).system, request.system]))
        return dataclasses.replace(request, system=system, tools=self.tools)

    async def execute(self, run: Run, given: Any) -> str:
        try:
            return (await run.send("answer", self.model, self.request(given))).text.strip()
        except BadReply as bad:
            raise bad.keeping(bad.text) from None

    def forecast(self, given: Any) -> list[Forecast]:
        words = sum(len(split_words(str(text or ""))) for text in (self.template, self.system, as_text(given)))
        return [Forecast(self.model, words, TYPICAL_ANSWER_WORDS)]


@dataclass(frozen=True)
class Outputs:
    """A field of the data that holds outputs made elsewhere. It needs no model."""

    field: str


CandidateSource = Workflow[Any, Any] | Outputs


@dataclass(frozen=True)
class Candidate:
    name: str
    source: CandidateSource

    @classmethod
    def of(cls, given: CandidateSource | Model | str, name: str | None = None) -> "Candidate":
        """A model, or a model's name, is sent the input as it is."""
        if isinstance(given, Outputs):
            return cls(name or given.field, given)
        if isinstance(given, Model | str):
            with explained("A candidate"):
                return cls(name or str(given), Ask.model_validate({"model": given}))
        if isinstance(given, Workflow):
            return cls(name or _name_of(given), given)
        raise UsageError(f"A candidate is a model, a configured workflow, a function or Outputs, not {given!r}.")

    def input_for(self, sample: Sample) -> Any:
        """A run's input. It is made from the input and the visible fields alone, so it cannot hold the target.

        A workflow chooses for itself with a method `select(input, fields)`. One whose input is a record gets the
        fields of those names, and any other gets the input.
        """
        if select := getattr(self.source, "select", None):
            return select(sample.input, sample.visible)
        if self._record is None or isinstance(sample.input, Mapping | BaseModel):
            return with_images(sample.input)
        fields = sample.visible
        found = {name: lookup(fields, name) for name in self._record}
        return with_images({name: value for name, value in found.items() if value is not None} if found else fields)

    def check(self, sample: Sample, input_field: str) -> None:
        """Raises if the sample could not be run."""
        source = self.source
        if isinstance(source, Outputs):
            sample.field(source.field)
            return
        template = source.template if isinstance(source, Ask) else None
        if template is None and self._record is None and sample.input in (None, ""):  # It would be sent as it is.
            require(sample, input_field, "input")
            raise UsageError(f"{sample.place}: the input, '{input_field}', is empty.")
        if template and sample.input is None and "input" in variables_in(template):
            require(sample, input_field, "input")
        try:
            given = self.input_for(sample)
            if isinstance(source, Ask):
                _check_prompt(source, given, sample)
            with explained("Its input"):
                adapters(type(source)).input.validate_python(given)
        except UsageError as error:
            raise UsageError(f"{sample.place}, for {self.name}: {error}") from error

    @cached_property
    def _record(self) -> list[str] | None:
        """The fields of the workflow's input: none for a plain dict, and None if it is not a record at all."""
        taken = None if isinstance(self.source, Outputs) else declared_types(type(self.source))[0]
        if isinstance(taken, type) and issubclass(taken, BaseModel):
            return [field.alias or name for name, field in taken.model_fields.items()]
        if dataclasses.is_dataclass(taken) and taken is not Image:
            return [field.name for field in dataclasses.fields(taken)]
        return [] if is_typeddict(taken) or (get_origin(taken) or taken) in (dict, Mapping) else None


def _check_prompt(ask: Ask, given: Any, sample: Sample) -> None:
    """Raises if the prompt would be the same for every row, or cannot be filled in from this one."""
    if ask.template is not None and not variables_in(ask.template):
        example = next(iter(sample.visible), "input") if sample.input is None else "input"
        advice = f"Put one in it, as in {{{{ {example} }}}}."
        if isinstance(ask.prompt, str) and ask.prompt.endswith((".md", ".txt", ".j2")):
            advice = f"A string is the prompt's text; for the file, give Path({ask.prompt!r})."
        raise UsageError(f"The prompt uses no field of the row. {advice}")
    try:
        ask.request(given, sample.visible)
    except UsageError as error:
        lacking = sorted(variables_in(ask.template) - given.keys()) if ask.template else []
        if hidden := [name for name in lacking if name == "target" or lookup(sample.row, name) is not None]:
            raise UsageError(
                f"The prompt uses '{hidden[0]}', but a candidate never sees the target or a stored output."
            ) from error
        raise


def require(sample: Sample, field: str, role: str) -> None:
    """Raises if the row lacks the field that is to be its input or its target."""
    try:
        sample.field(field)
    except UsageError as error:
        raise UsageError(f"{error} Name the field that holds the {role} with --{role}.") from error


def _name_of(workflow: Workflow[Any, Any]) -> str:
    if command := getattr(workflow, "command", None):
        return str(command)
    if not isinstance(workflow, Ask):
        return ":".join(map(str, filter(None, [getattr(workflow, "model", None), plain_name(type(workflow))])))
    return str(workflow.model) + (f":{workflow.prompt.path.stem}" if isinstance(workflow.prompt, PromptFile) else "")


@cache
def variables_in(template: str, name: str = "The template") -> frozenset[str]:
    """A user's prompt or rubric is a Jinja template over a row's fields. These are the names that it uses."""
    from jinja2 import Environment, TemplateSyntaxError, meta

    try:
        return frozenset(meta.find_undeclared_variables(Environment().parse(template)))
    except TemplateSyntaxError as error:
        raise UsageError(f"{name}, line {error.lineno}: this is not valid Jinja: {error.message}") from error


def values_for(template: str, fields: Json, **others: Any) -> Json:
    """The values of the names that the template uses. `others` serve where the row has no field of that name."""
    others = {"row": fields} | {name: value for name, value in others.items() if value is not None}
    found = {name: lookup(fields, name, others.get(name, _MISSING)) for name in sorted(variables_in(template))}
    # A null is empty, as a blank cell is, and never the word "None".
    return {name: "" if value is None else value for name, value in found.items() if value is not _MISSING}


def filled(prompt: Prompt[Any], values: Json, fields: Json) -> Request:
    """The request, or an error that names the field which the row lacks."""
    try:
        return prompt.request(values)
    except Exception as error:
        for name in sorted(variables_in(prompt.template) - values.keys() - _CACHE_MARKS):
            if f"'{name}'" in str(error):
                raise unknown_name("field", name, fields) from error
        raise UsageError(f"The template cannot be filled in: {error}.") from error
