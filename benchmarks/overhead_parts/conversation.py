"""An agent's conversation of so many turns, with a system prompt and tools. Prints its sizes in bytes, as JSON."""

import asyncio
import json
import random
import sys
from pathlib import Path

from assay import Job, Lab, Model, Run, Workflow
from assay.llm.messages import Message, Request, Tool


def lines(seed: object, count: int) -> str:
    pick = random.Random(str(seed))
    return "\n".join(" ".join(pick.randbytes(3).hex() for _ in range(8)) for _ in range(count))


class Agent(Workflow[int, int]):
    model: Model

    async def execute(self, run: Run, turns: int) -> int:
        system = lines("system", 200)
        tools = tuple(Tool(f"tool_{n}", lines(f"tool {n}", 20), {"type": "object"}) for n in range(15))
        messages: list[Message] = []
        for turn in range(turns):
            messages.append(Message.user(lines(turn, 30)))
            reply = await run.send(f"turn-{turn}", self.model, Request(tuple(messages), system=system, tools=tools))
            messages.append(reply.message)
        return turns


with Lab() as lab:
    store = Path(lab.database.name)
empty = store.stat().st_size
with Lab() as lab:
    [run] = asyncio.run(lab.execute(lab.plan([Job(Agent(model="loop/small"), int(sys.argv[1]))]))).runs
    sizes = [len(exchange.request_text) for exchange in lab.trace(run.id).exchanges]
print(json.dumps({"last": sizes[-1], "sent": sum(sizes), "stored": store.stat().st_size - empty}))
