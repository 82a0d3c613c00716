"""Holding the embedded model to a format, which llama.cpp does by masking tokens.

Its server does not honour `tool_choice`, and small models seldom call a tool unprompted. So with
tools on offer, the whole reply is one JSON object: a call, or else an answer.
"""

import json
import math

from assay.hashing import digest
from assay.llm.messages import Json, Part, Request, Text, ToolCall

ENVELOPE = "tool_call_or_answer"

# Without limits a small model can fill one string or list until it is cut off.
_LONGEST_STRING = 250
_LONGEST_LIST = 4
_WORDS_PER_SENTENCE = 20
_MOST_SENTENCES_PER_PARAGRAPH = 4
_MOST_PARAGRAPHS = 6


def envelope_schema(request: Request) -> Json:
    options = [
        _object(name={"const": tool.name}, arguments=_without_definitions(tool.input_schema)) for tool in request.tools
    ]
    if not request.must_call:
        options.append(_object(answer=_without_definitions(request.schema or {"type": "string"})))
    schemas = [*(tool.input_schema for tool in request.tools), request.schema or {}]
    definitions = {name: entry for schema in schemas for name, entry in schema.get("$defs", {}).items()}
    return {"anyOf": options, **({"$defs": definitions} if definitions else {})}


def open_envelope(text: str) -> Part:
    try:
        envelope = json.loads(text)
        if "answer" not in envelope:
            return ToolCall(f"call_{digest(text)[:12]}", envelope["name"], json.dumps(envelope["arguments"]))
        answer = envelope["answer"]
    except (ValueError, KeyError, TypeError):
        return Text(text)
    return Text(answer if isinstance(answer, str) else json.dumps(answer))


def kept_short(schema: Json) -> Json:
    def shorten(node: object) -> object:
        if isinstance(node, list):
            return [shorten(item) for item in node]
        if not isinstance(node, dict):
            return node
        inner = kept_short(node)
        if node.get("type") == "string" and not node.keys() & {"enum", "const", "pattern", "format"}:
            return {"maxLength": _LONGEST_STRING} | inner
        return {"maxItems": _LONGEST_LIST} | inner if node.get("type") == "array" else inner

    return {key: shorten(value) for key, value in schema.items()}


def prose_grammar(tag: str, words: int) -> str:
    """GBNF for a few plain paragraphs inside `tag`: near `words` if that is few, and always finite."""
    sentences = max(2, round(words / _WORDS_PER_SENTENCE))
    paragraphs = min(math.ceil(sentences / _MOST_SENTENCES_PER_PARAGRAPH), _MOST_PARAGRAPHS)
    length = min(math.ceil(sentences / paragraphs), _MOST_SENTENCES_PER_PARAGRAPH)
    return (
        f'root ::= "<{tag}>\\n" paragraph ("\\n\\n" paragraph){{0,{paragraphs - 1}}} "\\n</{tag}>"\n'
        f'paragraph ::= sentence (" " sentence){{{max(1, length - 2)},{length - 1}}}\n'
        'sentence ::= [A-Z] [^<>\\n.!?]{20,400} [.!?] ["]?\n'
    )


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _without_definitions(schema: Json) -> Json:
    return {key: value for key, value in schema.items() if key != "$defs"}
