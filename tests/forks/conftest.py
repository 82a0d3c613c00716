import pytest

from support.server import Say

AGENT = """
from pathlib import Path
from assay import Message, Model, Request, Tool, ToolResult, Workflow

SEARCH = Tool("search", "Search the web.", {"type": "object", "properties": {"query": {"type": "string"}}})

def search(query):
    with Path("searches.log").open("a") as log:
        print(query, file=log)
    return f"Results for {query}"

class Agent(Workflow):
    model: Model

    async def execute(self, run, opening):
        messages = (Message.user("Research the title."),)
        for turn in range(1, 9):
            request = Request(messages, system="You research.", tools=(SEARCH,))
            reply = await run.send(f"turn-{turn}", self.model, request)
            if not reply.tool_calls:
                return reply.text
            [call] = reply.tool_calls
            found = await run.step(f"search-{turn}", lambda: search(call.arguments["query"]))
            messages += (reply.message, Message.user(ToolResult(call.id, found)))
"""


@pytest.fixture
def record(project):
    """Runs a command that makes one run, and returns the run's id with its exchanges' ids by step."""
    project.add_essays()

    def run(command):
        run_id = project.json(command, "--yes")["runs"][0]["id"]
        return run_id, {exchange["step"]: exchange["id"] for exchange in project.json("trace", run_id)["exchanges"]}

    return run


@pytest.fixture
def record_agent(project, server, record):
    """Three turns of a user's tool loop, with thinking: two searches and then an answer."""
    project.write("agent.py", AGENT)

    def run(model):
        searches = [
            Say(None, thinking=f"Think {q}.", calls=(("search", f'{{"query": "{q}"}}'),)) for q in ("one", "two")
        ]
        server.play(*searches, Say("The answer is here.", thinking="Done."))
        return record(f"versus complete --orch agent.py:Agent --model {model}")

    return run
