"""A description of a workflow's own code that ignores comments, docstrings, types and layout.

It starts at the class and follows every name that the code uses, into helpers, constants and
prompts, and stops at the engine and at installed libraries. So editing a prompt or a helper changes
the description, and editing another workflow in the same file does not.

That takes in assay's own code where a workflow is a built-in, or builds on one. So that an upgrade which only
rearranges it leaves finished work finished, `released/` keeps how each release described its public classes and
functions, and which of today's stand for those. `scripts/identities.py` writes both files.
"""

import ast
import dataclasses
import hashlib
import inspect
import json
import linecache
import lzma
import re
import string
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module, resources
from importlib.util import find_spec
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from assay.hashing import digest

_BEYOND_THE_WORKFLOW = (
    "assay.engine",
    "assay.llm",
    "assay.store",
    "assay.validation",
    # What these give a run is journaled, as the world's answers are.
    "assay.files",
    "assay.research.embeddings",
    # These only pass a row to the user's prompt or command. An upgrade must not make an eval's results stale.
    "assay.evals.candidates",
    "assay.evals.commands",
    "assay.evals.data",
)
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_WITHOUT_EFFECT = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
_BOOKKEEPING = {"model_config", "_abc_impl"}
_RELEASED = resources.files("assay.engine") / "released"
_REPEATED = "as above"
_PARAMETRIZED = "Workflow["
"""Pydantic puts such a class in whichever module first asked for it, so its module says nothing."""


def fingerprint(workflow: object, special: Callable[[Any], Any]) -> str:
    """`special` may describe a value itself, or return None to leave it to the usual rules."""
    if isinstance(workflow, type) and workflow.__module__.startswith("assay.") and "<" not in workflow.__qualname__:
        return built_in_fingerprint(workflow)
    return digest(_Describer(workflow.__module__.partition(".")[0], special).describe(workflow))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_hash(value: Any) -> str:
    """Of one of assay's own classes or functions, as its code is today."""
    return digest(value.__name__, _Describer("assay", as_released=False).describe(value))


@cache
def built_in_fingerprint(workflow: type) -> str:
    """Worked out once, as assay's own code names no model or file of the user's, and is not edited while it runs."""
    return digest(_Describer("assay").describe(workflow))


@cache
def _unchanged() -> dict[str, dict[str, str]]:
    """By name: the `code_hash` of each class or function that does what a release's did, and that one's key."""
    found: dict[str, dict[str, str]] = {}
    for entry in json.loads((_RELEASED / "unchanged.json").read_bytes()).values():
        found.setdefault(entry["name"], {})[entry["hash"]] = entry["key"]
    return found


@cache
def _released() -> dict[str, Any]:
    """Descriptions by key. Inside one, {"$ref": K} stands for another."""
    return dict(json.loads(lzma.decompress((_RELEASED / "descriptions.json.xz").read_bytes())))


