"""JSON schemas for answers: what providers will accept, and whether a reply keeps to one."""

import json
import re
from typing import Any

from assay.llm.messages import Json

_LIMITS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
}
_NAMED_SCHEMAS = {"properties", "$defs"}
_NESTED_SCHEMAS = {"items", "prefixItems", "anyOf", "oneOf", "allOf"}


def portable(schema: Json) -> Json:
    """Hosted APIs want closed objects, and reject limits; those move into the description.

    Replies are still checked against the schema as it was given.
    """
    result = {key: _portable_value(key, value) for key, value in schema.items() if key not in _LIMITS}
    if limits := [f"{key}: {value}" for key, value in schema.items() if key in _LIMITS]:
        result["description"] = f"{schema.get('description', '')} ({', '.join(limits)})".strip()
    if "properties" in schema:
        result["additionalProperties"] = False
    return result


def all_required(schema: Any) -> bool:
    """Whether OpenAI's strict mode can take the schema: it allows no optional or free-form property."""
    if isinstance(schema, list):
        return all(map(all_required, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and set(schema.get("properties", ["any"])) != set(schema.get("required", ())):
        return False
    return all(map(all_required, schema.values()))


def violation(text: str, schema: Json) -> str | None:
    """Why `text` is not JSON of this schema. Nothing is repaired: a repair can change what was said."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import UnknownType, best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        value = json.loads(unfenced(text))
    except ValueError as error:
        return f"the reply is not JSON: {error}"
    try:
        # An empty registry, or a `$ref` to a URL would be fetched.
        problem = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(value))
    except (Unresolvable, UnknownType, re.error) as error:
        return f"the reply cannot be checked against its schema: {str(error).splitlines()[0]}"
    return f"the reply breaks the schema at {problem.json_path}: {problem.message}" if problem else None


def unfenced(text: str) -> str:
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        return text[3:-3].removeprefix("json")
    return text


def _portable_value(key: str, value: Any) -> Any:
    if key in _NAMED_SCHEMAS:
        return {name: _portable_value("items", entry) for name, entry in value.items()}
    if key in _NESTED_SCHEMAS and isinstance(value, list):
        return [_portable_value("items", entry) for entry in value]
    return portable(value) if key in _NESTED_SCHEMAS and isinstance(value, dict) else value
