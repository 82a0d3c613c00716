"""Samples: their ids and groups, what candidates see, and Python objects, pictures and conversations as data."""

import datetime
import itertools
import json
from dataclasses import dataclass

import numpy
import PIL.Image
import pytest
from pydantic import BaseModel

from assay import UsageError, limits
from assay.evals.data.conversations import as_request
from assay.evals.data.fields import lookup
from assay.evals.data.images import with_images
from assay.evals.samples import Sample, load_samples
from assay.llm.messages import Image, Message, Text

ROWS = [{"input": f"Question {n}", "target": str(n), "topic": "ab"[n % 2]} for n in range(4)]


def ids(rows, **fields):
    return [sample.id for sample in load_samples(rows, **fields)]


def test_ids_survive_adding_and_reordering_but_not_editing():
    before = ids(ROWS)
    assert ids([{"input": "New"}, *reversed(ROWS)])[1:] == before[::-1]
    for field in ("input", "target"):
        assert ids([ROWS[0] | {field: "edited"}])[0] not in before


def test_ids_survive_a_new_column():
    assert ids([row | {"note": "new"} for row in ROWS]) == ids(ROWS)


@pytest.mark.parametrize("shared", [{"input": "Summarise"}, {}])
def test_rows_that_differ_only_in_other_fields_have_their_own_ids_and_groups(shared):
    rows = [shared | {"text": text} for text in "abb"]
    a, b, again = load_samples(rows)
    assert (again.id, again.group) == (f"{b.id}#2", b.group)
    assert (a.id != b.id, a.group != b.group) == (True, True)
    assert ids(rows[::-1]) == [b.id, again.id, a.id]


def test_repeats_are_one_group_under_different_ids_too():
    a, b, c = load_samples([{"n": n, "input": text} for n, text in enumerate("xxy")], id="n")
    assert a.group == b.group != c.group


def test_the_default_id_is_one_that_labels_and_exports_can_keep():
    assert ids([{"input": "é", "target": 7}, {"tags": [{"a": 1}]}]) == ["r124617d0fde0026", "r1390de6570ffbae"]


def test_an_edit_under_an_explicit_id_changes_the_digest():
    [old], [new] = (load_samples([{"n": 7, "input": text}], id="n") for text in "ab")
    assert (old.id, new.id) == ("7", "7")
    assert old.digest != new.digest


def test_rows_that_repeat_all_count_and_are_one_group():
    first, other, second, third = load_samples([ROWS[0], ROWS[1], ROWS[0], ROWS[0]])
    assert [second.id, third.id] == [f"{first.id}#2", f"{first.id}#3"]
    assert first.group == second.group == third.group != other.group


def test_rows_of_stored_outputs_with_no_input_are_not_taken_for_repeats():
    samples = load_samples([{"target": "yes", "old": "yes"}] * 3, hide=["old"])
    assert len({sample.group for sample in samples}) == 3


def test_groups_come_from_a_field():
    assert [sample.group for sample in load_samples(ROWS, group="topic")] == list("abab")
    typed = [{"topic": topic} for topic in ("Café", " CAFE\u0301.")]
    assert [sample.group for sample in load_samples(typed, group="topic")] == ["Café", "Café"]


def test_candidates_see_neither_a_nested_target_nor_stored_outputs():
    row = {"task": {"text": "Q", "gold": "A"}, "runs": [{"out": "x", "by": "m"}]}
    fields = {"input": "task", "target": "task.gold", "hide": ["runs.0.out"]}
    [sample] = load_samples([row], **fields)
    assert (sample.input, sample.target, sample.row) == ({"text": "Q"}, "A", row)
    assert sample.visible == {"task": {"text": "Q"}, "runs": [{"by": "m"}]}
    assert ids([row | {"runs": [{"out": "y", "by": "m"}]}], **fields) == [sample.id]


def test_a_target_in_another_letter_case_is_hidden_too():
    [sample] = load_samples([{"Input": "Q", "TARGET": "A"}])
    assert (sample.input, sample.target, sample.visible) == ("Q", "A", {"Input": "Q"})


def test_a_row_may_lack_its_input_or_target_until_one_is_needed():
    [sample] = load_samples([{"question": "Q", "meta": {"answer": "A"}}])
    assert (sample.input, sample.target) == (None, None)
    with pytest.raises(UsageError, match=r"row 1: Unknown field 'meta.anser'. Did you mean 'meta.answer'\?"):
        sample.field("meta.anser")


def test_dotted_names():
    row = {"a.b": 1, "a": {"b": 2, "c.d": [3, {"E": 4}]}}
    names = ["a.b", "a.c.d.0", "a.c.d.-1.e", "a.c.d.2", "a.b.c", "z"]
    assert [lookup(row, name) for name in names] == [1, 3, 4, None, None, None]


@pytest.mark.parametrize(
    ("rows", "fields", "message"),
    [
        (ROWS, {"id": "topic"}, "row 3 has the id 'a', as The data, row 1 does"),
        (ROWS, {"group": "topik"}, "row 1: Unknown field 'topik'. Did you mean 'topic'"),
        ([{"input": "Q", "g": " "}], {"group": "g"}, "row 1: the field 'g' is empty"),
        (ROWS, {"input": "target"}, "is also the target"),
        ([{"target": {"q": 1}}], {"input": "target.q"}, "is also the target"),
        ([{"Target": 1, "TARGET": 2}], {}, "row 1: The field 'target' could be 'Target' or 'TARGET'"),
        ([], {}, "has no rows"),
        ({"input": ["Q"]}, {}, "not a dict"),
        (7, {}, "not a int"),
        ([("Q", "A")], {}, "row 1 is a tuple"),
        ([{"input": object()}], {}, "row 1, field 'input'"),
    ],
)
def test_bad_data_is_refused(rows, fields, message):
    with pytest.raises(UsageError, match=message):
        load_samples(rows, **fields)


