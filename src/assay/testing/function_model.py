"""A model that is a function from a request to its answer."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pydantic import PrivateAttr

from assay.config import ModelSettings, PriceSettings
from assay.llm.failures import ProviderError, Remedy
from assay.llm.messages import Json, Request, ToolCall, tokens_in
from assay.llm.models import InProcessModel
from assay.text import split_words

_FINISH_REASONS = {"complete": "stop", "truncated": "length", "refused": "content_filter"}


@dataclass(frozen=True)
class Answer:
    """Return this in place of a string to say more than the text."""

    text: str = ""
    _: KW_ONLY
    tool_calls: Sequence[ToolCall] = ()
    outcome: Literal["complete", "truncated", "refused"] = "complete"
    logprobs: dict[str, float] | None = None


Respond = Callable[[Request], str | Answer | Awaitable[str | Answer]]


class FunctionModel(InProcessModel):
    """`respond` may be async. If it raises, the step fails as it would in an outage.

    The journal knows it by its name alone, so give a different function a different name. `price`
    is (input, output) in USD per million tokens, and tokens are estimated from words.
    """

    _requests: list[Request] = PrivateAttr(default_factory=list)

    def __init__(
        self, respond: Respond, name: str = "function", *, price: tuple[float, float] = (0, 0), **settings: Any
    ) -> None:
        super().__init__(name=name, **settings)

        async def handle(request: Request) -> Json:
            self._requests.append(request)
            try:
                answer = respond(request)
                answer = await answer if inspect.isawaitable(answer) else answer
            except Exception as error:
                raise ProviderError(f"{type(error).__name__}: {error}", Remedy.GIVE_UP) from error
            return _completion(request, Answer(answer) if isinstance(answer, str) else answer)

        self._handler = handle
        self._settings = ModelSettings(price=PriceSettings.model_validate({"input": price[0], "output": price[1]}))

    @property
    def requests(self) -> list[Request]:
        """Those that reached the function. One answered from the journal does not."""
        return self._requests


def _completion(request: Request, answer: Answer) -> Json:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.raw_arguments}} for call in answer.tool_calls
    ]
    alternatives = [{"token": token, "logprob": logprob} for token, logprob in (answer.logprobs or {}).items()]
    choice = {
        "message": {"content": answer.text, "tool_calls": calls},
        "finish_reason": _FINISH_REASONS[answer.outcome],
        "logprobs": {"content": [{"top_logprobs": alternatives}]} if alternatives else None,
    }
    read, written = (tokens_in(len(split_words(text))) for text in (request.text, answer.text))
    return {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written}}
