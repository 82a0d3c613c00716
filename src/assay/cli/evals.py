"""`assay eval …`, with the flags that define an eval."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from assay.cli.exports import ExportFile, ExportFormat, write_export
from assay.cli.options import FLAG_ORDER, Common, Spending, refuse
from assay.errors import UsageError, unknown_name
from assay.text import counted

if TYPE_CHECKING:
    from assay.config import Project
    from assay.engine.lab import Lab
    from assay.evals.definitions import Definition
    from assay.evals.evaluation import Eval

REGRESSION = 4
_JUDGED = ("rubric:", "pairwise:")

Name = Annotated[str, Argument(metavar="NAME", help="An eval in evals/.")]
By = Annotated[list[str] | None, Option(metavar="FIELD", help="Also report on each value of this field. Repeatable.")]


def _field(meaning: str) -> Any:
    return Option(metavar="FIELD", help=meaning)


def _each(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=f"{meaning} Repeatable.")


@dataclass(frozen=True)
class EvalOptions:
    score: Annotated[
        list[str] | None,
        _each(
            "SCORER",
            "exact, contains, number, choice, f1, json, regex:PATTERN, rubric:FILE, pairwise:FILE, FILE.py:FUNCTION, "
            "tool_calls, quotations, cost or latency. The first is the primary one.",
        ),
    ] = None
    name: Annotated[str | None, Option("--name", metavar="NAME", help="By default the data file's stem.")] = None
    input: Annotated[str | None, _field("The input. By default `input`. Any field may be dotted, as in a.b.")] = None
    target: Annotated[str | None, _field("The right answer, which no candidate sees. By default `target`.")] = None
    id: Annotated[str | None, _field("Names each row. By default a hash of its content does.")] = None
    group: Annotated[str | None, _field("Rows that share its value count as one piece of evidence.")] = None
    image: Annotated[list[str] | None, _each("FIELD", "Holds the path of a picture.")] = None
    model: Annotated[list[str] | None, _each("M", "A model, which is run with each prompt and workflow.")] = None
    prompt: Annotated[list[str] | None, _each("FILE", "A Jinja template over the row's fields.")] = None
    workflow: Annotated[list[str] | None, _each("W", "A workflow, as FILE.py:CLASS.")] = None
    workflow_arg: Annotated[list[str] | None, _each("KEY=VALUE", "A knob for each workflow.")] = None
    variants: Annotated[str | None, Option(metavar="FILE", help="Run the workflow's variants in this file.")] = None
    command: Annotated[list[str] | None, _each("CMD", "Reads a row as JSON on stdin, and prints its output.")] = None
    outputs: Annotated[list[str] | None, _each("FIELD", "Holds outputs that were made elsewhere.")] = None
    agent: Annotated[
        list[str] | None,
        _each(
            "NAME",
            "A coding agent, for a folder of tasks or SWE-bench rows: builtin, claude, opencode, pi, "
            "a name in [harnesses], a workflow's folder, reference or nothing.",
        ),
    ] = None
    judge: Annotated[
        str | None, Option(metavar="M", help="The model for rubric and pairwise. By default the first --model.")
    ] = None
    replicates: Annotated[int | None, Option(metavar="N", help="Runs of each candidate on each row.")] = None
    until_settled: Annotated[
        bool | None,
        Option("--until-settled/--all-rows", help="Stop paying for a candidate once it is decided, or run every row."),
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="Chooses the random order of the rows.")] = None

    def definition(self, project: "Project", data: str, context: typer.Context) -> tuple[str, "Definition"]:
        """The eval's name, and its definition. If `data` names a saved eval, these flags change that one."""
        from assay.evals import definitions
        from assay.evals.revisions import revised
        from assay.validation import explained

        saved = {definitions.file_of(project, name).resolve(): name for name in definitions.names(project)}
        data = saved.get(Path(data).resolve(), data)
        candidates = self._candidates(project, context.meta[FLAG_ORDER])
        lacks_a_model = not self.model and (self.prompt or {*(self.agent or ())} - {"reference", "nothing"})
        is_whole = (self.score or self.agent) and candidates
        is_data = data.startswith("hf:") or Path(data).expanduser().exists()
        if data in saved.values() and (lacks_a_model or not (is_data and is_whole)):
            name, base = self.name or data, definitions.load(project, data).model_dump(exclude_defaults=True)
            candidates = revised(base["candidates"], candidates, project)
        elif not (is_data or is_whole or Path(data).suffix):
            raise UsageError(f"There is no file {data}. {unknown_name('eval', data, saved.values())}")
        elif not is_whole or (self.prompt and not self.model):
            candidate = "something to run, with --model, --workflow, --command or --outputs"
            lacking = f"Name {candidate if self.score else 'a scorer, as in --score exact'}"
            lacking = "--prompt needs --model" if self.prompt and not self.model else lacking
            again = f" To run the saved eval: assay eval run {quote(_stem(data))}" * (_stem(data) in saved.values())
            raise UsageError(f"{lacking}.{again}")
        else:
            name = self.name or _stem(data)
            base = {"data": data if data.startswith("hf:") else _from_root(project, data)}
            with suppress(UsageError):  # The replies that --fresh drew stay in place of the older ones.
                base |= definitions.load(project, name).model_dump(include={"draw", "draw_unfinished"})
        plain = ("input", "target", "id", "group", "judge", "replicates", "until_settled", "seed")
        given = {key: getattr(self, key) for key in plain} | {"images": self.image or None}
        given["candidates"] = self._completed(project, candidates)
        given["scorers"] = [_scorer(project, spec) for spec in self.score or ()] or None
        if any("agent" in entry for entry in candidates) and (self.agent or self.score):
            given["scorers"] = list(dict.fromkeys([definitions.SOLVED, *(given["scorers"] or base.get("scorers", ()))]))
        with explained("The flags"):
            changed = base | {key: value for key, value in given.items() if value is not None}
            if any(spec.lower().startswith(_JUDGED) for spec in changed["scorers"]):
                # It is written down, so that a change of candidates does not change the judge too.
                changed["judge"] = changed.get("judge") or next(iter(self.model or ()), None)
            elif not self.judge:
                changed["judge"] = None
            return name, definitions.Definition.model_validate(changed)

    def _candidates(self, project: "Project", order: list[str]) -> list[dict[str, Any]]:
        """In the order of their flags. A model with a prompt stands where the first of the two was given."""

        def given(flag: str) -> list[tuple[int, str]]:
            places = [place for place, name in enumerate(order) if name == flag]
            return list(zip(places, getattr(self, flag) or (), strict=True))

        if self.agent:
            return self._agents(project)
        if any("{{" in given for given in self.prompt or ()):
            raise UsageError("--prompt takes a file. Save the prompt's text in one, and give its name.")
        recipes = [(at, {"prompt": _from_root(project, file)}) for at, file in given("prompt")]
        recipes += [(at, {"workflow": _code(project, flow)}) for at, flow in given("workflow")]
        models = [(at, {"model": model}) for at, model in given("model")]

        placed: list[tuple[list[int], dict[str, Any]]] = [([at], entry) for at, entry in models + recipes]
        if models and recipes:
            placed = [(sorted([at, also]), model | recipe) for at, model in models for also, recipe in recipes]
        folder = _from_root(project, ".")
        here = {} if folder == "." else {"folder": folder}
        placed += [([at], {"command": command, **here}) for at, command in given("command")]
        placed += [([at], {"outputs": field}) for at, field in given("outputs")]
        return [entry for _, entry in sorted(placed, key=lambda one: one[0])]

    def _completed(self, project: "Project", entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """With the workflows' knobs and variants, and with names for those that would share one."""
        from assay.engine.workflows.workflow import parse_knobs

        workflows = [entry for entry in entries if "workflow" in entry]
        refuse({"--workflow-arg": self.workflow_arg and not workflows}, "needs --workflow")
        refuse(
            {"--variants": self.variants and len({one["workflow"] for one in workflows}) != 1}, "needs one --workflow"
        )
        refuse({"--prompt": any("prompt" in entry and "model" not in entry for entry in entries)}, "needs --model")
        for entry in workflows:
            entry["knobs"] = entry.get("knobs", {}) | parse_knobs(self.workflow_arg or ())
            if self.variants:
                entry["variants"] = _from_root(project, self.variants)
        if not (self.model or self.prompt or self.variants):
            return entries
        stems = Counter(Path(file).stem for file in {entry["prompt"] for entry in entries if "prompt" in entry})
        models = {entry["model"] for entry in entries if "model" in entry}
        for entry in entries:
            if "prompt" in entry and stems[Path(entry["prompt"]).stem] > 1:
                entry.setdefault("name", f"{entry['model']}:{entry['prompt']}")
            elif "variants" in entry and "model" in entry and len(models) > 1:
                entry.setdefault("name", entry["model"])
        return entries

    def _agents(self, project: "Project") -> list[dict[str, Any]]:
        """Each agent on each model, except for the two that ask none."""
        others = {"--prompt": self.prompt, "--workflow": self.workflow, "--workflow-arg": self.workflow_arg}
        others |= {"--command": self.command, "--outputs": self.outputs}
        refuse({**others, "--variants": self.variants}, "does not apply with --agent")
        entries: list[dict[str, Any]] = []
        for agent in self.agent or ():
            if agent in {"reference", "nothing"} or not self.model:
                entries.append({"agent": agent})
                continue
            is_known = agent in {"builtin", "claude", "opencode", "pi", *project.settings.harnesses}
            is_folder = not is_known and Path(agent).expanduser().is_dir()
            name = _from_root(project, agent) if is_folder else agent
            name = f"./{name}" if is_folder and "/" not in name else name  # The slash tells it from a harness.
            entries += [{"agent": name, "model": model} for model in self.model]
        refuse(
            {"--model": self.model and not any("model" in entry for entry in entries)}, "needs an agent that asks one"
        )
        return entries


def _stem(data: str) -> str:
    if data.startswith("hf:"):
        return data.partition("@")[0].rpartition("/")[2].replace(":", "-")
    return Path(data).resolve().stem


def _from_root(project: "Project", path: str) -> str:
    return project.shorten(Path(path).expanduser())


def _code(project: "Project", reference: str) -> str:
    file, _, name = reference.rpartition(":")
    is_a_file = file.endswith(".py") and Path(file).expanduser().exists()
    return f"{_from_root(project, file)}:{name}" if is_a_file else reference


def _scorer(project: "Project", spec: str) -> str:
    kind, _, file = spec.partition(":")
    if spec.lower().startswith(_JUDGED) and file:
        return f"{kind}:{_from_root(project, file)}"
    return spec if kind == "regex" else _code(project, spec)


def run(
    common: Common,
    spending: Spending,
    options: EvalOptions,
    data: Annotated[
        str,
        Argument(
            metavar="DATA", help="A file or folder of rows or tasks, hf:OWNER/NAME, or the NAME of an earlier eval."
        ),
    ],
    fresh: Annotated[bool, Option("--fresh", help="Draw new replies in place of the stored ones.")] = False,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="Put this candidate first, by its name in the report.")
    ] = None,
) -> int:
    """Run candidates on rows of data, score them, and say which is better. The first is the baseline."""
    lab = common.open_lab()
    with _stdout_kept_clean(common):
        name, definition = options.definition(lab.project, data, common.context)
        definition = definition.led_by(baseline, lab.project)
    return run_definition(lab, common, spending, name, definition, fresh=fresh)


