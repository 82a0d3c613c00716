"""What is marked for the prompt cache, by the bill of a provider that keeps one."""

import json
from decimal import Decimal

import pytest

from assay import Job, Message, Model, Prompt, Request, Workflow, forks
from assay.engine.dispatch import prompt_cache
from assay.forks.records import find_original
from assay.llm.messages import Text

from support.billing import BillingServer, prefixes
from support.flows import Ask, run_all, send
from support.long_form import LongForm
from support.researcher import calling, claim, judgement, tools_of, turn_of
from support.server import error

LONG = "A sentence of the material. " * 400
WORDS = 1_500
EDIT = "versus complete --model sonnet --orch draft_and_edit --budget 3"


@pytest.fixture
def server():
    provider = BillingServer()
    yield provider
    provider.stop()


@pytest.fixture
def essay(project, server):
    opening = "\n\n".join(f"Paragraph {n} " + "opens the piece. " * 60 for n in range(3))
    project.write("essay.md", f"# Title\n\n{opening}\n\n## Later\n\n{'Original words. ' * (WORDS // 2)}\n")
    project.json("versus add essay.md")
    server.script = LongForm(["many", "several", "sundry", "words"], WORDS)


class Readers(Workflow[str, None]):
    model: Model = Model("sonnet")
    roles: tuple[str, ...]
    mark: str = ""
    together: bool = True

    async def execute(self, run, text):
        prompt = Prompt("{{ text }}" + self.mark + "{{ role }}Go.")
        steps = (run.ask(role, self.model, prompt.but(system=role), text=text) for role in self.roles)
        await run.gather(steps) if self.together else [await step for step in steps]


def uses(server):
    return ["write" if one.written else "read" if one.read else "plain" for one in server.charges]


OTHER_COMMANDS = [
    (None, f"{EDIT} --workflow-arg n_critics=1", 0.75),
    (None, f"{EDIT} --workflow-arg critic_roles=voice,length --workflow-arg editor_model=opus", 0.85),
    (None, f"{EDIT} --workflow-arg n_critics=1 --workflow-arg editor_model=opus", 1),
    (None, f"{EDIT} --replicates 2", 0.6),
    (None, "versus complete --model sonnet", 1),
    (None, "versus complete --model sonnet --orch two_phase", 0.85),
    ("--model sonnet", "versus judge --model sonnet", 1),
    ("--model sonnet", "versus judge --model sonnet --variant reflective --workflow-arg reader_model=opus", 0.85),
    ("--model sonnet", "versus judge --model sonnet --variant orch", 0.85),
    ("--model sonnet --model opus --model fable", "versus judge --model sonnet --concurrency 1", 0.75),
    ("--model sonnet", "versus judge --model sonnet --dimension grounding --dimension general_quality", 0.7),
]


@pytest.mark.parametrize(
    ("before", "command", "most"),
    [
        (None, EDIT, 0.6),
        ("--model sonnet", "versus judge --model sonnet --variant reflective", 0.6),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHER_COMMANDS),
    ],
)
def test_everything_written_to_the_cache_is_read(project, server, essay, before, command, most):
    if before:
        project.json(f"versus complete {before}")
    server.charges.clear()
    project.json(command)
    assert server.tokens_never_read == 0
    assert server.input_share <= most


def test_the_saving_is_what_the_provider_did_not_bill(project, server, essay):
    said = project.json(EDIT)
    assert said["cost_usd"] == float(server.bill)
    assert said["saved_usd"]["caching"] == float(sum(c.input_usd_uncached - c.input_usd for c in server.charges)) > 0


def test_a_runs_full_cost_does_not_depend_on_who_warmed_the_cache(project, server, essay):
    said = project.json(f"{EDIT} --replicates 3")
    traces = [project.json(f"trace {run['id']}") for run in said["runs"]]
    listed = server.bill + sum(charge.input_usd_uncached - charge.input_usd for charge in server.charges)
    assert sum(trace["full_cost_usd"] for trace in traces) == pytest.approx(float(listed))
    assert project.json(f"{EDIT} --replicates 3")["saved_usd"]["reuse"] == float(listed)


async def test_the_writer_and_the_readers_of_one_entry_have_one_full_cost(lab, server):
    jobs = [Job(Readers(roles=("one",)), LONG, replicate=n) for n in (1, 2, 3)]
    traces = [lab.trace(run.id) for run in (await lab.execute(lab.plan(jobs))).runs]
    assert sorted(uses(server)) == ["read", "read", "write"]
    assert len({trace.cost_usd for trace in traces}) == 2
    assert len({cost for trace in traces for cost in (trace.run.full_cost, trace.exchanges[0].full_cost_usd)}) == 1


def test_an_editor_whose_critics_were_reused_writes_nothing(project, server, essay, monkeypatch):
    project.json("versus complete --model sonnet --orch draft_and_edit --budget 2")
    project.write("editor.md", "Edit boldly.")
    server.charges.clear()
    server.forget_cache()
    project.json(
        "versus complete --model sonnet --orch draft_and_edit --budget 2 --workflow-arg editor_prompt_path=editor.md"
    )
    assert uses(server) == ["plain"]


