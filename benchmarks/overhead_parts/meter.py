"""`meter.py FILE COMMAND…` runs the command, and writes its wall time, CPU time and peak MB to the file.

A child's peak memory starts at its parent's, so the parent has to be a process as small as this.
"""

import os
import sys
import time
from pathlib import Path

figures, *command = sys.argv[1:]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
wall = time.perf_counter() - start
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
Path(figures).write_text(f"{wall} {usage.ru_utime + usage.ru_stime} {megabytes}", encoding="utf-8")
sys.exit(os.waitstatus_to_exitcode(status))
