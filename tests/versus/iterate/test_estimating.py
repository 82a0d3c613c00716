"""What an iterate says that it will cost."""

import re

import pytest

pytestmark = pytest.mark.slow


def test_a_batch_halves_every_figure_of_the_estimate(project, essays):
    essays(8)

    def figures(flags):
        result = project.assay(f"iterate --model lab/small --dry-run --json {flags}")
        before, sweep = map(float, re.findall(r"\$([\d.]+)", result.err))
        return [before, sweep, result.json["estimate_usd"]]

    assert figures("--batch") == pytest.approx([usd / 2 for usd in figures("")], rel=0.02)
