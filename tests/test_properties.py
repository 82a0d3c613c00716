"""Seeded property tests of what keys, verdicts and cells are made from."""

import json
import math
from contextlib import suppress
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from assay import Malformed, UsageError
from assay.engine.workflows.tags import tagged
from assay.files.text import decode
from assay.files.yaml import dump_yaml, parse_yaml
from assay.hashing import digest
from assay.study.frontmatter import read_study
from assay.text import count_words
from assay.versus import Label, final_label

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
JSON = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)
LABELS = st.sampled_from(Label)
TAG_SOUP = st.lists(st.text(max_size=5) | st.sampled_from(["<t>", "</t>", "<T >", "<", "and"])).map("".join)
TRICKY_NAMES = st.sampled_from(["4.10", "4.1", "no", "No", "on", "010", "1e3", "1_000", "2026-01-01", "1:30", "é"])


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return list(map(reversed_keys, value)) if isinstance(value, list) else value


@seeded
@given(JSON)
def test_a_hash_survives_storage_and_any_order_of_keys(value):
    assert digest(value) == digest(json.loads(json.dumps(value))) == digest(reversed_keys(value))


@seeded
@given(st.lists(st.text('ab,"[]\\', max_size=3), max_size=3), st.lists(st.text('ab,"[]\\', max_size=3), max_size=3))
def test_parts_of_a_hash_cannot_run_into_each_other(one, other):
    assert (digest(*one) == digest(*other)) == (one == other)
    assert len({digest(*one, *other), digest(one, other), digest(",".join(one + other), None)}) == 3


@seeded
@given(
    st.lists(st.text() | LABELS).map(" ".join),
    st.sampled_from(["", "Verdict: ", "## ", "- ", "Final answer:\n"]),
    st.sampled_from(["{}", "**{}**", "`{}`", "{}.", "<verdict>{}</verdict>", "[{}]"]),
    st.sampled_from([str, str.lower, str.upper, str.title]),
    st.text(" \n\t\r", max_size=5),
    LABELS,
)
def test_a_label_is_found_however_it_is_dressed(reasoning, lead_in, dress, case, padding, label):
    assert final_label(f"{reasoning}\n\nThat settles it.\n\n{lead_in}{dress.format(case(label))}{padding}") is label


@seeded
@given(st.lists(st.text(max_size=8) | LABELS | st.sampled_from([" not ", " or ", "\n", ">"])).map("".join))
def test_a_verdict_is_never_any_label_but_the_last(reply):
    try:
        found = final_label(reply)
    except Malformed:
        return
    plain = " ".join(reply.translate(dict.fromkeys(map(ord, "*_`"))).lower().split())
    assert found is max(Label, key=lambda label: plain.rfind(label.lower()))


@seeded
@given(LABELS, LABELS, st.sampled_from(["It is not {}", "{1} or {0}", "Is it {}?", "{} is one option. More later"]))
def test_a_label_that_is_only_mentioned_is_no_verdict(label, other, form):
    with suppress(Malformed):
        raise AssertionError(f"read as {final_label(form.format(label, other))}")


@seeded
@given(TAG_SOUP, st.text().filter(lambda text: "<" not in text), st.sampled_from(["", " Done.", " In <t>…</t> tags."]))
def test_the_last_worded_block_is_found_whatever_is_around_it(before, text, after):
    assert tagged(f"{before}<t>\n{text} word\n</T>{after}", "t") == f"{text} word".strip()


@seeded
@given(TAG_SOUP)
def test_a_block_needs_its_closing_tag(reply):
    assert tagged(reply.replace("</t>", " "), "t") is None


@seeded
@given(st.dictionaries(st.sampled_from("abcd"), st.lists(TRICKY_NAMES, min_size=1, max_size=4, unique=True)))
def test_cells_are_each_combination_once_in_order_and_named_as_written(tmp_path_factory, factors):
    folder = tmp_path_factory.getbasetemp()
    lines = "".join(f"  {name}: [{', '.join(levels)}]\n" for name, levels in factors.items())
    keys = f"id: q\nquestion: Q\nfactors:\n{lines}controls: {{z: off}}\noutcomes: [a]\nmin_replicates: 3\n"
    (folder / "README.md").write_text(f"---\n{keys}---\n", encoding="utf-8")
    study = read_study(folder)
    assert [tuple(map(cell.name, factors)) for cell in study.cells] == list(product(*factors.values()))
    assert len({cell.label for cell in study.cells}) * 3 == study.target == 3 * math.prod(map(len, factors.values()))
    assert {cell.name("z") for cell in study.cells} == {"off"}


@seeded
@given(st.lists(st.tuples(TRICKY_NAMES, TRICKY_NAMES), min_size=1, max_size=5, unique=True), TRICKY_NAMES)
def test_a_paired_factor_is_not_crossed_and_a_pool_goes_by_its_first_name(tmp_path_factory, pairs, pooled):
    folder = tmp_path_factory.getbasetemp()
    levels = ", ".join(f"{{model: {model}, workflow: {workflow}}}" for model, workflow in pairs)
    factors = f"{{pair: [{levels}], prompt: [{{any: [{pooled}, x]}}, y]}}"
    keys = f"id: q\nquestion: Q\nfactors: {factors}\ncontrols:\noutcomes: [a]\nmin_replicates: 1\n"
    (folder / "README.md").write_text(f"---\n{keys}---\n", encoding="utf-8")
    cells = read_study(folder).cells
    assert [tuple(cell.factors.values()) for cell in cells] == [(*p, prompt) for p in pairs for prompt in (pooled, "y")]
    assert (cells[0].names("prompt"), len({cell.label for cell in cells})) == ((pooled, "x"), len(cells))


@seeded
@given(st.dictionaries(st.text() | st.just("<<"), JSON))
def test_yaml_that_is_written_for_editing_reads_back_the_same(value):
    assert parse_yaml(dump_yaml(value), "file", typed=True) == value


@seeded
@given(st.lists(st.sampled_from([*"-:[]{},?&*!|>'\"#%a1 \n\t", "<<", "&a ", "*a", "!!set ", ": "])).map("".join))
def test_any_yaml_parses_or_is_refused_with_its_line(text):
    try:
        parse_yaml(text, "file", typed=True)
    except UsageError as refusal:
        assert str(refusal).startswith("file, line ")


@seeded
@given(st.binary())
def test_any_bytes_become_clean_text_or_are_refused(data):
    with suppress(UsageError):
        assert not {"\0", "\r"} & set(decode(data, "file"))


@seeded
@given(st.text(st.characters(max_codepoint=0xDFF)) | st.text("a1_-# \n"))  # Thai, which has no spaces, comes next.
def test_in_scripts_with_spaces_a_word_is_anything_between_spaces_with_a_letter_or_digit(text):
    assert count_words(text) == sum(any(map(str.isalnum, word)) for word in text.split())
