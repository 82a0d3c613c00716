"""The overhead benchmark refuses a figure from a command that did other work than it should."""

import sys

import pytest
from overhead_parts.rig import rig

SEND = "import os, urllib.request as u; u.urlopen(os.environ['LOOP_BASE_URL'] + '/chat/completions', b'{}').read()"
STRAY = "import contextlib, urllib.request as u\nwith contextlib.suppress(OSError): u.urlopen('http://far.invalid')"


@pytest.mark.parametrize(
    ("program", "complaint"),
    [("pass", "sent 0 requests of 1"), (f"{SEND}; exit(3)", "ended with status 3"), (f"{SEND}\n{STRAY}", "1 strays")],
)
@pytest.mark.slow
def test_a_command_that_skips_fails_or_strays_is_not_measured(program, complaint):
    with rig(latency=0) as at:
        at.measure(sys.executable, "-c", SEND, requests=1, watched=True)
        with pytest.raises(SystemExit, match=complaint):
            at.measure(sys.executable, "-c", program, requests=1, watched=True)
