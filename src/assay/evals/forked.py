"""Turns a fork of one row's exchange into a candidate for the whole eval.

The fork's edit is carried back into the candidate's template. The new candidate is accepted only if, on that row,
it asks exactly what the fork asked.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from assay.engine.lab import Lab
from assay.engine.workflows.prompts import PromptFile
from assay.errors import UsageError
from assay.evals import definitions
from assay.evals.candidates import Ask, Candidate
from assay.evals.definitions import CandidateEntry, Definition
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.files import write_text
from assay.forks import Overrides
from assay.forks.conversation import with_overrides
from assay.forks.differences import unchanged_ranges
from assay.forks.records import Original, find_fork, find_original
from assay.forks.requests import rewrite
from assay.llm.layout import without_cache_marks
from assay.llm.messages import Request
from assay.llm.models import Model

# Statements, with all that is between them, or else one expression or comment.
_CODE = re.compile(r"(\s*\{%.*%\}\s*|\{\{.*?\}\}|\{#.*?#\})", re.DOTALL)
_STARTS_CODE = re.compile(r"\{(?=[{%#]|\Z)")


@dataclass(frozen=True)
class ForkedCandidate:
    """An eval with one more candidate. Nothing is written until `save`."""

    evaluation: Eval
    definition: Definition
    name: str
    parent: str
    prompt: PromptFile | None

    def save(self) -> None:
        project, name = self.evaluation.lab.project, self.evaluation.name
        if self.prompt:
            write_text(self.prompt.path, f"{self.prompt.text}\n")
        definitions.keep_edits(project, name, self.definition)
        definitions.save(project, name, self.definition)


def eval_of(lab: Lab, original: Original) -> str | None:
    """The eval in which this exchange is one prompt's answer to a row, if it is."""
    return lab.trace(original.exchange.id).origin.get("eval") if original.config.workflow == "ask" else None


def candidate_from(lab: Lab, fork_id: str) -> ForkedCandidate:
    with lab.database.read() as connection:
        fork = find_fork(connection, fork_id)
    original = find_original(lab, fork.exchange_id)
    if (eval_name := eval_of(lab, original)) is None:
        raise UsageError("Only a fork of an eval's candidate that is a prompt on a model can become a candidate.")
    if not fork.overrides or "reply" in fork.overrides:
        raise UsageError(f"Fork {fork.id[:8]} changes nothing in the request, so it is no new candidate.")
    definition = definitions.load(lab.project, eval_name)
    evaluation = definition.build(lab, eval_name)
    base_name = lab.trace(fork.exchange_id).origin["name"]
    ask, sample = _source_of(evaluation, base_name, original.request)

    overrides = Overrides.model_validate(fork.overrides)
    before, after = original.request, with_overrides(original.request, overrides)
    name, file = f"{base_name}+{fork.variant[:8]}", f"prompts/{eval_name}-{fork.variant[:8]}.md"
    template = ask.template
    if _content(after)[1] != _content(before)[1]:
        template = _edited_template(template or "{{ input }}", before.messages[-1].text, after.messages[-1].text)
    prompt = PromptFile(lab.project.root / file, template.strip()) if template else None
    own_system = ask.system.text if isinstance(ask.system, PromptFile) else ask.system
    system = (own_system if after.system == before.system else after.system) or None
    model = _model_of(lab, original, overrides, ask.model)
    candidate = Candidate(name, edited := Ask(model=model, prompt=prompt, system=system))
    if _content(edited.request(candidate.input_for(sample))) != _content(after):
        raise UsageError(
            "This edit cannot be made for every row. A candidate can take another model, its settings, a system "
            "prompt, and other words around the row's own text, but not other tools, turns or pictures."
        )
    if all(one.name != name for one in evaluation.candidates):
        knobs = {"system": system} if system else {}
        entry = CandidateEntry(name=name, model=str(model), prompt=file if prompt else None, knobs=knobs)
        definition = definition.model_copy(update={"candidates": [*definition.candidates, entry]})
        evaluation = replace(evaluation, candidates=[*evaluation.candidates, candidate])
        return ForkedCandidate(evaluation, definition, name, base_name, prompt)
    return ForkedCandidate(evaluation, definition, name, base_name, None)


def _source_of(evaluation: Eval, name: str, request: Request) -> tuple[Ask, Sample]:
    """The candidate and the row that make this request."""
    for candidate in evaluation.candidates:
        if candidate.name == name and isinstance(ask := candidate.source, Ask):
            for sample in evaluation.samples:
                if _content(ask.request(candidate.input_for(sample))) == _content(request):
                    return ask, sample
    raise UsageError(f"The eval {evaluation.name} no longer sends this request. Fork one of its current rows.")


def _content(request: Request) -> tuple[object, ...]:
    return request.system, without_cache_marks(request).messages, request.tools


def _model_of(lab: Lab, original: Original, overrides: Overrides, own: Model) -> Model:
    """With the settings that the fork was sent with. A default `max_tokens` stays a default, as it follows the row."""
    settings = rewrite(lab, original, overrides).sent.target.settings
    model = Model(overrides.model) if overrides.model else own
    limit = overrides.max_tokens or model.max_tokens or (original.recorded.chose_max_tokens and settings.max_tokens)
    chosen = {"effort": settings.effort, "temperature": settings.temperature, "max_tokens": limit or None}
    # A body also says that a model thinks when it does so unasked.
    thinking = False if settings.thinking is False else model.thinking or None
    return model.model_copy(update=chosen | {"thinking": thinking})


def _edited_template(template: str, before: str, after: str) -> str:
    """`before` is what the template gave for one row, and `after` is that text once edited."""
    return "".join(_pieces(_CODE.split(template.strip()), before, after))


def _pieces(pieces: list[str], before: str, after: str) -> Iterator[str]:
    literals, code = pieces[::2], pieces[1::2]
    filled = re.fullmatch("(.*?)".join(map(re.escape, literals)), before, re.DOTALL)
    if filled is None:
        raise UsageError("This edit cannot be traced back to the candidate's template. Edit its prompt file instead.")
    kept, position = unchanged_ranges(before, after), 0
    for number, source in enumerate(code, 1):
        start, end = filled.span(number)
        shift = next((shift for span, shift in kept if span.start <= start and end <= span.stop), None)
        if shift is None:
            raise UsageError(
                f"This edit changes the row's own text, from {source.strip()[:60]}, so other rows cannot take it."
            )
        yield _STARTS_CODE.sub('{{ "{" }}', after[position : start + shift]) + source
        position = end + shift
    yield _STARTS_CODE.sub('{{ "{" }}', after[position:])
