"""What OpenAI's formats have in common, and the smallest of them, Embeddings, which only outside programs use."""

from assay.llm.messages import Json, Message, Reply, Text, Tool, ToolResult, Usage, given
from assay.llm.models import Target
from assay.text import counted

INSTRUCTING = {"system", "developer"}
"""The roles of messages that make up the system prompt."""


def effort(target: Target) -> str | None:
    """The effort that says what the settings ask, for APIs where thinking has no switch of its own."""
    settings, accepts = target.settings, target.accepts
    if settings.thinking is False:
        return "none" if accepts.thinking else None
    is_off_unless_asked = accepts.listed and not accepts.thinks_by_default
    if settings.thinking and not settings.effort and is_off_unless_asked:
        return next((level for level in ("medium", "high") if level in accepts.efforts), None)
    return settings.effort


def usage_from(counts: Json, input: str = "prompt_tokens", output: str = "completion_tokens") -> Usage | None:
    """From any of OpenAI's formats, in which the count of the prompt includes what was cached."""
    if counts.get(input) is None or counts.get(output) is None:
        return None
    prompt, written, details = int(counts[input]), int(counts[output]), counts.get(f"{input}_details") or {}
    reasoning = (counts.get(f"{output}_details") or counts).get("reasoning_tokens") or 0
    if written >= 0:
        # Gemini and xAI bill reasoning as output, but leave it out of that count. It shows in the total.
        apart = reasoning if reasoning > written else 0
        written = max(written + apart, int(counts.get("total_tokens") or 0) - prompt)
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or counts.get("num_cached_tokens")
    read = min(int(cached or 0), prompt)
    # OpenRouter counts tokens that Gemini both wrote to its cache and read from it under both names.
    stored = min(int(details.get("cache_write_tokens") or 0), prompt)
    stored = stored if read + stored <= prompt else max(0, stored - read)
    return Usage(uncached=prompt - read - stored, cache_read=read, cache_write=stored, output=written)


def billed_usd(usage: Json | None) -> float | None:
    if not usage or not isinstance(usage.get("cost"), int | float) or usage["cost"] < 0:
        return None
    # With the user's own provider key, OpenRouter's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(usage["cost"] + (upstream if usage.get("is_byok", True) else 0))


def text_of_result(result: ToolResult) -> str:
    return f"Error: {result.content}" if result.is_error else result.content


def decode_function(entry: Json) -> Tool:
    no_arguments = {"type": "object", "properties": {}}
    return Tool(entry["name"], entry.get("description") or "", entry.get("parameters") or no_arguments)


def decode_settings(body: Json) -> Json:
    reasoning = body.get("reasoning") or {}
    if switch := (body.get("thinking") or {}).get("type"):  # As DeepSeek has it.
        reasoning = {"enabled": switch != "disabled"}
    effort = body.get("reasoning_effort") or reasoning.get("effort")
    return {"thinking": False} if effort == "none" else given(thinking=reasoning.get("enabled"), effort=effort)


def decode_embeddings(response: Json) -> Reply:
    """A reply that only counts the vectors. They stay in the stored response."""
    counts = response.get("usage") or {}
    said = Message("assistant", (Text(f"({counted(len(response['data']), 'embedding')})"),))
    return Reply(said, usage=usage_from(counts | {"completion_tokens": 0}), billed_usd=billed_usd(counts))


def embedding_inputs(body: Json) -> list[str]:
    """What a request asks to embed. Each input is a text, or a list of tokens by number."""
    said = body["input"]
    only_one = isinstance(said, str) or all(isinstance(token, int) for token in said)
    return [str(one) for one in ([said] if only_one else said)]
