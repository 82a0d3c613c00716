"""A run is built again from the journal with the settings and the input that it had."""

from typing import Generic, Literal, TypeVar

import pytest
from pydantic import BaseModel

from assay import Job, UsageError, Workflow

from support.flows import Ask, run_all
from support.server import error

T = TypeVar("T")
U = TypeVar("U")


class Knobbed(Workflow[str, str]):
    style: Literal["none", "short"] = "short"
    example: str | None = "unset"
    sizes: list[int] | None = None
    shape: dict | None = None

    async def execute(self, run, text):
        return text


class Question(BaseModel):
    text: str


class Box(BaseModel, Generic[T]):
    item: T


class Base(Workflow[T, str], Generic[T]):
    async def execute(self, run, given):
        return repr(given)


class Listed(Base[list[U]], Generic[U]): ...


class Boxed(Base[Box[U]], Generic[U]): ...


class One(Base[Question]): ...


class Many(Listed[Question]): ...


class InABox(Boxed[Question]): ...


@pytest.mark.parametrize("knobs", [{"style": "none"}, {"example": '{"answer": 4}'}, {"example": "null"}])
async def test_stored_settings_are_not_read_as_typed_text(lab, knobs):
    [run] = (await run_all(lab, Knobbed(**knobs), ["text"])).runs
    assert lab.job_of(run.id).workflow == Knobbed(**knobs)


async def test_knobs_that_differ_only_in_the_order_of_their_keys_are_two_configurations(lab):
    for fields in (["answer", "reasoning"], ["reasoning", "answer"]):
        result = await run_all(lab, Knobbed(shape={"properties": dict.fromkeys(fields)}), ["text"])
        assert (result.done, result.plan.reasons) == (1, {})
        assert list(lab.job_of(result.runs[0].id).workflow.shape["properties"]) == fields


def test_a_typed_knob_is_text_where_it_can_be_nothing_else():
    typed = Knobbed.configured({"style": "none", "example": '{"answer": 4}', "sizes": "[1, 2]"})
    assert typed == Knobbed(style="none", example='{"answer": 4}', sizes=[1, 2])
    assert Knobbed.configured({"example": "none"}).example is None
    with pytest.raises(UsageError, match=r"sizes\.0: Input should be a valid integer"):
        Knobbed.configured({"sizes": '["x"]'})


@pytest.mark.parametrize(
    ("workflow", "given"),
    [
        (One, Question(text="Why?")),
        (Many, [Question(text="Why?")]),
        (InABox, Box[Question](item=Question(text="Why?"))),
    ],
)
async def test_an_input_keeps_its_type_through_generic_base_classes(lab, workflow, given):
    [run] = (await run_all(lab, workflow(), [given])).runs
    assert lab.job_of(run.id).input == given


class Asking(Workflow[str, Question]):
    async def execute(self, run, text):
        return Question(text=text)


async def test_every_job_has_its_result_in_order_whether_new_reused_failed_or_not_begun(lab, server):
    server.play(error(400))
    await run_all(lab, Asking(), ["old"])
    jobs = [Job(Asking(), "new"), Job(Asking(), "old"), Job(Ask(model="lab/small"), "x"), Job(Asking(), "new")]
    plan = lab.plan([*jobs, Job(Asking(), "beyond the limit")], limit=2)
    await lab.execute(plan)
    assert [(one.status, one.output, one.reused) for one in lab.results(plan)] == [
        ("done", Question(text="new"), False),
        ("done", Question(text="old"), True),
        ("failed", None, False),
        ("done", Question(text="new"), False),
        ("planned", None, False),
    ]
