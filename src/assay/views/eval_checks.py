"""The gate's result: in the terminal, as JSON, as Markdown for a pull request, and as JUnit XML."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from assay.evals.gate import Check
from assay.files import write_text
from assay.text import printable
from assay.views.evals import flipped_rows
from assay.views.formats import as_markdown, show_page
from assay.views.output import Output
from assay.views.page import Page, Section

_MOST_ROWS_NAMED = 25


def show_check(output: Output, check: Check, *, markdown: Path | None, junit: Path | None) -> None:
    page = check_page(check)
    show_page(output, page)
    for file, text in ((markdown, as_markdown(page)), (junit, as_junit(check))):
        if file:
            write_text(file, text)
    document = {"name": check.name, "failed": check.failed, "verdict": check.verdict, "caveats": check.caveats}
    output.document(document | {"margin": check.margin, "comparisons": check.comparisons, "flipped": check.flipped})


def check_page(check: Check) -> Page:
    outcome = "Failed" if check.failed else "Incomplete" if check.incomplete else "Passed"
    verdict = Section(outcome, notes=[*check.verdict.splitlines(), *check.caveats])
    flipped = flipped_rows(check.comparisons, check.samples, _MOST_ROWS_NAMED)
    return Page(f"Check of {check.name}", [verdict, flipped] if flipped.rows else [verdict])


def as_junit(check: Check) -> str:
    """One test for each candidate. A row that flipped is no failure by itself, so rows are only listed."""
    problems = ["failure" if one.failed else "error" if one.incomplete else None for one in check.comparisons]
    counts = {"tests": len(problems), "failures": problems.count("failure"), "errors": problems.count("error")}
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", {key: str(n) for key, n in counts.items()}, name=check.name, time="0")
    for change, problem in zip(check.comparisons, problems, strict=True):
        name, sentence = printable(f"{change.candidate} on {change.scorer}"), printable(check.sentence(change))
        case = SubElement(suite, "testcase", classname=f"assay.{check.name}", name=name, time="0")
        rows = [f"worse: {sample}" for sample in change.lost] + [f"better: {sample}" for sample in change.gained]
        if problem:
            SubElement(case, problem, message=sentence).text = sentence
        SubElement(case, "system-out").text = printable("\n".join([sentence, *check.caveats, *rows]))
    indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(suites, encoding="unicode")}\n'
