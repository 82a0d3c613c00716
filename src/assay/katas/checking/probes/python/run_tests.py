"""Runs the tests, and prints their results with the coverage of the files that it is given."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

RESULTS, COVERAGE = Path("/tmp/results.xml"), Path("/tmp/coverage.json")


def coverage(command: str, *arguments: str) -> int:
    words = ["coverage", command, "--rcfile=.checking/coverage.ini", *arguments]
    return subprocess.run(words, stdout=sys.stderr, check=False).returncode


def main(production: list[str]) -> dict[str, object]:
    pytest = ["-m", "pytest", "-q", "-c", ".checking/pytest.ini", "--continue-on-collection-errors"]
    status = coverage("run", *pytest, f"--junitxml={RESULTS}", ".")
    tests = list(ElementTree.parse(RESULTS).iter("testcase"))
    if production and not status:
        coverage("json", "-o", str(COVERAGE), *production)
    totals = json.loads(COVERAGE.read_bytes())["totals"] if COVERAGE.exists() else {}
    return {
        "clean_exit": status == 0,
        "passed": sum(not any(end.tag in {"failure", "error", "skipped"} for end in test) for test in tests),
        "failures": [
            {"name": test.get("name", ""), "message": end.text or ""}
            for test in tests
            for end in test
            if end.tag in {"failure", "error"}
        ],
        "statements": [totals.get("covered_lines", 0), totals.get("num_statements", 0)],
        "branches": [totals.get("covered_branches", 0), totals.get("num_branches", 0)],
    }


if __name__ == "__main__":
    json.dump(main(sys.argv[1:]), sys.stdout)
