"""Settings that reject what they do not know, and say so in a user's words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from assay.errors import UsageError, unknown_name


class Strict(BaseModel):
    """Frozen settings in which an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=(), defer_build=True)

    _key_noun: ClassVar[str] = "key"

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(str(unknown_name(cls._key_noun, str(key), cls.model_fields)))
        return data


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Turn a validation failure into a `UsageError` about `subject`."""
    try:
        yield
    except ValidationError as error:
        raise UsageError(f"{subject}: {describe(error)}") from error


def describe(error: ValidationError) -> str:
    # Values are left out: a misplaced one may be a secret.
    problems = []
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