class _Describer:
    def __init__(
        self, package: str, special: Callable[[Any], Any] = lambda value: None, *, as_released: bool = True
    ) -> None:
        self._package = package
        self._special = special
        self._as_released = as_released
        self._seen: dict[int | str, object] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return [value.name, self.describe(value.value)]
        if value is None or isinstance(value, str | int | float):
            return value
        if (described := self._special(value)) is not None:
            return described
        if isinstance(value, bytes | Decimal | date | timedelta | range):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [repr(value.pattern), value.flags]
        if isinstance(value, Path):
            return file_hash(value) if value.is_file() else "path"
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(item)) for item in value)
        if _is_a_value(value):
            return self._compound(value)
        if key := self.released_key(value):
            return self._recalled({"$ref": key})
        if (identity := self._shared_name(value) or id(value)) in self._seen:
            return _REPEATED
        self._seen[identity] = value
        return self._compound(value)

    def released_key(self, value: Any) -> str | None:
        """The key of a release's description, if `value` is assay's own and still does what it did then."""
        if self._as_released and isinstance(value, type | FunctionType) and str(value.__module__).startswith("assay."):
            hashes = _unchanged().get(value.__name__)
            return hashes.get(code_hash(value)) if hashes else None
        return None

    def _recalled(self, stored: Any) -> Any:
        """A stored description, in which what has been described already is not described again."""
        match stored:
            case {"$ref": key} if key in self._seen:
                return _REPEATED
            case {"$ref": key}:
                self._seen[key] = stored
                return self._recalled(_released()[key])
            case [list(bases), dict(members)] if "$ref" not in members:  # A class, whose members were described first.
                members = {name: self._recalled(member) for name, member in members.items()}
                return [self._recalled(bases), members]
            case list():
                return [self._recalled(item) for item in stored]
        return stored

    def _shared_name(self, value: Any) -> str | None:
        """The key of a module, or of a library's or the engine's class or function, which a release may have used."""
        if isinstance(value, ModuleType):
            return value.__name__
        is_named = isinstance(value, type | FunctionType | BuiltinFunctionType) and "<" not in value.__qualname__
        if is_named and value.__qualname__.startswith(_PARAMETRIZED):
            return f"assay:{value.__qualname__}"
        if not is_named or not value.__module__ or self._is_own(value.__module__):
            return None
        return f"{value.__module__.partition('.')[0]}:{value.__qualname__}"

    def _compound(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.describe(item) for item in value]
        if isinstance(value, Mapping):
            return [self.describe(item) for item in value.items()]
        if isinstance(value, type):
            return self._class(value) if self._is_own_class(value) else value.__name__
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__self__, value.__func__))
        if isinstance(function := _unwrapped(value), FunctionType):
            if self._is_own(function.__module__):
                return self._function(function)
            return [function.__name__, self.describe(_closure(function)) if _is_engine(function.__module__) else None]
        if isinstance(value, string.Template):
            return [self.describe(type(value)), value.template]
        if (type(value).__module__, type(value).__name__) == ("jinja2.environment", "Template"):
            return _bytecode(value.root_render_func.__code__)  # It does not keep its text, but this is made from it.
        if isinstance(value, BaseModel):
            return self.describe((type(value), dict(value)))
        if dataclasses.is_dataclass(value) or self._is_own(type(value).__module__):
            return self.describe((type(value), getattr(value, "__dict__", None)))
        # Other typing constructs, like `list[Finding]`, lead on to the classes in them.
        return self.describe(get_args(value)) or getattr(value, "__name__", type(value).__name__)

    def _class(self, cls: type) -> Any:
        members = {}
        for name, member in sorted(vars(cls).items()):
            function = _unwrapped(member)
            if isinstance(function, FunctionType):
                generated = function.__code__.co_filename == "<string>" and name.startswith("__")
                if self._is_own(function.__module__) and not generated and "annotate" not in name:
                    members[name] = self.describe(function)
            elif not (name in _BOOKKEEPING or name.startswith("__") or (name[0] == name[-1] == "_")):
                members[name] = self.describe(member)
        if issubclass(cls, BaseModel):
            members["fields"] = [[name, self._annotation(cls, name)] for name in cls.model_fields]
        return [[self.describe(base) for base in cls.__bases__ if self._is_own_class(base)], members]

    def _annotation(self, cls: type[BaseModel], field: str) -> Any:
        annotation = cls.model_fields[field].annotation
        for base in cls.__mro__[1:]:
            declared = getattr(base, "model_fields", {}).get(field)
            if declared and declared.annotation is annotation and (key := self.released_key(base)):
                return self._recalled(dict(_released()[key][1]["fields"]).get(field))
        return self.describe(annotation)

    def _function(self, function: FunctionType) -> Any:
        """Its syntax, its defaults, and the value of every outside name that it uses."""
        code = function.__code__
        linecache.checkcache(code.co_filename)
        source = "".join(linecache.getlines(code.co_filename))
        is_as_loaded = function.__module__.startswith("assay.") or digest(_bytecode(code)) in _compiled(source)
        nodes = _definitions(source).get(code.co_firstlineno, []) if is_as_loaded else []
        body = [_syntax_hash(node) for node in nodes] or _bytecode(code)
        names = sorted(set(_names_in(code)))
        scope = {**function.__globals__, **_closure(function)}
        used = {name: scope[name] for name in [*names, *code.co_freevars] if name in scope and name[:2] != "__"}
        modules = [value for value in used.values() if isinstance(value, ModuleType)] + self._imported(nodes)
        for module in modules:  # Grows as it goes, for `package.module.name`.
            if self._is_own(module.__name__):
                members = {
                    f"{module.__name__}.{n}": vars(module)[n] for n in names if n in vars(module) and n[:2] != "__"
                }
                modules += [v for v in members.values() if isinstance(v, ModuleType) and v not in modules]
                used |= members
        return [body, self.describe((function.__defaults__, function.__kwdefaults__, used))]

    def _imported(self, nodes: list[ast.AST]) -> list[ModuleType]:
        """The user's modules that a function imports for itself."""
        names = (name for node in nodes for name in _imports_in(node))
        modules = []
        for name in filter(self._is_own, names):  # A library is not imported just to be passed over.
            with suppress(ImportError):
                modules.append(import_module(name))
        return modules

    def _is_own_class(self, cls: type) -> bool:
        if cls.__name__.startswith(_PARAMETRIZED):
            return cls.__name__ != "Workflow[Any, Any]"
        return self._is_own(cls.__module__)

    def _is_own(self, module: str | None) -> bool:
        """Whether a description goes into this module's code. It stops at the engine and at installed libraries."""
        if module is None or _is_engine(module):
            return False
        if module.partition(".")[0] in {self._package, "assay"}:
            return True
        file = _file_of(module)
        return file is not None and not file.startswith(_LIBRARY_FOLDERS) and "-packages" not in file


