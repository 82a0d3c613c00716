"""JSON that someone may have edited: an error has its line, and a key given twice does not quietly win."""

import json
from collections import Counter
from typing import Any

from assay import limits
from assay.errors import UsageError
from assay.text import typing_hint


def parse_json(text: str, origin: str, *, line: int | None = None) -> Any:
    """`line` is where in its file a record of JSON Lines stands."""
    place = f"{origin}, line {line}" if line else origin
    too_deep = UsageError(f"{place} is nested deeper than the limit of {limits.NESTING} levels.")
    try:
        value = json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        hint = typing_hint(text[error.pos : error.pos + 3])
        raise UsageError(f"{origin}, line {line or error.lineno} is not valid JSON: {error.msg}.{hint}") from error
    except ValueError as error:
        raise UsageError(f"{place} is not valid JSON: {str(error).partition(';')[0]}.") from error
    except RecursionError:
        raise too_deep from None
    if _is_too_deep(value):
        raise too_deep
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key}' is given twice")
    return fields


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        nests = (one for one in level if isinstance(one, dict | list))
        if not (level := [inner for one in nests for inner in (one.values() if isinstance(one, dict) else one)]):
            return False
    return any(isinstance(one, dict | list) for one in level)
