"""Everything that users' programs can rely on, as data that can be stored and compared."""

import dataclasses
import inspect
import re
import typing
from enum import Enum
from importlib import import_module
from importlib.metadata import entry_points
from unittest.mock import patch

from fastapi import FastAPI
from pydantic import BaseModel

from assay.cli.app import root_command
from assay.config import Settings
from assay.mcp.server import Toolbox
from assay.web.app import make_app
from assay.web.guard import Guard

PACKAGES = ("assay", *(f"assay.{name}" for name in ("versus", "forks", "research", "iterate", "cluster", "testing")))
_ANY_NAME = "*"


def offered():
    """By name: the `positions` that it takes in order, the `names` that it takes or has, and those `required`."""
    parts = (_python(), _commands(root_command(), "assay"), _routes(), _tools(), _entry_points(), _settings())
    return {name: {key: value for key, value in entry.items() if value} for part in parts for name, entry in part}


def breaks(released, today):
    """How a program that was written against `released` could fail today."""
    for name, old in released.items():
        if name not in today:
            yield f"{name} is gone"
            continue
        new = today[name]
        yield from (f"{name} has lost {one}" for one in old.get("names", ()) if one not in new.get("names", ()))
        yield from (f"{name} now needs {one}" for one in new.get("required", ()) if one not in old.get("required", ()))
        before, now = old.get("positions", []), new.get("positions", [])
        if len(now) < len(before) or any(
            one not in (_ANY_NAME, other) for one, other in zip(before, now, strict=False)
        ):
            yield f"{name} took {before} in order, and now takes {now}"
        if old.get("awaited") != new.get("awaited"):
            yield f"{name} has changed between plain and async"


def _python():
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            if inspect.isclass(value):
                yield from _class(path, value)
            else:
                yield from _function(path, value) if inspect.isfunction(value) else [(path, {})]


def _class(path, cls):
    bases = [f"is a {base.__name__}" for base in cls.__mro__[1:] if base.__name__ in import_module("assay").__all__]
    yield path, {"names": _members(cls) + bases}
    if issubclass(cls, BaseModel) and cls.__init__ is BaseModel.__init__:
        yield f"{path}()", _object(cls.model_fields, [n for n, one in cls.model_fields.items() if one.is_required()])
    elif inspect.isfunction(cls.__init__) and not issubclass(cls, Enum) and path != "assay.Run":  # Users make no Run.
        yield f"{path}()", _parameters(cls.__init__)
    for name in _members(cls):
        if inspect.isfunction(method := getattr(cls, name, None)) or inspect.ismethod(method):
            yield from _function(f"{path}.{name}", method)


def _members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("assay")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    for base in (base for base in ours if "__init__" in vars(base) and not dataclasses.is_dataclass(base)):
        if base.__init__.__module__ == base.__module__:
            names.update(re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base.__init__)))
    return sorted(name for name in names if not name.startswith(("_", "model_config", "model_post_init")))


def _function(path, function):
    yield path, _parameters(function) | {"awaited": inspect.iscoroutinefunction(function)}
    returned = inspect.signature(function).return_annotation
    for cls in (returned, *typing.get_args(returned)):
        if inspect.isclass(cls) and (dataclasses.is_dataclass(cls) or issubclass(cls, BaseModel)):
            yield f"what {path} returns", {"names": [n for n in _members(cls) if not callable(getattr(cls, n, None))]}


def _parameters(function):
    entry = {"positions": [], "names": [], "required": []}
    for one in inspect.signature(function).parameters.values():
        label = {one.VAR_POSITIONAL: "*args", one.VAR_KEYWORD: "**kwargs"}.get(one.kind, one.name)
        if label == "self":
            continue
        if one.kind is one.POSITIONAL_ONLY:
            entry["positions"].append(_ANY_NAME)
        else:
            entry["names"].append(label)
            entry["positions"] += [label] * (one.kind is one.POSITIONAL_OR_KEYWORD)
        if one.default is one.empty and label == one.name:
            entry["required"].append(label if one.kind is one.KEYWORD_ONLY else f"position {len(entry['positions'])}")
    return entry


def _commands(command, path):
    entry = {"positions": [], "names": [], "required": []}
    for one in command.params:
        if one.param_type_name == "argument":
            entry["positions"].append(_ANY_NAME)
            labels = [f"position {len(entry['positions'])}"]
        else:
            labels = [*one.opts, *one.secondary_opts]
        choices = [choice for choice in typing.get_args(one.type_descriptor.annotation) if isinstance(choice, str)]
        entry["names"] += labels + [f"{labels[0]} {choice}" for choice in choices]
        entry["names"] += [f"{labels[0]} many times"] * (one.multiple or one.nargs == -1)
        entry["required"] += labels[:1] * one.required
    yield f"command {path}", entry
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{path} {name}")


def _routes():
    include = FastAPI.include_router
    with patch.object(
        FastAPI, "include_router", lambda app, router, prefix="", **_: include(app, router, prefix=prefix)
    ):
        document = make_app(None, Guard("token", exposed=False), prod=False).openapi()  # With the pages in it.
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            name = f"route {method.upper()} {re.sub('{[^}]*}', '{}', path)}"
            query = [one for one in route.get("parameters", ()) if one["in"] == "query"]
            yield name, _object([one["name"] for one in query], [one["name"] for one in query if one["required"]])
            for content in route.get("requestBody", {}).get("content", {}).values():
                yield from _schema(f"{name} body", content["schema"], document["components"]["schemas"])


def _tools():
    for name, tool in Toolbox(root_command(), None, prod=False).tools.items():
        yield from _schema(f"tool {name}", tool.input_schema, tool.input_schema.get("$defs", {}))


def _entry_points():
    for group in ("assay.workflows", "assay.tasks"):
        for point in entry_points(group=group):
            yield f"entry point {group} {point.name}", _object(getattr(point.load(), "model_fields", ()), ())


def _settings():
    schema = Settings.model_json_schema()
    return _schema("assay.toml", schema, schema["$defs"])


def _schema(path, schema, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "properties" in schema or "enum" in schema:
        yield path, _object(schema.get("properties") or schema.get("enum", ()), schema.get("required", ()))
    for name, inner in schema.get("properties", {}).items():
        yield from _schema(f"{path} {name}", inner, definitions)
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _schema(path, inner, definitions)


def _object(names, required):
    return {"names": list(names), "required": list(required)}
