from dataclasses import replace
from xml.etree import ElementTree

import pytest

from assay.files import charts
from assay.files.charts import Chart, Point, as_svg, write_chart

POINTS = [Point("<b> $1 and $2", 0.4, (0.2, 0.6), 0.01, True), Point("猫", 0.7, None, 0.02)]


@pytest.mark.parametrize("against_cost", [False, True])
def test_the_same_figures_give_the_same_bytes_and_names_stay_text(against_cost):
    svg = as_svg(chart := Chart("win rate", POINTS, 0.5, against_cost=against_cost))
    assert svg == as_svg(chart)
    assert {text.strip() for text in ElementTree.fromstring(svg).itertext()} >= {"<b> $1 and $2", "猫"}


def test_a_file_is_drawn_again_only_when_its_figures_change(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(charts, "as_svg", lambda chart: drawn.append(chart) or b"<svg/>")
    first = Chart("lines", [Point("a", 2, observations=[1, 3])])
    second = replace(first, points=[Point("a", 2, observations=[0, 4])])
    for chart in (first, first, second):
        write_chart(tmp_path / "charts/lines.svg", chart)
    assert drawn == [first, second]
