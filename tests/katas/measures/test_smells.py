"""Each rule finds its smell in one model-written sample, and none in a close one."""

import pytest

from assay.katas.measures.smells import SMELLS, count_smells
from assay.katas.measures.syntax import parse

from support.smelly import PYTHON, TYPESCRIPT

BY_NAME = {name: rule for rules in SMELLS.values() for name, rule in rules.items()}


@pytest.mark.parametrize(("path", "samples"), [("a.ts", TYPESCRIPT), ("a.py", PYTHON)], ids=["typescript", "python"])
@pytest.mark.parametrize("name", BY_NAME)
def test_rule(name, path, samples):
    smelly, clean = samples[name]
    trees = {text: parse(path, text) for text in smelly + clean}
    assert [text for text, tree in trees.items() if tree.broken] == []
    found = {text: len(list(BY_NAME[name](tree))) for text, tree in trees.items()}
    assert found == dict.fromkeys(smelly, 1) | dict.fromkeys(clean, 0)


def test_smells_are_summed_over_files():
    roots = [parse("a.ts", text) for text in ("f(2, 3)", "if (a) { if (b) c(4) }")]
    assert count_smells(roots) == {"total": 4, "complexity": 0, "duplication": 0, "magic_numbers": 3, "code_quality": 1}
