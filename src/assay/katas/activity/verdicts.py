"""Reading results: a test runner's summary, and an agent's verdicts on its predictions.

Exit codes are no guide, since agents pipe a runner's output through `tail`.
"""

import re

from assay.katas.activity.events import Prediction, SuiteRun, Verdict

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")
_TALLY = r"\d{1,9} (?:subtests )?[a-z]+"
_SUMMARY = re.compile(
    "|".join(
        f"^[ \t]{{0,12}}(?:{pattern})"
        for pattern in (
            # Vitest and Jest
            rf"(?:Test (?:Files|Suites):? +(?P<files>.*)\n *)?Tests:? +(?P<tests>no tests|{_TALLY}.*)",
            r"(?P<none>No test files found|No tests found)",
            # pytest
            rf"(?:=+ )?(?P<pytest>no tests ran|{_TALLY}(?:, {_TALLY})*) in [\d.]+ ?s",
            # unittest
            r"Ran (?P<ran>\d{1,9}) tests? in .*\n+(?P<ending>(?:OK|FAILED|NO TESTS RAN).*)",
            # node:test
            r"[#ℹ] pass (?P<node_passed>\d{1,9})\n[#ℹ] fail (?P<node_failed>\d{1,9})",
            # Mocha
            r"(?P<mocha>\d{1,9} passing \(.*(?:\n +\d{1,9} (?:pending|failing))*)",
        )
    ),
    re.MULTILINE,
)
_FAILURE = re.compile(
    r"(?m)^ {0,8}(FAIL(ED)?[ :]|not ok \d|E {3}|[×✖] |❯ .*\d failed)"
    r"|AssertionError|MODULE_NOT_FOUND|ModuleNotFoundError|ELIFECYCLE"
)
_NO_RUNNER = re.compile(r"(?m): (command )?not found$|No module named pytest|Missing script")
_PREDICTION = re.compile(r"(?i:prediction)[^:\n]{0,40}:(.*)")
_JUDGED = re.compile(r"\b(Correct|Incorrect|Wrong|(?:IN)?CORRECT)\b(?!ly)|(?:^|[-–—✅❌✓✗])[ *]{0,4}((?:in)?correct)\b")


def summaries(output: str) -> list[SuiteRun]:
    """One for each time that a runner finished."""
    return [_run(match) for match in _SUMMARY.finditer(_ESCAPES.sub("", output))]


def unsummarised(output: str) -> SuiteRun:
    """A run whose summary was cut off, or that never started."""
    if _NO_RUNNER.search(output := _ESCAPES.sub("", output)):
        return SuiteRun(verdict="empty")
    return SuiteRun(verdict="fail" if _FAILURE.search(output) else "unknown")


def predictions(text: str, at: float | None) -> list[Prediction]:
    """One for each line such as `Runtime prediction: throws. Correct`."""
    judged = (_JUDGED.findall(line) for line in _PREDICTION.findall(text) if not re.search("orrect ?/", line))
    return [Prediction(at=at, correct="".join(words[-1]).lower() == "correct") for words in judged if words]


def _run(match: re.Match[str]) -> SuiteRun:
    broken = False
    if match["ran"]:
        counts = {name: int(number) for name, number in re.findall(r"([a-z][a-z ]*)=(\d{1,9})", match["ending"])}
        failed = counts.get("failures", 0) + counts.get("errors", 0)
        passed = max(0, int(match["ran"]) - failed - counts.get("skipped", 0))
    elif match["node_passed"]:
        passed, failed = int(match["node_passed"]), int(match["node_failed"])
    else:
        tally = match["tests"] or match["pytest"] or match["mocha"] or ""
        passed, failed = _count(tally, "pass"), _count(tally, "fail")
        # Vitest says "no tests" when it found files and could load none.
        broken = tally == "no tests" or bool(_count(tally, "error") or _count(match["files"] or "", "fail"))
    verdict: Verdict = "fail" if failed or broken else "pass" if passed else "empty"
    return SuiteRun(verdict=verdict, passed=passed, failed=failed)


def _count(tally: str, word: str) -> int:
    return sum(map(int, re.findall(rf"(\d{{1,9}}) {word}", tally)))
