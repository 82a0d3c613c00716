"""The base class of settings, which rejects unknown keys, and readable messages for pydantic's errors."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from assay.errors import UsageError, unknown_name
from assay.text import folded

T = TypeVar("T")
KeyPath = tuple[str | int, ...]

_MOST_PROBLEMS_NAMED = 10


class _BadKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Strict(BaseModel):
    """Frozen settings in which an unknown key is an error that suggests the nearest one.

    Keys, and values that are one of a fixed set of words, may be in any letter case.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=(), defer_build=True)

    _key_noun: ClassVar[str] = "key"

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields, settings = cls.model_fields, {}
        for given, value in data.items():
            key = spelling(str(given), fields)
            if key not in fields:
                raise _BadKey(key, str(unknown_name(cls._key_noun, key, fields)))
            if key in settings:
                raise _BadKey(key, f"'{key}' is given twice.")
            settings[key] = spelling(value, _words_in(fields[key].annotation)) if type(value) is str else value
        return settings


def spelling(given: str, known: Collection[str]) -> str:
    """The known name that `given` is but for letter case and the like, or else `given`."""
    if not known or given in known:
        return given
    plain = folded(given)
    return next((name for name in known if folded(name) == plain), given)


def respelled(fields: Mapping[str, T], known: Collection[str]) -> dict[str, T]:
    result: dict[str, T] = {}
    for given, value in fields.items():
        if (key := spelling(given, known)) in result:
            raise UsageError(f"'{key}' is given twice, in two spellings.")
        result[key] = value
    return result


@contextmanager
def explained(subject: str, line_of: Callable[[KeyPath], int | None] | None = None) -> Iterator[None]:
    """Turn a validation failure into a `UsageError` about `subject`, with the line of its first problem."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        line = line_of and line_of((*first["loc"], cause.key) if isinstance(cause, _BadKey) else first["loc"])
        raise UsageError(f"{subject}{f', line {line}' if line else ''}: {describe(error)}") from error


def describe(error: ValidationError) -> str:
    # Values are left out: a misplaced one may be a secret.
    problems = []
    for problem in error.errors()[:_MOST_PROBLEMS_NAMED]:
        place = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "valid list")
        message = message.replace(r"String should match pattern '\S'", "It cannot be empty")
        problems.append(f"{place}: {message}" if place else message)
    more = error.error_count() - len(problems)
    return "; ".join(problems) + (f"; and {more:,} more" if more else "")


def _words_in(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    parts = get_args(annotation)
    return [] if str in parts else [word for part in parts for word in _words_in(part)]
