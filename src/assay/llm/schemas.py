"""JSON schemas for answers: what providers will accept, and whether a reply keeps to one.

A schema is sent in the narrower form that providers can enforce. One that has no such form is put in the
system prompt instead. Either way, the reply is checked against the schema as it was given.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from assay.llm.messages import Json

_ENFORCED = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "const"),
    *("anyOf", "allOf", "$ref", "$defs", "definitions", "description", "title"),
}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_NO_HELP_TO_A_MODEL = {"discriminator", "$schema", "$id"}
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_NESTED_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf")
_VALUES = ("enum", "const", "$ref")
# Braces in prose, a citation like [1] and the text of a link start no JSON.
_START_OF_JSON = re.compile(r"""\{\s*["'}]|\[\s*[\[\]{"]|\[(?=\s*-?\d[\d\s,.eE+-]*\]\s*(?:\Z|```))""")
_JSON_FENCE = re.compile(r"^```json\s*$", re.MULTILINE | re.IGNORECASE)
_END_OF_JSON = re.compile(r"[ \t\r]*(?:$|```|</)", re.MULTILINE)


def portable(schema: Json) -> Json:
    """With closed objects and `anyOf` for `oneOf`. What providers reject, such as limits, goes in the description."""
    kept: Json = {}
    notes = []
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS:
            kept[key] = {name: _portable(entry) for name, entry in value.items()}
        elif key in _NESTED_SCHEMAS:
            kept["anyOf" if key == "oneOf" else key] = _portable(value)
        elif key in _ENFORCED or (key == "format" and value in _FORMATS) or (key == "pattern" and _is_plain(value)):
            kept[key] = value
        elif key not in _NO_HELP_TO_A_MODEL:
            notes.append(f"{key}: {value}")
    if notes:
        kept["description"] = f"{schema.get('description', '')} ({', '.join(notes)})".strip()
    if "properties" in schema:
        kept["additionalProperties"] = False
    if "$ref" in kept and kept.keys() - {"$ref", *_NAMED_SCHEMAS}:  # OpenAI allows nothing beside a reference.
        kept["anyOf"] = [{"$ref": kept.pop("$ref")}]
    return kept


def is_closed(schema: Json) -> bool:
    """Whether it spells out every value, with no open dictionary, tuple or value of any type."""

    def spelled_out(one: Any) -> bool:
        if not isinstance(one, dict) or "prefixItems" in one or not one.keys() & {"type", *_NESTED_SCHEMAS, *_VALUES}:
            return False
        types = one["type"] if isinstance(one.get("type"), list) else [one.get("type")]
        is_open = "object" in types and ("properties" not in one or isinstance(one.get("additionalProperties"), dict))
        return not (is_open or ("array" in types and "items" not in one))

    return all(map(spelled_out, _schemas_in(schema)))


def is_recursive(schema: Json) -> bool:
    definitions = {f"#/{key}/{name}": one for key in _NAMED_SCHEMAS[1:] for name, one in schema.get(key, {}).items()}

    def returns(one: Any, path: tuple[str, ...]) -> bool:
        references = (part["$ref"] for part in _schemas_in(one) if isinstance(part, dict) and "$ref" in part)
        return any(to in path or returns(definitions.get(to, {}), (*path, to)) for to in references)

    return returns(schema, ("#",))


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode can take it: that also allows no optional property and no `allOf`."""
    return is_closed(schema) and not any(
        "allOf" in one or set(one.get("properties", ())) != set(one.get("required", ())) for one in _schemas_in(schema)
    )


def instruction(schema: Json) -> str:
    """What ends the system prompt of a model that cannot be held to the schema."""
    return f"Give your answer as one JSON value that fits this JSON Schema, and nothing else:\n{json.dumps(schema)}"


def violation(text: str, schema: Json) -> str | None:
    """Why `text` is not JSON of this schema. Nothing is repaired: a repair can change what was said."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import UnknownType, best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        value = json.loads(unfenced(text))
    except (ValueError, RecursionError) as error:
        return f"the reply is not JSON: {error}"
    try:
        # An empty registry, or a `$ref` to a URL would be fetched.
        problem = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    except (Unresolvable, UnknownType, re.error) as error:
        return f"the reply cannot be checked against its schema: {str(error).splitlines()[0]}"
    return f"the reply breaks the schema at {problem.json_path}: {problem.message}" if problem else None


def unfenced(text: str) -> str:
    """The JSON in a reply, without a code fence or prose around it. With broken JSON or two answers, all of it."""
    text = text.strip()
    values: set[str] = set()
    fences = list(_JSON_FENCE.finditer(text))  # The prose that leads up to a single block may quote other JSON.
    standing_alone, position = False, fences[0].end() if len(fences) == 1 else 0
    while start := _START_OF_JSON.search(text, position):
        try:
            _, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            values.clear()  # Or a sound part of a broken answer would be taken for the answer.
            break
        values.add(text[start.start() : position])
        standing_alone |= bool(_END_OF_JSON.match(text, position))
    if len(values) == 1 and standing_alone:
        return values.pop()
    return text[3:-3].removeprefix("json") if text.startswith("```") and text.endswith("```") else text


def _is_plain(pattern: str) -> bool:
    """Providers reject lookarounds, references to groups and word boundaries."""
    return not re.search(r"\(\?<?[=!]|\\[1-9bB]", pattern)


def _portable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_portable, value))
    return portable(value) if isinstance(value, dict) else value


def _schemas_in(schema: Any) -> Iterator[Any]:
    yield schema
    if isinstance(schema, dict):
        named = [entry for key in _NAMED_SCHEMAS for entry in schema.get(key, {}).values()]
        nested = [schema[key] for key in _NESTED_SCHEMAS if key in schema]
        for entry in named + [one for value in nested for one in (value if isinstance(value, list) else [value])]:
            yield from _schemas_in(entry)
