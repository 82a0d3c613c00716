"""OpenAI's Embeddings format, which only outside programs use."""

from assay.llm.formats.chat import billed_usd, usage_from
from assay.llm.messages import Json, Message, Reply, Text
from assay.text import counted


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
