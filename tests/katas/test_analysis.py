import pytest

from assay.katas import analysis
from assay.katas.analysis import analyser_hash


def test_released_runs_count_as_measured_by_this_analyser():
    """After a change that moves no figure, put the new hash in `_SAME_FIGURES_AS`. After any other, put it here."""
    assert analyser_hash() == "662bb03b9cf9ef9b6e8e83a855f183bb"


@pytest.mark.parametrize(
    ("edited", "same"),
    [('"""Limits."""\nimport os\n\nMOST = (10)  # Enough.\n', True), ("MOST = 11\n", False)],
)
def test_the_analysers_hash_follows_its_code_alone(project, monkeypatch, edited, same):
    monkeypatch.setattr(analysis, "__file__", str(project.root / "analysis.py"))
    project.write("measures/limits.py", "MOST = 10\n")
    before = analyser_hash.__wrapped__()
    project.write("measures/limits.py", edited)
    assert (analyser_hash.__wrapped__() == before) == same