def test_endless_data_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 5)
    for row in ({"input": "Q"}, {}):
        with pytest.raises(UsageError, match="more rows than the limit of 5"):
            load_samples(itertools.repeat(row))
    loop = {}
    loop["input"] = loop
    with pytest.raises(UsageError, match="nested deeper"):
        load_samples([loop])


@dataclass
class Plain:
    input: str
    target: int


class Checked(BaseModel):
    input: str
    target: int


def test_any_kind_of_row_gives_the_same_sample():
    expected = load_samples([{"input": "Q", "target": 4}])
    for row in (Plain("Q", 4), Checked(input="Q", target=4), Sample("Q", 4), {"input": "Q", "target": numpy.int64(4)}):
        assert load_samples(iter([row])) == expected
    assert load_samples(["Q"])[0].input == "Q"


def test_a_sample_keeps_its_own_id_group_and_fields():
    [sample] = load_samples([Sample("Q", "A", id="one", group="g", row={"topic": "t"})])
    assert (sample.id, sample.group, sample.visible) == ("one", "g", {"topic": "t", "input": "Q"})


def test_loaded_samples_can_be_filtered_and_given_again():
    loaded = load_samples(ROWS, input="topic", target="input")[1:]
    assert load_samples(loaded) == loaded


def test_a_data_frame():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"n": [1, 2], "input": ["007", None], "target": [0.5, None]}).set_index("n")
    frame["day"] = pandas.to_datetime([datetime.date(2026, 1, 2), None])
    assert [sample.row for sample in load_samples(frame)] == [
        {"n": 1, "input": "007", "target": 0.5, "day": "2026-01-02T00:00:00"},
        {"n": 2, "input": None, "target": None, "day": None},
    ]


@pytest.fixture
def picture(tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "data/pictures").mkdir(parents=True)
    PIL.Image.new("RGB", (2, 2), "red").save(path := tmp_path / "data/pictures/a.png")
    (tmp_path / "data/d.csv").write_text("input,target\npictures\\a.png,red\n")
    return path


def test_a_path_is_text_unless_its_field_is_declared_a_picture(picture):
    file = picture.parent.parent / "d.csv"
    assert as_request(load_samples(file)[0].input).text == "pictures\\a.png"
    [sample] = load_samples(file, images=["input"])
    assert as_request(sample.input).messages == (Message.user(Image.open(picture)),)
    assert Image.open(picture).data not in json.dumps(sample.row)


def test_a_pictures_content_makes_the_id_however_it_is_given(picture):
    image = Image.open(picture)
    given = [str(picture), image, image.url, picture.read_bytes(), {"bytes": picture.read_bytes(), "path": None}]
    samples = [load_samples([{"input": one}], images=["input"])[0] for one in given]
    assert {(sample.id, with_images(sample.input)) for sample in samples} == {(samples[0].id, image)}

    PIL.Image.new("RGB", (2, 2), "blue").save(picture)
    assert ids([{"input": picture}], images=["input"]) != [samples[0].id]
    with pytest.raises(UsageError, match="has changed"):
        with_images(samples[0].input)


@pytest.mark.parametrize(
    ("value", "message"),
    [("none.png", "Cannot read"), (__file__, "not a PNG"), ("https://example.com/a.png", "not downloaded")],
)
def test_a_bad_picture_is_refused_with_its_row_and_field(value, message):
    with pytest.raises(UsageError, match=f"row 1, field 'photo'.*{message}"):
        load_samples([{"photo": value}], images=["photo"])


def turns(*roles):
    return [{"role": role, "content": f"Text {n}"} for n, role in enumerate(roles)]


@pytest.mark.parametrize("target", ["messages.-1.content", "messages.-1"])
def test_a_conversation_whose_last_message_is_the_target(target):
    row = {"messages": turns("system", "User", "assistant", "user", "assistant")}
    request = as_request(load_samples([row], input="messages", target=target)[0].input)
    assert request.system == "Text 0"
    assert [(one.role, one.text) for one in request.messages] == [
        ("user", "Text 1"),
        ("assistant", "Text 2"),
        ("user", "Text 3"),
    ]


def test_a_conversation_with_a_picture(picture):
    image = Image.open(picture)
    message = Message("user", (Text("What is it?"), image))
    blocks = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": image.url}}]
    for input in ([message], [{"role": "user", "content": blocks}], ["What is it?", image]):
        assert as_request(load_samples([{"input": input}])[0].input).messages == (message,)


def test_any_other_input_is_sent_as_text():
    inputs = ['[{"role": "user"}]', 0, ["é", 1], {"role": "chef"}]
    assert [as_request(one).text for one in inputs] == ['[{"role": "user"}]', "0", '["é", 1]', '{"role": "chef"}']


@pytest.mark.parametrize(
    ("input", "message"),
    [
        (turns("user", "assistant"), "must end with a message from the user"),
        (turns("user", "asistant", "user"), "Message 2.*Did you mean 'assistant'"),
        (turns("user", "system", "user"), "must come before"),
        (turns("user", "tool", "user"), "Tool calls"),
        (" ", "input is empty"),
        ([{"role": "user"}], "no content"),
        ([*turns("user"), "Hello"], "Message 2.*needs a role"),
    ],
)
def test_a_bad_conversation_is_refused(input, message):
    with pytest.raises(UsageError, match=message):
        as_request(input)
