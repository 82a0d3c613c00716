from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from assay.evals.reporting.word_index import WordIndex

LETTERS = "abAßé界\x00?"


@settings(deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text(LETTERS + " \n\u3000", max_size=12), max_size=6), st.text(LETTERS, min_size=1, max_size=3))
def test_it_finds_what_reading_every_text_would(texts, part):
    assert WordIndex(texts).containing(part).tolist() == [part.casefold() in text.casefold() for text in texts]
