"""What the providers' official SDKs read from a recorded response.

They take seconds to import, so that is left until a test asks for a reading.
"""

import json
from dataclasses import dataclass, field
from functools import cache

import httpx2

_OUTCOMES = {
    **dict.fromkeys(
        ("end_turn", "stop_sequence", "tool_use", "pause_turn", "stop", "tool_calls", "completed", "complete"),
        "complete",
    ),
    **dict.fromkeys(("max_tokens", "length", "max_output_tokens"), "truncated"),
    **dict.fromkeys(("refusal", "content_filter"), "refused"),
}


@dataclass(frozen=True)
class Reading:
    text: str = ""
    calls: tuple = ()  # Of (id, name, arguments).
    outcome: str | None = None
    input: int | None = None  # Cached tokens included.
    cached: int | None = None
    output: int | None = None
    error: str | None = None
    usage: dict = field(default_factory=dict, compare=False)  # All its fields, the provider's own too.
    parsed_items: tuple = field(default=(), compare=False, repr=False)  # Of a response in the Responses format.


def sdk_reading(exchange):
    import anthropic
    import openai

    _serving[:] = [exchange]
    try:
        return {"messages": _message, "chat": _completion, "responses": _response}[exchange.format](exchange.streamed)
    except (anthropic.APIError, openai.APIError) as error:
        return Reading(outcome="error", error=error.body.get("error", error.body)["message"])


_serving = []


@cache
def _client(kind):
    def answer(_):
        [one] = _serving
        return httpx2.Response(one.status, content=one.response.encode(), headers={"content-type": one.content_type})

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    return kind(api_key="none", base_url="http://127.0.0.1", max_retries=0, http_client=http)


def _message(streamed):
    import anthropic

    messages, asking = _client(anthropic.Anthropic).beta.messages, {"model": "any", "max_tokens": 1, "messages": []}
    if streamed:
        with messages.stream(**asking) as stream:
            message = stream.get_final_message()
    else:
        message = messages.create(**asking)
    usage = message.usage
    return Reading(
        "".join(block.text for block in message.content if block.type == "text"),
        tuple((block.id, block.name, block.input) for block in message.content if block.type == "tool_use"),
        _OUTCOMES.get(message.stop_reason, message.stop_reason),
        usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0),
        usage.cache_read_input_tokens or 0,
        usage.output_tokens,
        usage=usage.to_dict(),
    )


def _completion(streamed):
    import openai

    completion = _client(openai.OpenAI).chat.completions.create(model="any", messages=[], stream=streamed)
    if streamed:
        completion = _accumulated(list(completion))
    [choice], usage = completion.choices, completion.usage
    calls = choice.message.tool_calls or ()
    return Reading(
        _text(choice.message.content),
        tuple((call.id, call.function.name, json.loads(call.function.arguments or "{}")) for call in calls),
        "refused" if choice.message.refusal else _OUTCOMES.get(choice.finish_reason, choice.finish_reason),
        *(_counts(usage.prompt_tokens, usage.prompt_tokens_details, usage.completion_tokens) if usage else ()),
        usage=usage.to_dict() if usage else {"x_groq": getattr(completion, "x_groq", {}).get("usage")},
    )


def _accumulated(chunks):
    """The SDK's accumulator cannot add up lists that have no index, and forgets usage if a chunk follows it."""
    from openai.lib.streaming.chat import ChatCompletionStreamState

    state = ChatCompletionStreamState()
    for chunk in chunks:
        for choice in chunk.choices:
            choice.delta.content = _text(choice.delta.content)
            choice.delta.model_extra.pop("annotations", None)
        state.handle_chunk(chunk)
    completion = state.current_completion_snapshot
    completion.usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), None)
    completion.x_groq = getattr(chunks[-1], "x_groq", {})
    return completion


def _text(content):
    """Mistral's list of thinking and text is passed on as it came."""
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def _response(streamed):
    import openai

    response = _client(openai.OpenAI).responses.create(model="any", input="", stream=streamed)
    if streamed:
        *_, response = (event.response for event in response if hasattr(event, "response"))
    usage, ending = response.usage, getattr(response.incomplete_details, "reason", None) or response.status
    calls = (item for item in response.output if item.type == "function_call")
    return Reading(
        response.output_text,
        tuple((call.call_id, call.name, json.loads(call.arguments or "{}")) for call in calls),
        _OUTCOMES.get(ending, ending),
        *(_counts(usage.input_tokens, usage.input_tokens_details, usage.output_tokens) if usage else ()),
        parsed_items=tuple(response.output),
    )


def _counts(read, details, written):
    return read, (details and details.cached_tokens) or 0, written
