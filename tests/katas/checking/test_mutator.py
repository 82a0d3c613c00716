import ast
import fnmatch
import inspect

import pytest

from assay.katas.checking.probes.python.mutate import mutants


def modules(source):
    return [module for _, _, module in mutants(source.encode())]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a = b * (c + 1)", ["a = b / (c + 1)", "a = b * (c - 1)"]),
        ("a -= b", ["a += b"]),
        ("a = b < c == d", ["a = b <= c == d", "a = b >= c == d", "a = b < c != d"]),
        ("a = not b or True", ["a = not b and True", "a = not not b or True", "a = not b or False"]),
        ("a = b if c else d", ["a = b if True else d", "a = b if False else d"]),
        ("a = min(b.lower())", ["a = max(b.lower())", "a = min(b.upper())"]),
        ("[a] = {'k': [b]}", ["[a] = {}", "[a] = {'': [b]}", "[a] = {'k': []}"]),
        ("def f(a: 'A') -> 'B':\n    return a", ["def f(a: 'A') -> 'B':\n    pass"]),
    ],
)
def test_each_mutant_has_one_change(source, expected):
    assert modules(source) == expected


def test_what_no_test_could_notice_is_left_alone():
    source = '"""Doc."""\n__all__ = ["f"]\ndef f():\n    """Doc."""\nif __name__ == "__main__":\n    f(1 + 1)'
    assert modules(source) == []


def test_every_mutant_of_real_code_compiles_and_differs():
    source = inspect.getsource(fnmatch)
    found = modules(source)
    assert len(found) > 50 and ast.unparse(ast.parse(source)) not in found
    for module in found:
        compile(module, "mutant", "exec")