def run_definition(
    lab: "Lab", common: Common, spending: Spending, name: str, definition: "Definition", *, fresh: bool = False
) -> int:
    from assay.cli.batches import spend
    from assay.evals import definitions, journal
    from assay.evals.reporting.report import Report
    from assay.evals.reporting.wording import named
    from assay.views.evals import report_document, report_page

    output = common.output
    definitions.check_may_save(lab.project, name)
    if dropped := definitions.dropped_by(lab.project, name, definition):
        output.say(f"[note] This takes {named(dropped)} out of the eval. To compare old with new, give both.", "yellow")
    if fresh and not definition.judge and all(candidate.outputs for candidate in definition.candidates):
        raise UsageError("--fresh does not apply: stored outputs have no replies to draw again.")
    if fresh and not definition.draw_unfinished:
        definition = definition.model_copy(update={"draw": journal.unused_draw(lab), "draw_unfinished": True})
    with _stdout_kept_clean(common):
        evaluation = definition.build(lab, name)

        def save() -> None:
            if copy := definitions.keep_edits(lab.project, name, definition):
                output.say(f"[note] The eval as you edited it is kept in {definitions.nearby(copy)}.")
            if definitions.save(lab.project, name, definition):
                file = definitions.nearby(definitions.file_of(lab.project, name))
                output.say(f"[note] Wrote {file}, so `assay eval run {quote(name)}` does the same again.", "dim")

        outcome = spend(lab, common, spending, evaluation, on_start=save)
        assert outcome.batch
        has_begun = outcome.batch.started and not outcome.interrupted
        is_whole = has_begun and not (outcome.stopped_by or any(one.held_back for one in outcome.batch.outlines))
        exit_code = outcome.exit_code
        spent = outcome.document() | {"estimate_usd": outcome.batch.estimate.usd} if common.json else {}
        del outcome  # It lists every run, and a large report needs that memory.
        report = Report(evaluation) if has_begun else None
    if is_whole:
        definitions.save(lab.project, name, definition.model_copy(update={"draw_unfinished": False}))
    if report:
        common.show(report_page(report))
    if report and not (common.json or output.is_terminal):
        command = f"assay eval export {quote(name)} --output rows.csv"
        output.say(f"\nTo read the outputs: {command}, or its page in `assay ui`", "dim")
    if fresh and is_whole and exit_code:
        output.warn("To try again only what failed, leave out --fresh. With it, every reply is bought anew.")
    if common.json:
        found = report_document(report) if report else {"name": name, "candidates": [], "comparisons": []}
        output.document(found | spent)
    return exit_code or int(bool(report and report.a_scorer_raised))


