"""OpenAI's Embeddings format. Only outside programs ask in it, and it is never streamed."""

from assay.llm.messages import Json, Message, Reply, Text
from assay.llm.openai_wire import billed, usage_from
from assay.text import counted

PATH = "/embeddings"


def decode(body: Json, response: Json) -> Reply:
    """The vectors stay in the stored response."""
    counts = response.get("usage") or {}
    said = Message("assistant", (Text(f"({counted(len(response['data']), 'embedding')})"),))
    return Reply(said, usage=usage_from(counts | {"completion_tokens": 0}), billed_usd=billed(counts))


def inputs_of(body: Json) -> list[str]:
    """Each is a text, or its tokens by number."""
    said = body["input"]
    only_one = isinstance(said, str) or all(isinstance(token, int) for token in said)
    return [str(one) for one in ([said] if only_one else said)]
