"""An outside program cannot be taken back to the middle of its work, so nothing suggests that it can."""

import sys

import httpx2

from assay import Lab
from assay.web.serving import serving

from support.server import Say

PROGRAM = """
import json, os, sys, urllib.request
body = {"model": "lab/small", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
url, headers = os.environ["OPENAI_BASE_URL"], {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
urllib.request.urlopen(urllib.request.Request(url + "/chat/completions", json.dumps(body).encode(), headers))
sys.exit(int(sys.argv[1]))
"""


def record(project, exit_code=0):
    return project.assay("record --json --", sys.executable, project.write("program.py", PROGRAM), exit_code)


def exchanges(project, result):
    return project.json("trace", result.json["runs"][0]["id"])["exchanges"]


def page(address):
    with Lab() as lab, serving(lab, port=0) as served:
        return httpx2.get(served.url + address).raise_for_status().text


def test_a_programs_bad_reply_is_recorded_and_is_not_one_to_ask_again(project, server):
    server.play(Say("It stops", "length"))
    result = record(project)
    assert [one["outcome"] for one in exchanges(project, result)] == ["truncated"]
    assert ("--retry-failed" in result.text, "bad step" in result.text) == (False, False)
    with Lab() as lab:
        assert [one.run.flaws for one in lab.runs()] == [0]


def test_only_a_workflows_fork_is_offered_to_continue(project):
    project.add_essays()
    [written] = project.json("versus complete --model lab/small")["runs"]
    [workflows] = project.json("trace", written["id"])["exchanges"]
    [programs] = exchanges(project, record(project))
    offers = [
        (
            "fork continue" in project.assay("fork fire", one["id"]).out,
            "Continue the run" in page(f"/exchanges/{one['id']}"),
        )
        for one in (workflows, programs)
    ]
    assert offers == [(True, True), (False, False)]


def test_a_recording_that_failed_is_not_offered_to_resume(project):
    [run] = record(project, exit_code=1).json["runs"]
    shown = page(f"/runs/{run['id']}")
    assert ("the program exited with 1" in shown, "assay resume" in shown) == (True, False)
