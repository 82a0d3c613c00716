"""Changes the files that it is given, in one place at a time, and prints which changes the tests caught.

The changes are of Stryker's kinds, so that the two languages' scores mean much the same. mutmut would
not do: it refuses tests that import from `src.`, and leaves a module's constants alone.
"""

import ast
import copy
import json
import multiprocessing
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

MOST_BYTES = 1_000_000_000
SPARE_SECONDS = 5
SLOWDOWN = 3

SWAPS: dict[type[ast.AST], list[type[ast.AST]]] = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.Mod: [ast.Mult],
    ast.UAdd: [ast.USub],
    ast.USub: [ast.UAdd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
PAIRS = [("min", "max"), ("any", "all"), ("lower", "upper"), ("startswith", "endswith"), ("lstrip", "rstrip")]
OPPOSITES = dict(PAIRS) | {second: first for first, second in PAIRS}
NEVER_TESTED = {"__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING"}


def mutants(source: bytes) -> Iterator[tuple[int, str, str]]:
    """The line of each change, what it put there, and the whole changed module."""
    tree = ast.parse(source)
    for node in behaviour(tree):
        for field, value in changes(node):
            original = getattr(node, field)
            setattr(node, field, value)
            shown = value if field == "test" else value[0] if field == "body" else node
            mutant = getattr(node, "lineno", 1), ast.unparse(shown), ast.unparse(tree)
            setattr(node, field, original)
            yield mutant


def behaviour(node: ast.AST) -> Iterator[ast.AST]:
    """Every node but annotations, docstrings and the like, which no test could be asked to notice."""
    if is_inert(node):
        return
    yield node
    for field, value in ast.iter_fields(node):
        if field not in {"annotation", "returns", "decorator_list", "bases", "pattern", "format_spec"}:
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from behaviour(child)


def is_inert(node: ast.AST) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Assign([ast.Name("__all__")]):
            return True
        case ast.If(test):
            return ast.unparse(test) in NEVER_TESTED
    return False


def changes(node: ast.AST) -> Iterator[tuple[str, Any]]:
    """Other values for the node's fields."""
    match node:
        case ast.UnaryOp(ast.Not()):
            yield "operand", copy.copy(node)
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op) | ast.UnaryOp(op=op):
            yield from (("op", other()) for other in SWAPS.get(type(op), []))
        case ast.Compare(ops=ops):
            for i, comparison in enumerate(ops):
                yield from (("ops", [*ops[:i], other(), *ops[i + 1 :]]) for other in SWAPS[type(comparison)])
        case ast.If() | ast.IfExp():
            yield from (("test", ast.Constant(value)) for value in (True, False))
        case ast.While():
            yield "test", ast.Constant(False)
        case ast.Constant(bool(value)):
            yield "value", not value
        case ast.Constant(str(text)):
            yield "value", "" if text else "mutant"
        case ast.List(elts=[_, *_], ctx=ast.Load()) | ast.Set():
            yield "elts", []
        case ast.Dict(keys=[_, *_]):
            yield "keys", []
        case ast.Call(ast.Name(name)) if name in OPPOSITES:
            yield "func", ast.Name(OPPOSITES[name])
        case ast.Call(ast.Attribute(owner, name)) if name in OPPOSITES:
            yield "func", ast.Attribute(owner, OPPOSITES[name])
        case ast.FunctionDef(body=body) | ast.AsyncFunctionDef(body=body) if not all(map(is_inert, body)):
            yield "body", [ast.Pass()]


def tests_pass(seconds: float | None) -> bool:
    """In a fork, which has pytest loaded already and none of the code under test."""
    child = multiprocessing.get_context("fork").Process(target=run_pytest)
    child.start()
    child.join(seconds)
    passed = child.exitcode == 0
    assert child.pid
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.join()
    return passed


def run_pytest() -> None:
    os.setsid()
    # A mutant that eats memory or prints for ever should end its own process, not the sandbox.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os._exit(
        pytest.main(["-c", ".checking/pytest.ini", "--exitfirst", "--capture=no", "--assert=plain", "--tb=no", "."])
    )


def main(files: list[str]) -> Iterator[dict[str, object]]:
    start = time.monotonic()
    if not tests_pass(None):
        sys.exit("The tests passed once, but not a second time.")
    seconds = SPARE_SECONDS + SLOWDOWN * (time.monotonic() - start)
    for path in map(Path, files):
        source = path.read_bytes()
        with suppress(SyntaxError):  # The tests pass, so nothing imports such a file.
            for line, replacement, module in mutants(source):
                path.write_text(module, encoding="utf-8")
                yield {"file": str(path), "line": line, "replacement": replacement, "caught": not tests_pass(seconds)}
        path.write_bytes(source)
    if not tests_pass(None):
        sys.exit("The tests no longer pass on the unchanged code, so their failures say nothing of the mutants.")


if __name__ == "__main__":
    json.dump({"mutants": list(main(sys.argv[1:]))}, sys.stdout)
