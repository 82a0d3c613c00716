import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.katas.checking.checks import difference

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from(["", "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


@pytest.mark.parametrize(
    ("expected", "actual", "place"),
    [
        ('{"a": 1, "b": [2]}', '{"b": [2.0], "a": 1}', None),
        ('{"a": [0, true]}', '{"a": [0, 1]}', "$.a[1]"),
        ("0", "false", "$"),
        ("[1, 2]", "[2, 1]", "$[0]"),
        ("[1]", "[1, 1]", "$"),
        ('{"a": null}', "{}", "$"),
        ('{"a": 1}', '{"a": 1, "b": 2}', "$"),
        ("9007199254740993", "9007199254740992", "$"),
    ],
)
def test_the_first_difference_is_named(expected, actual, place):
    assert difference(json.loads(expected), json.loads(actual)) == place


@given(VALUES, VALUES)
def test_values_are_equal_when_their_sorted_texts_are(one, other):
    assert (difference(one, other) is None) == (json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True))
