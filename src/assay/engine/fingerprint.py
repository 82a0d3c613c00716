"""A description of a workflow's own code that ignores comments, docstrings, types and layout.

It starts at the class and follows every name that the code uses, into helpers, constants and
prompts, and stops at the engine and at installed libraries. So editing a prompt or a helper changes
the description, and editing another workflow in the same file does not.
"""

import ast
import dataclasses
import hashlib
import inspect
import linecache
import re
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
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


def fingerprint(workflow: type, special: Callable[[Any], Any]) -> str:
    """`special` may describe a value itself, or return None to leave it to the usual rules."""
    return digest(_Describer(workflow.__module__.partition(".")[0], special).describe(workflow))


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Describer:
    def __init__(self, package: str, special: Callable[[Any], Any]) -> None:
        self._package = package
        self._special = special
        self._seen: dict[int, object] = {}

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
        if id(value) in self._seen:
            return "as above"
        self._seen[id(value)] = value
        return self._compound(value)

    def _compound(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.describe(item) for item in value]
        if isinstance(value, Mapping):
            return [self.describe(item) for item in value.items()]
        if isinstance(value, type):
            return self._class(value) if self._is_own(value.__module__) else value.__name__
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__self__, value.__func__))
        if isinstance(function := _unwrapped(value), FunctionType):
            if self._is_own(function.__module__):
                return self._function(function)
            return [function.__name__, self.describe(_closure(function)) if _is_engine(function.__module__) else None]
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
            fields = cls.model_fields.items()
            members["fields"] = [[name, self.describe(field.annotation)] for name, field in fields]
        return [[self.describe(base) for base in cls.__bases__ if self._is_own(base.__module__)], members]

    def _function(self, function: FunctionType) -> Any:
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

    def _is_own(self, module: str | None) -> bool:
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
    return digest(_syntax(node))


def _syntax(node: Any) -> Any:
    """Like `ast.dump`, whose own output differs between versions of Python."""
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _WITHOUT_EFFECT)
    return [type(node).__name__, {name: _syntax(value) for name, value in fields if value not in (None, [])}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(code: CodeType) -> Any:
    """For code that was typed at a prompt, or whose file has been edited since it was loaded."""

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
