"""However an iterate is stopped, the same command finishes it, and nothing that was paid for is sent again."""

import asyncio
import signal
import threading
from collections import Counter

import pytest
from cast import REAL_FIX, editing, role_of

from assay.engine.journal.traces import cost_with_subruns

from support.project import wait_until

pytestmark = pytest.mark.slow

COMMAND = "iterate --model lab/small --variant baseline --budget 2 --scope completion"
# Fresh runs, then forks, then a sweep of 7 essays in which the variant shares all but its edit.
IN_ALL = {"writer": 2 + 7, "critic": 2 + 14, "editor": 1 + 2 + 14, "judge": 4 + 4 + 14, "investigator": 1}
PHASES = {
    "fresh runs": lambda role, text: role == "editor",
    "investigation": lambda role, text: role == "investigator",
    "forks": lambda role, text: REAL_FIX in text,
    "sweep": lambda role, text: role == "judge" and "Title 0" not in text,
}


@pytest.fixture(autouse=True)
def a_fix_to_find(cast, essays):
    essays(8)
    cast.proposals = [editing("editor", REAL_FIX)]


def stop_in(phase, project, server, how=signal.SIGKILL):
    """One request at a time, so that the only one in flight is the one that is never answered."""
    script, reached = server.script, threading.Event()

    def hanging(request):
        if PHASES[phase](role_of(request.text), request.text):
            reached.set()
            return asyncio.Event().wait()
        return script(request)

    server.script = hanging
    command = project.spawn(f"{COMMAND} --concurrency 1")
    wait_until(lambda: reached.is_set() or command.poll() is not None)
    command.send_signal(how)
    if how == signal.SIGINT:
        next(line for line in command.stderr if "Ctrl-C again" in line)
        command.send_signal(how)
    command.communicate()
    server.script = script
    assert reached.is_set()
    return command.returncode


def test_kill_9_in_each_phase(project, server, cast):
    assert [stop_in(phase, project, server) for phase in PHASES] == [-signal.SIGKILL] * len(PHASES)
    [interrupted] = (run for run in project.json("runs --status interrupted") if run["label"].endswith("iterate"))
    result = project.json("resume", interrupted["id"])
    assert (result["id"], result["items"][0]["status"]) == (interrupted["id"], "confirmed")
    assert (cast.asked, len(server.requests)) == (IN_ALL, sum(IN_ALL.values()) + len(PHASES))


def test_ctrl_c_leaves_no_run_open(project, server, cast):
    assert stop_in("fresh runs", project, server, signal.SIGINT) == 130
    assert Counter(run["status"] for run in project.json("runs"))["interrupted"] == 2
    assert project.json(COMMAND)["items"][0]["status"] == "confirmed"
    assert cast.asked == IN_ALL


def test_the_cap_holds_in_every_phase_and_each_stop_shows_what_is_known(project, server, cast):
    statuses = []
    # The first leaves room for a critic's worst case, the second for a judge's, and the third for the investigator's.
    for cap in (0.0135, 0.0155, 0.023, 1):
        before = len(server.requests)
        result = project.assay(f"{COMMAND} --max-cost {cap} --json")
        assert result.json["cost_usd"] == pytest.approx(0.00035 * (len(server.requests) - before))
        assert result.json["cost_usd"] <= cap
        statuses += [(result.code, *(item["status"] for item in result.json["items"]))]
    assert ((3, "needs_sweep") in statuses, statuses[0][0], statuses[-1]) == (True, 3, (0, "confirmed"))
    assert cast.asked == IN_ALL


def test_the_total_of_a_stopped_iterate_is_all_that_it_has_paid(project, server, cast, lab):
    stops = 0
    while (result := project.assay(f"{COMMAND} --max-cost {0.0135 + 0.0005 * stops} --concurrency 1 --json")).code:
        stops += 1
        assert float(cost_with_subruns(lab.trace(result.json["id"]))) == pytest.approx(0.00035 * len(server.requests))
    assert stops > 2
    assert float(cost_with_subruns(lab.trace(result.json["id"]))) == pytest.approx(0.00035 * len(server.requests))
