"""Carrying a fork's edit of one row back into its eval's template."""

import pytest

from assay import UsageError
from assay.evals import definitions
from assay.evals.forked import candidate_from

from support.quiz import PLAIN, write_quiz


@pytest.fixture
def forked(project, server, lab):
    """Runs an eval with this template, forks one row with these flags, and makes the fork a candidate."""

    def make(template, *flags):
        write_quiz(project, server, count=2)
        project.write("mine.md", template or "")
        project.json(PLAIN, *(["--prompt", "mine.md"] if template else []))
        [fork] = project.json("fork fire", project.json("runs")[0]["id"], *flags)["forks"]
        return candidate_from(lab, fork["id"])

    return make


@pytest.mark.parametrize(
    ("template", "find", "replace", "expected"),
    [
        ("On {{ topic }} sums: {{ input }} Be quick.", "quick", "slow", "On {{ topic }} sums: {{ input }} Be slow."),
        (None, "1000?", "1000? Check it.", "{{ input }} Check it."),
        (
            "Go.\n{% if topic %}\n{{ input }}\n{% endif %}",
            "Go",
            "Stop",
            "Stop.\n{% if topic %}\n{{ input }}\n{% endif %}",
        ),
        ("Go. {{ input }}", "Go", "{{ 7 * 7 }}", '{{ "{" }}{ 7 * 7 }}. {{ input }}'),
    ],
)
def test_an_edit_goes_into_the_template_around_the_rows_text(forked, template, find, replace, expected):
    assert forked(template, "--find", find, "--replace", replace).prompt.text == expected


def test_the_saved_candidate_asks_what_the_fork_asked(forked, project, server, lab):
    flags = ("--find", "Go", "--replace", "Stop", "--system-prompt", "Be kind.", "--temperature", "0.5")
    made = forked("Go. {{ input }}", *flags)
    fork_body = server.requests[-1].body
    made.save()
    assert [one.name for one in definitions.open_eval(lab, "quiz").candidates] == ["lab/small:mine", made.name]
    assert project.json("eval run quiz")["done"] == 2
    assert fork_body in [request.body for request in server.requests[-2:]]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [(("--find", "1000", "--replace", "1"), "changes the row's own text, from {{ input }}"), ((), "changes nothing")],
)
def test_what_other_rows_cannot_take_is_refused(forked, flags, reason):
    with pytest.raises(UsageError) as raised:
        forked("Go. {{ input }}", *flags)
    assert reason in str(raised.value)