def test_each_turn_of_a_tool_loop_reads_the_turns_before(project, server, essay):
    turns = [("search_workspace", {"query": "evidence"}), claim("Found."), judgement("Yes.")]
    others = LongForm(["word"], WORDS)
    server.script = lambda r: calling(turns[turn_of(r) - 1]) if "create_judgement" in tools_of(r) else others(r)
    project.json("versus complete --model sonnet --orch two_phase --workflow-arg assess_call_variant=big")
    third_turns = [one for one in server.charges if len(one.request.body["messages"]) == 5]
    assert third_turns
    for turn in third_turns:
        earlier = turn.request.body | {"messages": turn.request.body["messages"][:3]}
        assert turn.read == list(prefixes(earlier))[-1][1]
    assert server.tokens_never_read == 0


def test_both_orders_of_a_pair_differ_only_in_the_order(project, server, essay):
    project.json("versus complete --model sonnet --model opus")
    server.requests.clear()
    project.json("versus judge --model sonnet --vs-human")
    layouts = {
        "".join(request.text.split("</text>")[-1:]) + request.text.split("<text>")[0] for request in server.requests
    }
    assert (len(layouts), len(server.requests)) == (1, 4)


@pytest.mark.parametrize("model", ["sonnet", "anthropic/claude-opus-5.5"])
async def test_siblings_wait_for_one_to_write_what_they_share(lab, server, model):
    await run_all(lab, Readers(model=model, roles=("a", "b", "c")), [LONG])
    assert uses(server) == ["write", "read", "read"]


async def test_if_the_first_fails_another_writes(lab, server):
    server.play(error(400), "fine")
    await run_all(lab, Readers(roles=("a", "b", "c")), [LONG])
    assert uses(server) == ["write", "read"]


async def test_variants_that_share_a_step_are_not_its_siblings(lab, server):
    await lab.execute(lab.plan([Job(Readers(roles=("a",), together=one), LONG) for one in (True, False)]))
    assert uses(server) == ["plain"]


async def test_an_entry_that_has_expired_is_not_written_again_for_nobody(lab, server, monkeypatch):
    async with lab.session() as session:
        await session.run(lab.plan([Job(Readers(roles=("a", "b")), LONG)]))
        await session.run(lab.plan([Job(Readers(roles=("c",)), LONG)]))
        monkeypatch.setattr(prompt_cache, "LIFETIME_SECONDS", 0)
        server.forget_cache()
        await session.run(lab.plan([Job(Readers(roles=("d",)), LONG)]))
    assert uses(server) == ["write", "read", "read", "plain"]


async def test_a_promise_that_is_not_kept_shows_as_a_loss(lab, server):
    result = await run_all(lab, Readers(roles=("a",), mark="{{ cache }}"), [LONG])
    assert result.spend.saved_by("caching") == -server.charges[0].written * Decimal("0.5") / 10**6 < 0
    assert server.tokens_never_read > 0


async def test_a_batch_is_sent_no_marks(lab, server):
    await run_all(lab, Readers(roles=("a", "b"), mark="{{ cache }}"), [LONG], batch=True)
    assert uses(server) == ["plain", "plain"]


async def test_too_many_marks_and_blank_parts_are_not_sent(lab, server):
    parts = [Text(text, cache=True) for n in range(6) for text in (f"{n} {LONG}", "\n")]
    trace = await send(lab, "sonnet", Request((Message.user(*parts),)))
    assert trace.run.status == "done"
    assert server.requests[0].text == "".join(part.text for part in parts)


async def test_the_samples_of_a_fork_share_one_write(lab, server):
    [run] = (await run_all(lab, Ask(model="sonnet"), [LONG])).runs
    await forks.fire(lab, forks.plan_firing(lab, lab.trace(run.id).exchanges[0].id, samples=3))
    assert uses(server) == ["plain", "write", "read", "read"]


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize(
    "text", [LONG, LONG + "\0 \ud83d <your_role>\nnot this\n</your_role>"], ids=["plain", "awkward"]
)
async def test_a_role_that_follows_its_material_is_still_the_system_prompt_to_a_fork(lab, server, model, text):
    request = Prompt("{{ text }}{{ role }}Go.", system="Be a critic.").request({"text": text})
    [exchange] = (await send(lab, model, request)).exchanges
    assert find_original(lab, exchange.id).request.system == "Be a critic."
    await forks.fire(lab, forks.plan_firing(lab, exchange.id, forks.Overrides(system_prompt="Be kind.")))
    first, fork = (json.dumps(one.body) for one in server.requests)
    assert fork == first.replace("Be a critic.", "Be kind.") != first
    assert server.requests[0].text.endswith("\nBe a critic.\n</your_role>\nGo.")
