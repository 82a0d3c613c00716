"""The tools with which an investigator reads a trace a piece at a time."""

from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from assay.errors import UsageError, unknown_name
from assay.iterate.specimens import Specimen
from assay.llm.messages import Tool, ToolCall, ToolResult
from assay.validation import describe

_MOST_STEPS_NAMED = 40
_MOST_HITS = 8
_AROUND_A_HIT = 120


class _Read(BaseModel):
    step: str
    part: Literal["instructions", "input", "reply"]
    page: int = Field(1, ge=1)


class _Search(BaseModel):
    text: str = Field(min_length=1)


class Reader:
    """Its answers follow from the trace alone, so they need no record beyond the requests that carry them."""

    def __init__(self, specimen: Specimen, page_size: int) -> None:
        self._specimen = specimen
        self._page_size = page_size

    @property
    def tools(self) -> tuple[Tool, ...]:
        read, search = (arguments.model_json_schema() for arguments in (_Read, _Search))
        if len(steps := list(self._specimen.steps)) <= _MOST_STEPS_NAMED:
            read["properties"]["step"]["enum"] = steps
        return (
            Tool("read", "One page of a step's instructions, input or reply.", read),
            Tool("search", "The steps in which some exact text occurs, in any letter case.", search),
        )

    def answer(self, call: ToolCall) -> ToolResult:
        try:
            match call.name:
                case "read":
                    return ToolResult(call.id, self._read(_Read.model_validate_json(call.raw_arguments)))
                case "search":
                    return ToolResult(call.id, self._search(_Search.model_validate_json(call.raw_arguments).text))
            raise unknown_name("tool", call.name, (tool.name for tool in self.tools))
        except ValidationError as error:
            return ToolResult(call.id, describe(error), is_error=True)
        except UsageError as error:
            return ToolResult(call.id, str(error), is_error=True)

    def _read(self, wanted: _Read) -> str:
        if wanted.step not in self._specimen.steps:
            raise unknown_name("step", wanted.step, self._specimen.steps)
        text = self._specimen.parts(self._specimen.steps[wanted.step])[wanted.part]
        pages = [text[start : start + self._page_size] for start in range(0, len(text), self._page_size)] or ["(empty)"]
        if wanted.page > len(pages):
            raise UsageError(f"Its last page is {len(pages)}.")
        return f"{wanted.step}, {wanted.part}, page {wanted.page} of {len(pages)}:\n{pages[wanted.page - 1]}"

    def _search(self, sought: str) -> str:
        hits = []
        for step, exchange in self._specimen.steps.items():
            for part, text in self._specimen.parts(exchange).items():
                if (at := text.lower().find(sought.lower())) >= 0:
                    around = text[max(0, at - _AROUND_A_HIT) : at + len(sought) + _AROUND_A_HIT]
                    hits.append(f"{step}, {part}, page {at // self._page_size + 1}: {' '.join(around.split())}")
        found = "\n".join([f"Found in {len(hits)} places.", *hits[:_MOST_HITS]])
        return found[: self._page_size]
