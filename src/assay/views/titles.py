"""What the web pages call a run, and the page of the result that it is evidence for."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlencode

from assay.engine.journal.traces import RunSubject, Trace, subjects_of
from assay.engine.lab import Lab
from assay.evals import definitions
from assay.evals.journal import EVAL, has_in_its_input
from assay.iterate.punch_lists import ITERATE_WORKFLOWS
from assay.versus.essays import DEFAULT_LABEL
from assay.versus.reporting.names import essay_titles, is_named_with, source_names
from assay.views.evals import eval_path
from assay.views.formats import preview
from assay.views.page import PageLink

IN_TITLE = (is_named_with, has_in_its_input)
"""The conditions by which a search finds a word of a run's title."""
_INPUT_LENGTH = 70


def run_titles(lab: Lab, run_ids: Iterable[str]) -> dict[str, str]:
    """A label names a run by ids, which commands take. A title names its essay or its input, and who worked on it."""
    with lab.database.read() as connection:
        runs = subjects_of(connection, run_ids, inputs_for=EVAL.name)
        essays = essay_titles(connection, {one.subject["essay_id"] for one in runs if "essay_id" in one.subject})
        names = source_names(connection) if essays else {}
    return {one.id: _title(one, essays, names) for one in runs}


def _title(run: RunSubject, essays: Mapping[str, str], names: Mapping[str, str]) -> str:
    subject = run.subject
    if words := _words_in(run.input):
        candidate = run.origin.get("name", run.source_id)
        return f"{candidate}{', forked,' if run.branch_exchange_id else ''} on “{preview(words, _INPUT_LENGTH)}”"
    if not run.source_id or subject.get("essay_id") not in essays:
        return run.label
    worker, prefix = names.get(run.source_id, run.source_id), subject["prefix_label"]
    essay = f"“{essays[subject['essay_id']]}”" + f", prefix {prefix}" * (prefix != DEFAULT_LABEL)
    if run.replicate > 1:
        essay += f", replicate {run.replicate}"
    if "sides" not in subject:
        return f"{worker} on {essay}"
    sides = " and ".join(sorted(names.get(side["source_id"], side["source_id"]) for side in subject["sides"]))
    return f"{worker} judges {sides} on {essay}, for {subject['dimension']}"


def _words_in(value: Any) -> str:
    """Of a conversation, its last turn. Of a record, the field that holds the task, or else every text."""
    if isinstance(value, list):
        return _words_in(value[-1]) if value else ""
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    named = [value[field] for field in ("input", "task", "content", "text") if field in value]
    return _words_in(named[0]) if named else " · ".join(one for one in value.values() if isinstance(one, str))


def saved_eval_of(lab: Lab, trace: Trace) -> str | None:
    """An eval that was run from Python has no file, and so no page."""
    name = trace.origin.get("eval")
    return name if name in definitions.names(lab.project) else None


def result_of(lab: Lab, trace: Trace) -> PageLink | None:
    run, subject = trace.run, trace.subject
    if run.branch_exchange_id:
        return PageLink("Compare with its parent", f"/runs/{run.id}/compare")
    if iterate := next((trace.origin[kind] for kind in ITERATE_WORKFLOWS if kind in trace.origin), None):
        return PageLink("The iterate that ran it", f"/iterate/{iterate}")
    if (name := saved_eval_of(lab, trace)) and not run.parent_id:
        return PageLink(f"Its row in {name}", eval_path(name, "/row", run=run.id))
    if "sides" in subject:
        source, opponent = (side["source_id"] for side in subject["sides"])
        pair = {"source": source, "opponent": opponent, "judge": run.source_id, "dimension": subject["dimension"]}
        replicate = max(side["replicate"] for side in subject["sides"])
        place = {"prefix": subject["prefix_label"], "essay": subject["essay_id"], "replicate": replicate}
        return PageLink("The pair that it judged", f"/versus/pairs?{urlencode(pair | place)}")
    return PageLink("The versus results", "/versus") if "essay_id" in subject else None
