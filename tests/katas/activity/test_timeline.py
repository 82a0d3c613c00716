import itertools
import json
import os
import subprocess
import sys

import pytest

from assay.katas.activity.events import read_log
from assay.katas.activity.tdd import measure_process
from assay.katas.activity.timeline import Recorder
from assay.katas.measures import sources
from assay.llm.messages import Message, Reply, Request, Text, ToolCall, ToolResult, Usage

from support.stories import story_of

TEST = f"{sys.executable} -B -m unittest discover -s src 2>&1 | tail -4"
FIRST = """\
import unittest, adder
class Adding(unittest.TestCase):
    def test_three(self): self.assertEqual(adder.add(1, 2), 3)
"""
SECOND = "    def test_two(self): self.assertEqual(adder.add(1, 1), 2)\n"


def shell(command):
    return "shell", {"command": command}


def write(path, content):
    return "Write", {"file_path": f"/in/the/sandbox/{path}", "content": content}


def adder(body):
    return write("src/adder.py", f"def add(a, b): return {body}\n")


class Conversation:
    """Plays a harness: shows each reply to the recorder, and then carries out its calls. Ids repeat in every turn."""

    def __init__(self, recorder, folder, prompt="Do the kata."):
        self.recorder, self.folder, self.messages = recorder, folder, [Message.user(prompt)]

    def turn(self, *calls, text=""):
        parts = [ToolCall(f"call_{n}", name, json.dumps(arguments)) for n, (name, arguments, *_) in enumerate(calls)]
        reply = Reply(Message("assistant", (Text(text), *parts)), usage=Usage(100, cache_read=20, output=3))
        self.recorder.record(Request(tuple(self.messages)), reply)
        results = [ToolResult(part.id, self.carry_out(*call)) for part, call in zip(parts, calls, strict=True)]
        self.messages += [reply.message, Message.user(*results)]

    def carry_out(self, name, arguments, effect=None):
        if effect:
            return effect() or ""
        if name == "Write":
            (self.folder / arguments["file_path"].removeprefix("/in/the/sandbox/")).write_text(arguments["content"])
            return "Written."
        return subprocess.run(
            arguments["command"], shell=True, cwd=self.folder, capture_output=True, text=True, check=False
        ).stdout

    def story(self):
        self.turn()
        self.recorder.save(self.folder)
        return story_of(read_log(self.folder))

    def outcomes(self):
        return {name: value for part in measure_process(self.folder, "python").values() for name, value in part.items()}


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "run/src").mkdir(parents=True)
    (tmp_path / "run/src/given.py").write_text("GIVEN = 1")
    clock = itertools.count(0, 10)
    return Conversation(Recorder(tmp_path / "run", "python", lambda: next(clock)), tmp_path / "run")


def test_edits_by_shell_commands_count(agent):
    agent.turn(shell(f"cat > src/test_adder.py <<'EOF'\n{FIRST}EOF"))
    agent.turn(shell(TEST))
    agent.turn(shell("echo 'def add(a, b): return 3' > src/adder.py"), text="**Prediction**: no module ✅ Correct")
    agent.turn(shell(TEST))
    agent.turn(shell(f"cd src && tee -a test_adder.py <<EOF\n{SECOND}EOF\ncd ..; {TEST}"))
    agent.turn(shell(f"sed -i.bak 's/3/b+a/' src/adder.py && {TEST}"))
    agent.turn(shell(f"sed -i.bak 's/b+a/b + a  # Only layout./' src/adder.py && {TEST}"))
    agent.turn(shell(f"sed -i.bak 's/b + a/a + b/' src/adder.py && {TEST}"))
    assert agent.story() == "T1 0/1 P 1/0 T1 1/1 P 2/0 2/0 P 2/0"
    expected = {"tdd_discipline": 1, "cycles_total": 2, "refactorings_applied": 1, "avg_green_seconds": 15}
    assert agent.outcomes().items() >= (expected | {"predictions_correct": 1, "subagent_token_total": 0}).items()


def test_the_calls_of_one_turn_keep_their_order(agent):
    test_file = "src/test_adder.py"
    agent.turn(
        *(write(test_file, FIRST), adder("None"), shell(TEST), adder("3"), shell(TEST)),
        *(write(test_file, FIRST + SECOND), shell(TEST), adder("a + b")),
    )
    assert agent.story() == "T1 P 0/1 P 1/0 T1 1/1 P"


