import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.research.matching import quotes, size, spans

SOURCE = """The sun *has* risen—every day, we’re told.

- Output fell by -3.5% in 1930, to 1,200 tons. The fall did not last very long."""


@pytest.mark.parametrize(
    ("quotation", "found"),
    [
        ("the sun has risen - every  day, we're told", True),
        ("The sun has risen […] output fell by", True),
        ("The sun [set] every day", False),
        ("The sun … risen", False),
        ("The fall did … last very long", False),
        ("[T]he sun has risen", True),
        ("told. Output fell by −3.5%", True),
        ("The sun has not risen", False),
        ("un has risen", False),
        ("day, we’re told … The sun has", False),
        ("fell by 3.5%", False),
        ("fell by -3.5 in 1930", False),
        ("to 1.200 tons", False),
        ("…", False),
    ],
)
def test_a_quotation_may_differ_in_typography_and_in_nothing_else(quotation, found):
    assert quotes(quotation, SOURCE) is found


@given(st.text("ab é語\n.", max_size=500), st.integers(4, 200))
def test_passages_cover_a_text_and_each_fits(text, room):
    parts = [text[start:end] for start, end in spans(text, room)]
    assert "".join(parts) == text and all(size(part) <= room for part in parts)
