import json

import pytest
from pydantic import BaseModel

from assay import BadReply, Job, Model, Run, StepFailed, ToolCall, ToolError, ToolLoop, ToolResult, UsageError, Workflow
from assay import tool as as_tool
from assay.testing import Answer, FunctionModel


class Shop:
    def __init__(self):
        self.asked, self.is_down = [], False


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def agent(shop):
    def state():  # Through an attribute of a function, which is no part of the workflow's identity.
        return state.shop

    state.shop = shop

    @as_tool("Look up an order by its number.")
    async def order(number: int, detailed: bool = False):
        state().asked.append(number)
        if number == 404:
            raise ToolError("There is no such order.")
        if number == 500 and state().is_down:
            raise ConnectionError("the shop is down")
        return {"number": number, "city": "Zürich"}

    class Agent(Workflow[str, str]):
        model: Model
        max_turns: int = 5

        async def execute(self, run: Run, question: str) -> str:
            return (await ToolLoop(run, self.model, [order], max_turns=self.max_turns).ask(question)).text

    return Agent


def calling(*turns):
    """A model that makes each turn's calls, and then answers with all that it was told."""

    def respond(request):
        if (turn := len(request.messages) // 2) < len(turns):
            return Answer(tool_calls=[ToolCall(f"{turn}-{n}", *call) for n, call in enumerate(turns[turn])])
        parts = (part for message in request.messages for part in message.parts)
        return json.dumps([[part.content, part.is_error] for part in parts if isinstance(part, ToolResult)])

    return FunctionModel(respond)


async def test_the_model_is_offered_the_functions_schema_and_given_its_result(lab, agent):
    model = calling([("order", '{"number": "7"}')])
    assert json.loads(await lab.run(agent(model=model), "Where is 7?")) == [['{"number": 7, "city": "Zürich"}', False]]
    (offered,) = model.requests[0].tools
    assert (offered.name, offered.description) == ("order", "Look up an order by its number.")
    assert offered.input_schema["required"] == ["number"]
    assert offered.input_schema["properties"]["detailed"]["type"] == "boolean"


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("orders", "{}"), "Did you mean 'order'?"),
        (("order", '{"number": 7'), "not a JSON object"),
        (("order", '{"number": "seven"}'), "number: Input should be a valid integer"),
        (("order", '{"number": 7, "fast": true}'), "Unknown key 'fast'"),
        (("order", '{"number": 404}'), "There is no such order."),
    ],
)
async def test_a_bad_call_goes_back_to_the_model_as_an_error(lab, agent, call, told):
    [(text, is_error)] = json.loads(await lab.run(agent(model=calling([call])), "?"))
    assert told in text and is_error


async def test_a_resumed_run_repeats_no_request_and_no_tool_call_that_ended(lab, agent, shop):
    model = calling([("order", '{"number": 1}'), ("order", '{"number": 404}')], [("order", '{"number": 500}')])
    shop.is_down = True
    with pytest.raises(StepFailed, match="the shop is down"):
        await lab.run(agent(model=model), "?")
    shop.is_down = False
    told = json.loads(await lab.run(agent(model=model), "?"))
    assert [is_error for _, is_error in told] == [False, True, False]
    assert shop.asked == [1, 404, 500, 500]
    assert len(model.requests) == 3


async def test_running_out_of_turns_is_a_bad_reply_and_not_an_empty_answer(lab, agent):
    model = calling(*[[("order", '{"number": 1}')]] * 9)
    with pytest.raises(BadReply, match="still calling tools after 2 turns"):
        await lab.run(agent(model=model, max_turns=2), "?")
    assert len(model.requests) == 2


def test_a_tools_description_and_code_are_part_of_the_workflows_identity(lab):
    def key(description, answer):
        lookup = as_tool(description)(lambda word: answer)

        class Agent(Workflow[str, str]):
            model: Model

            async def execute(self, run, question):
                return (await ToolLoop(run, self.model, [lookup]).ask(question)).text

        return lab.plan([Job(Agent(model=calling()), "?")]).keys[0]

    assert key("Look up.", "a") == key("Look up.", "a")
    assert len({key("Look up.", "a"), key("Find.", "a"), key("Look up.", "b")}) == 3


def test_a_tool_may_take_bound_values_and_a_model_of_its_arguments():
    class Item(BaseModel):
        name: str

    @as_tool("Put an item in the basket.")
    def add(basket: list, /, item: Item) -> int:
        basket.append(item.name)
        return len(basket)

    basket = []
    assert list(add.definition.input_schema["properties"]) == ["name"]
    assert add.bind(basket).function(Item(name="tea")) == 1 and basket == ["tea"]


def test_a_function_that_was_not_made_a_tool_is_refused_with_the_remedy():
    with pytest.raises(UsageError, match="needs a description"):
        as_tool(len)
    with pytest.raises(UsageError, match=r"len is not a tool. Put @tool"):
        ToolLoop(None, calling(), [len])