def _is_a_value(value: Any) -> bool:
    """Whether two equal annotations, or limits in them, are one object depends on what `typing` has cached."""
    return get_origin(value) is not None or type(value).__module__ == "annotated_types"


def _file_of(module: str) -> str | None:
    """Without importing it. For one not yet imported, that of its top package."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__file__", None)
    with suppress(ImportError, ValueError):
        if spec := find_spec(module.partition(".")[0]):
            return spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None)
    return None


def _is_engine(module: str | None) -> bool:
    return (module or "").startswith(_BEYOND_THE_WORKFLOW)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, property):
        return value.fget
    if isinstance(value, cached_property):
        return value.func
    wraps = isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ())
    return inspect.unwrap(value) if wraps else value


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not yet assigned.
            values[name] = cell.cell_contents
    return values


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@lru_cache(maxsize=256)
def _definitions(source: str) -> dict[int, list[ast.AST]]:
    """The functions in a file, by the line that their code objects give."""
    found: dict[int, list[ast.AST]] = {}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
                found.setdefault(first, []).append(node)
    return found


@lru_cache(maxsize=4096)
def _imports_in(function: ast.AST) -> list[str]:
    names = []
    for node in ast.walk(function):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


@lru_cache(maxsize=4096)
def _syntax_hash(node: ast.AST) -> str:
    return digest(syntax_of(node))


def syntax_of(node: Any) -> Any:
    """Like `ast.dump`, whose own output differs between versions of Python."""
    if isinstance(node, list):
        return [syntax_of(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _WITHOUT_EFFECT)
    return [type(node).__name__, {name: syntax_of(value) for name, value in fields if value not in (None, [])}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(code: CodeType) -> Any:
    """For code with no source to read: it was typed at a prompt, or its file has changed since it was loaded."""

    def constant(item: object) -> Any:
        if isinstance(item, frozenset):
            return sorted(map(repr, item))
        return _bytecode(item) if isinstance(item, CodeType) else repr(item)

    return [code.co_code.hex(), code.co_names, list(map(constant, code.co_consts))]


@lru_cache(maxsize=256)
def _compiled(source: str) -> set[str]:
    """A hash for each function that a file would define if it were loaded now."""
    codes: list[CodeType] = []
    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        codes.append(compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    for code in codes:  # Grows as it goes.
        codes += [item for item in code.co_consts if isinstance(item, CodeType)]
    return {digest(_bytecode(code)) for code in codes}
