from assay import Model, Run, ToolError, ToolLoop, Workflow, tool

ORDERS = {1001: ("tent", "shipped"), 1002: ("stove", "waiting for payment"), 1003: ("torch", "delivered")}
STOCK = {"tent": 14, "stove": 37, "torch": 92}


@tool("Look up an order's item and status.")
def order(number: int) -> dict[str, str]:
    if number not in ORDERS:
        raise ToolError(f"There is no order {number}.")
    item, status = ORDERS[number]
    return {"item": item, "status": status}


@tool("Count how many of an item are in stock.")
def stock(item: str) -> int:
    if item not in STOCK:
        raise ToolError(f"The items are: {', '.join(STOCK)}.")
    return STOCK[item]


class Assistant(Workflow[str, str]):
    model: Model

    async def execute(self, run: Run, question: str) -> str:
        loop = ToolLoop(run, self.model, [order, stock], max_turns=6)
        reply = await loop.ask(f"Answer a customer. Give a status in the words that the tool uses.\n\n{question}")
        return reply.text