def list_evals(common: Common) -> None:
    """List the evals in evals/."""
    from assay.config import Project
    from assay.views.evals import evals_page, listed_evals

    common.show(evals_page(listed := listed_evals(Project.find())), listed)


def report(
    common: Common,
    name: Name,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Labels for random rows, to correct the primary scorer by.")
    ] = None,
    by: By = None,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the report to a .md or .html file.")
    ] = None,
) -> None:
    """Score what has been run, and say which candidate is better. This sends nothing."""
    from assay.evals.reporting.grid import Grid
    from assay.evals.reporting.report import Report
    from assay.views.evals import report_document, report_page
    from assay.views.formats import as_html, renderer_for
    from assay.views.grid import shared_page

    with _stdout_kept_clean(common):
        found = Report(_open(common, name), labels=labels, by=by or ())
    page = report_page(found)
    if file and renderer_for(file) is as_html:
        page = shared_page(grid := Grid(found), list(grid.results))
    common.show(page, report_document(found), file)


def export(
    common: Common,
    name: Name,
    form: ExportFormat = None,
    file: ExportFile = None,
    predictions: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write agents' diffs there instead, for SWE-bench's harness.")
    ] = None,
) -> None:
    """Write each output with its scores, as JSON, JSON Lines or CSV."""
    from assay.evals.exports import check_not_the_data, check_suffix
    from assay.evals.reporting.report import Report

    def rows(chosen: Any) -> list[dict[str, Any]]:
        with _stdout_kept_clean(common, data_follows=True):
            evaluation = _open(common, name)
            check_not_the_data(file, evaluation.data_path)
            found = Report(evaluation)
        if lacking := sum(one.scores[evaluation.scorers[0].name].not_run for one in found.candidates):
            count = "1 output has" if lacking == 1 else f"{lacking:,} outputs have"
            common.output.warn(f"[note] {count} no score yet. For a whole export, first: assay eval run {quote(name)}")
        return found.rows_for(chosen)

    if predictions:
        refuse({"--format": form, "--output": file}, "does not apply with --predictions")
        _write_predictions(common, name, predictions)
        return
    check_suffix(None if form else file)
    write_export(common, form, file, rows)
    if file and not form:  # A check goes by the file's suffix.
        against = quote(str(file))
        common.output.next_step = f"To check later runs against it: assay eval check {quote(name)} --against {against}"


