"""The verdicts that a user gives on the blind page."""

from unicodedata import normalize

import pytest

from assay.versus.reporting.user_labels import UserLabels

from support.server import prose


@pytest.fixture
def labels(project, server, lab):
    """On three pairs, in which the two writers' accents are separate characters."""
    project.add_essays()
    server.script = lambda request: normalize(
        "NFD", f"<continuation>Café {prose(request.body['model'])}</continuation>"
    )
    project.json("versus complete --model lab/small --model sonnet")
    return UserLabels(lab, "general_quality")


def test_a_verdict_is_not_reversed_by_how_the_texts_accents_are_encoded(labels):
    for pair in labels.pairs:
        labels.label(pair, "1")
    assert list(labels.as_shown().values()) == ["1"] * 3
    labels.file.write_text(normalize("NFC", labels.file.read_text(encoding="utf-8")), encoding="utf-8")
    assert list(labels.as_shown().values()) == ["1"] * 3


def test_labelling_starts_again_when_the_file_is_emptied(labels):
    first, second, _ = labels.pairs
    labels.label(first, "1")
    labels.file.write_text("\n")
    labels.label(second, "tie")
    assert labels.as_shown() == {second: "tie"}