def test_the_commands_of_one_line_keep_their_order(agent):
    code = "echo 'def add(a, b): return 3' > src/adder.py"
    agent.turn(shell(f"cat > src/test_adder.py <<EOF\n{FIRST}EOF\n{TEST}; {code}; {TEST}"))
    assert agent.story() == "T1 0/1 P 1/0"


def test_tools_and_scripts_of_any_name_are_followed(agent):
    (agent.folder / "check.sh").write_text(TEST)
    agent.turn(write("src/test_adder.py", FIRST))
    agent.turn(shell("sh check.sh"), ("conjure", {"what": "adder.py"}, lambda: agent.carry_out(*adder("3"))))
    agent.turn(("verify", {}, lambda: agent.carry_out(*shell(TEST))))
    agent.turn(shell("echo 'Tests  1 failed (1)' > old.log; cat old.log"))
    assert agent.story() == "T1 0/1 P 1/0"


def test_a_subagent_works_between_the_calls_around_it(agent):
    helper = Conversation(agent.recorder, agent.folder, "<context/>\nMake the adder pass.")

    def work():
        helper.turn(adder("3"))
        helper.turn(text="Done.")
        return "Tests  9 passed (9)"

    delegate = ("Task", {"subagent_type": "green", "prompt": "Make the adder pass."}, work)
    agent.turn(("Skill", {"skill": "red"}, lambda: None), write("src/test_adder.py", FIRST), shell(TEST))
    agent.turn(write("src/test_adder.py", FIRST + "    pass\n"), delegate, shell(TEST))
    Conversation(agent.recorder, agent.folder, "Think of a title for: Do the kata.").turn(text="A kata")
    assert agent.story() == "red T1 0/1 T0 green P 1/0"
    assert agent.outcomes().items() >= {"subagent_token_total": 246, "tdd_discipline": 1}.items()


def test_the_tokens_of_a_subagent_that_was_not_recognised_are_unknown(agent):
    agent.turn(("Task", {"subagent_type": "green", "prompt": "Make it pass."}, lambda: "Done."))
    assert (agent.story(), agent.outcomes()["subagent_token_total"]) == ("green", None)


def test_a_reply_that_never_reached_the_agent_takes_no_credit(agent):
    lost = ToolCall("lost", "Write", json.dumps(adder("3")[1]))
    agent.recorder.record(Request(tuple(agent.messages)), Reply(Message("assistant", (lost,))))
    agent.turn(write("src/test_adder.py", FIRST), shell(TEST))
    agent.turn(("conjure", {}, lambda: agent.carry_out(*adder("3"))), shell(TEST))
    assert agent.story() == "T1 0/1 P 1/0"


def test_the_last_edit_of_an_agent_that_was_killed_counts(agent):
    agent.turn(adder("3"))
    agent.recorder.save(agent.folder)
    assert agent.outcomes().items() >= {"cycles_total": 1, "tdd_discipline": 0}.items()


def test_an_agent_that_uses_no_tool_calls_is_not_judged(agent):
    agent.turn(text="Here is the code.")
    agent.carry_out(*adder("3"))
    assert (agent.story(), agent.outcomes()["tdd_discipline"]) == ("P", None)


def test_a_folder_that_could_not_be_read_leaves_the_outcomes_null(agent):
    agent.turn(adder("3" + " " * sources.MAX_FILE_BYTES))
    agent.turn(adder("3"))
    assert (agent.story(), agent.outcomes()["cycles_total"]) == ("P", None)


@pytest.mark.parametrize(
    "leave", [lambda log, to: log.symlink_to(to), lambda log, _: os.mkfifo(log), lambda log, _: log.mkdir()]
)
def test_the_log_replaces_what_the_agent_left_under_its_name(agent, tmp_path, leave):
    outside = tmp_path / "outside.py"
    outside.write_text(FIRST)
    leave(agent.folder / "activity.jsonl", outside)
    assert set(agent.outcomes().values()) == {None}
    agent.turn(shell(f"ln -s {outside} src/test_linked.py"), adder("3"))
    assert (agent.story(), outside.read_text()) == ("P", FIRST)
