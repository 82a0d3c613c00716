"""A user's prompt or rubric: a Jinja template over a row's fields."""

from functools import cache
from typing import Any

from assay.engine.workflows.prompts import Prompt
from assay.errors import UsageError, unknown_name
from assay.evals.data.fields import lookup
from assay.llm.messages import Json, Request

_MISSING = object()
_CACHE_MARKS = {"cache", "shared"}


@cache
def variables_in(template: str, name: str = "The template") -> frozenset[str]:
    from jinja2 import Environment, TemplateSyntaxError, meta

    try:
        return frozenset(meta.find_undeclared_variables(Environment().parse(template)))
    except TemplateSyntaxError as error:
        raise UsageError(f"{name}, line {error.lineno}: this is not valid Jinja: {error.message}") from error


def values_for(template: str, fields: Json, **others: Any) -> Json:
    """Only those that the template uses. `others` serve where the row has no field of that name."""
    others = {"row": fields} | {name: value for name, value in others.items() if value is not None}
    found = {name: lookup(fields, name, others.get(name, _MISSING)) for name in sorted(variables_in(template))}
    # A null is empty, as a blank cell is, and never the word "None".
    return {name: "" if value is None else value for name, value in found.items() if value is not _MISSING}


def filled(prompt: Prompt[Any], values: Json, fields: Json) -> Request:
    """The request, or an error that names the field which the row lacks."""
    try:
        return prompt.request(values)
    except Exception as error:
        for name in sorted(variables_in(prompt.template) - values.keys() - _CACHE_MARKS):
            if f"'{name}'" in str(error):
                raise unknown_name("field", name, fields) from error
        raise UsageError(f"The template cannot be filled in: {error}.") from error
