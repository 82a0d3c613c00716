"""What an iterate may change in an eval's candidate, and the guards that every change has to pass."""

import inspect
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from assay.engine.workflows.jobs import adapters
from assay.engine.workflows.prompts import PromptFile
from assay.engine.workflows.workflow import Workflow, restored
from assay.errors import UsageError, unknown_name
from assay.evals.candidates import Ask, Candidate
from assay.evals.data.fields import as_text
from assay.evals.samples import Sample
from assay.evals.scoring.judges import task_of
from assay.iterate.changes import PLACEHOLDER, Change, placeholders, typed
from assay.iterate.traces import TracedRun
from assay.text import phrases, words

_NAMES_A_PROMPT = re.compile("prompt|system|instruction|template")
_SHORTEST_COPY, _LONGEST_PHRASE = 4, 8  # Words.
_TARGETS_IN_A_LIST = 3
_MOST_REQUESTS_TIMES = 3


class Editor:
    """Makes changed copies of a workflow. Their `settings` are the text of each prompt and knob, by name."""

    def __init__(self, workflow: Workflow[Any, Any]) -> None:
        self.workflow = workflow
        self.prompts = {"system": ""} if isinstance(workflow, Ask) else {}
        """Each prompt file, and each text whose name says that it is a prompt."""
        self.knobs: dict[str, str] = {}
        """Each switch, number and fixed choice. Any other knob could name a model, a file or a command."""
        for name, value in workflow:
            is_literal = get_origin(type(workflow).model_fields[name].annotation) is Literal
            if is_literal or isinstance(value, Enum | int | float):
                self.knobs[name] = typed(value)
            elif isinstance(value, PromptFile) or (isinstance(value, str) and _NAMES_A_PROMPT.search(name)):
                self.prompts[name] = value.text if isinstance(value, PromptFile) else value
        self.settings = self.prompts | self.knobs

    def describe(self, knob: str, value: str) -> str:
        field, own = type(self.workflow).model_fields[knob], getattr(self.workflow, knob)
        choices = [one.value for one in type(own)] if isinstance(own, Enum) else ()
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else choices
        options = f" (one of {', '.join(map(str, choices))})" if choices else ""
        return f"{knob} = {value}{options}. {field.description or _docstring(type(self.workflow), knob)}".strip()

    def steps_using(self, traced: TracedRun, settings: Mapping[str, str]) -> dict[str, list[str]]:
        """For each prompt, the steps whose requests have its words, in a run that had these settings."""
        requests = {step: traced.request(exchange).text for step, exchange in traced.steps.items()}
        passages = {name: max(PLACEHOLDER.split(settings[name]), key=len).strip() for name in self.prompts}
        return {name: [step for step in requests if own and own in requests[step]] for name, own in passages.items()}

    def changed(self, settings: Mapping[str, str], change: Change, uses: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """`uses` has the steps that each prompt is sent in."""
        if forbidden := sorted(change.knobs.keys() - self.knobs.keys()):
            raise UsageError(f"{forbidden[0]} is not among the knobs that an iterate may set")
        if not change.stage:
            return {**settings, **change.knobs}
        # A model may name the step, such as `answer`, in place of its prompt, such as `answer_prompt`.
        fitting = [name for name in self.prompts if name.startswith(f"{change.stage}_")]
        fitting = fitting or [name for name, steps in uses.items() if change.stage in steps]
        name = fitting[0] if len(fitting) == 1 and change.stage not in self.prompts else change.stage
        if name not in self.prompts:
            raise unknown_name("prompt", name, self.prompts)
        return {**settings, name: change.as_meant(settings[name]).edited(settings[name])}

    def differences(self, settings: Mapping[str, str]) -> dict[str, str]:
        return {name: text for name, text in settings.items() if text != self.settings[name]}

    def build(self, settings: Mapping[str, str]) -> Workflow[Any, Any]:
        values, changed = dict(self.workflow), self.differences(settings)
        for name in changed.keys() & self.prompts.keys():
            is_file = isinstance(values[name], PromptFile)
            values[name] = PromptFile(f"prompts/{name}.md", changed[name]) if is_file else changed[name]
        return restored(type(self.workflow), values, {name: changed[name] for name in changed if name in self.knobs})


class Guards:
    """`samples` are the search rows, the only ones that a proposer can have seen."""

    def __init__(self, editor: Editor, samples: Sequence[Sample], input_field: str) -> None:
        self._editor, self._sample, self._input_field = editor, samples[0], input_field
        self._rows = [(tuple(words(task_of(one)[0])), tuple(words(as_text(one.target)))) for one in samples]
        written = Counter(as_text(one.target) for one in samples if one.target is not None).most_common()
        self.labels = [text for text, rows in written if rows > 1 and 0 < len(words(text)) <= _LONGEST_PHRASE]
        """Short targets that several rows share, the commonest first. A prompt may well name these."""
        labels = {tuple(words(text)) for text in self.labels}
        self._passages = {
            text[start : start + _LONGEST_PHRASE]
            for row in self._rows
            for text in row
            if len(text) >= _SHORTEST_COPY and text not in labels
            for start in range(max(1, len(text) - _LONGEST_PHRASE + 1))
        }
        self._own_targets = {target for _, target in self._rows if len("".join(target)) > 2} - labels  # Not 1, 2, 3.

    def check(self, settings: Mapping[str, str]) -> None:
        """Raises `UsageError` with the reason why it may not be run."""
        editor = self._editor
        for name, before in editor.prompts.items():
            if (text := settings[name]) == before:
                continue
            if not text:
                raise UsageError(f"it would leave {name} empty")
            if placeholders(text) != placeholders(before):  # A template is code, so a model may write none of it.
                raise UsageError(f"it would add, drop or alter a placeholder in {name}")
            if self._copies(_short_phrases(text) - _short_phrases(before)):
                raise UsageError("it would copy a row into the prompt")
        candidate = Candidate("the change", after := editor.build(settings))
        candidate.check(self._sample, self._input_field)
        check_requests(
            editor.workflow, after, adapters(type(after)).input.validate_python(candidate.input_for(self._sample))
        )

    def _copies(self, added: set[tuple[str, ...]]) -> bool:
        has_a_short_row = any(given in added and target in added for given, target in self._rows)
        return has_a_short_row or bool(added & self._passages) or len(added & self._own_targets) >= _TARGETS_IN_A_LIST


def check_requests(before: Workflow[Any, Any], after: Workflow[Any, Any], given: Any) -> None:
    requests, usual = (len(workflow.forecast(given) or ()) for workflow in (after, before))
    if requests > _MOST_REQUESTS_TIMES * usual:
        raise UsageError(f"it would make {requests} requests a run in place of {usual}")


def _docstring(workflow: type, knob: str) -> str:
    """The one under the knob's line, which Python does not keep."""
    for owner in (one for one in workflow.__mro__ if knob in inspect.get_annotations(one)):
        with suppress(OSError, TypeError):  # It has no source file.
            if found := re.search(rf'^ +{knob}:.*\n +"""([^"]*)"""', inspect.getsource(owner), re.MULTILINE):
                return " ".join(found[1].split())
    return ""


def _short_phrases(text: str) -> set[tuple[str, ...]]:
    return {phrase for length in range(1, _LONGEST_PHRASE + 1) for phrase in phrases(text, length)}
