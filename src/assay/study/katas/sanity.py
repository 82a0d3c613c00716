"""Signs that a run was measured wrongly. A fault of the pipeline looks just like a finding."""

import re
from collections.abc import Iterable, Iterator

from assay.files import read_end
from assay.study.katas.glossary import MEASURED, RENAMED
from assay.study.katas.metrics import Metrics
from assay.study.outcomes import Outcome, is_number

_LAST_WORDS_BYTES = 4_000
_REPORT_BYTES = 1_000_000
_NEVER_NEGATIVE = {outcome.name for outcome in MEASURED}

_CLAIMS_GREEN = re.compile(
    r"(?<!not )(?<!until )\b(?:all(?: \d+)?|(\d+)/\1) tests (?:are )?(?:now )?(?:pass(?:ed|ing)?|green)\b"
    r"|experiment-done\.txt (?:was |has been )?written",
    re.IGNORECASE,
)
_EMPHASIS = re.compile(r"[*`]")
_TOOLING_FAILED = re.compile(r"IGNORED_BUILDS|approve-builds|corepack|ENOENT|Cannot find module|tsc.{0,200}?error")


def suspicions(run: Metrics, values: dict[str, object], outcomes: Iterable[Outcome]) -> Iterator[str]:
    if values.get("analyze_status") not in (None, "ok"):
        yield f"its analysis ended as '{values['analyze_status']}'"
    if values.get("tests_passing") is False and (
        claim := _CLAIMS_GREEN.search(_EMPHASIS.sub("", read_end(run.folder / "run.log", _LAST_WORDS_BYTES)))
    ):
        yield f"run.log ends with '{claim[0]}', but tests_passing is false"
    if failure := _TOOLING_FAILED.search(read_end(run.folder / "analysis-report.md", _REPORT_BYTES)):
        yield f"analysis-report.md has '{failure[0]}', which points to the tooling"
    if values.get("cli_built") is False and (run.folder / "src" / "cli.ts").is_file():
        yield "cli_built is false, but src/cli.ts exists"
    for outcome in outcomes:
        value = values.get(outcome.name)
        if value is not None and not is_number(value):
            yield f"{outcome.name} is not a number, and was passed over"
        elif is_number(value) and outcome.kind != "number" and not 0 <= value <= 1:
            yield f"{outcome.name} is {value}, which is not from 0 to 1"
        elif is_number(value) and value < 0 and RENAMED.get(outcome.name, outcome.name) in _NEVER_NEGATIVE:
            yield f"{outcome.name} is {value}, which is below 0"
        elif outcome.kind == "rate":
            correct, total = map(values.get, outcome.counts)
            if is_number(correct) and is_number(total) and correct > total > 0:
                yield f"{outcome.name} is {correct} out of {total}"