def _write_predictions(common: Common, name: str, folder: Path) -> None:
    from assay.katas.tasks.swe_bench import write_predictions

    written = write_predictions(_open(common, name), folder)
    for path, count in written.items():
        common.output.say(f"Wrote {counted(count, 'prediction')} to {path}.")
    common.output.document([{"path": str(path), "rows": count} for path, count in written.items()])


def check(
    common: Common,
    name: Name,
    against: Annotated[Path, Option(metavar="FILE", help="An earlier export.")],
    margin: Annotated[
        float, Option(metavar="X", help="A drop too small to matter, in the scorer's units: 0.02 is two points.")
    ] = 0,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write the result as Markdown.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the result as JUnit XML.")] = None,
) -> int:
    """Exit with 4 on evidence that the primary score has fallen since an export. This sends nothing."""
    from assay.evals.reporting import gate
    from assay.files import write_text
    from assay.views.evals import as_junit, check_document, check_page
    from assay.views.formats import as_markdown

    with _stdout_kept_clean(common):
        evaluation = _open(common, name)
        found = gate.check(evaluation.samples, table := evaluation.read(), against, margin=margin, name=name)
    page = check_page(found, table)
    for file, text in ((markdown, as_markdown(page)), (junit, as_junit(found))):
        if file:
            write_text(file, text)
    common.show(page, check_document(found))
    return REGRESSION if found.failed else int(found.incomplete)


def label(
    common: Common,
    name: Name,
    rows: Annotated[int, Option(min=1, metavar="N", help="How many rows. Each has one output a candidate.")] = 200,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default evals/NAME-labels.csv.")
    ] = None,
) -> None:
    """Pick rows at random for you to label, so that a judge's scores can be corrected."""
    from assay.evals import definitions
    from assay.evals.exports import check_suffix, write_rows
    from assay.evals.reporting.labels import rows_to_label

    check_suffix(file)
    with _stdout_kept_clean(common):
        evaluation = _open(common, name)
        file = file or definitions.nearby(evaluation.lab.project.root / definitions.FOLDER / f"{name}-labels.csv")
        if file.exists():
            raise UsageError(f"{file} exists, and may hold labels. Name another file with --output.")
        chosen = rows_to_label(evaluation, evaluation.read(), rows)
    if not chosen:
        raise UsageError(f"No output has a score yet. First: assay eval run {quote(name)}")
    write_rows(file, chosen)
    values = "1 for right, 0 for wrong"
    if evaluation.scorers[0].pairwise:
        values = "1 if the output beats the baseline's, 0 if it loses, 0.5 for a tie"
    common.output.say(f"Wrote {len(chosen):,} outputs to {file}, in random order. Under `label`, put {values}.")
    common.output.suggest(f"Then: assay eval report {quote(name)} --labels {quote(str(file))}")
    common.output.document({"path": str(file), "rows": len(chosen)})


def _open(common: Common, name: str) -> "Eval":
    from assay.evals import definitions

    return definitions.open_eval(common.open_lab(), name)


def _stdout_kept_clean(common: Common, *, data_follows: bool = False) -> AbstractContextManager[Any]:
    """What a user's scorer or workflow prints must not get into the JSON."""
    return redirect_stdout(sys.stderr if common.json or data_follows else sys.stdout)


COMMANDS: dict[str, Callable[..., int | None]] = {
    "run": run,
    "list": list_evals,
    "report": report,
    "export": export,
    "check": check,
    "label": label,
}
