"""`assay fork …`."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.forks import Overrides
    from assay.forks.firing import FiringPlan

ExchangeId = Annotated[
    str, Argument(metavar="EXCHANGE", help="From `assay trace RUN`: an id, or its first 8 characters.")
]


def show(
    common: Common,
    exchange: ExchangeId,
    write: Annotated[
        Path | None, Option("--write", "-o", metavar="FILE", help="Write an overrides file to edit, .yaml or .json.")
    ] = None,
) -> None:
    """Show an exchange's request exactly as it was sent, with the cost of one more sample."""
    from assay.files import write_text
    from assay.forks import Overrides
    from assay.forks.records import find_original
    from assay.forks.requests import cost_of_one_sample
    from assay.views.forks import show_original

    lab = common.open_lab()
    base = find_original(lab, exchange)
    base.check_is_a_conversation()
    if write and write.exists():
        raise UsageError(f"{write} exists already, and may hold your edits. Name another file, or delete it.")
    show_original(common.output, base, cost_of_one_sample(lab, base))
    if write:
        write_text(write, Overrides.restating(base).as_file(write.suffix))
        command = f"assay fork fire {base.exchange.id[:8]} --overrides {shlex.quote(str(write))}"
        common.output.suggest(f"\nEdit {write}, then: {command}")
    else:
        short = base.exchange.id[:8]
        common.output.next_step = f"To edit it: assay fork show {short} --write edit-{short}.yaml"


def fire(
    common: Common,
    spending: Spending,
    exchange: ExchangeId,
    file: Annotated[
        Path | None, Option("--overrides", metavar="FILE", help="JSON or YAML. Flags apply on top of it.")
    ] = None,
    samples: Annotated[int, Option(min=1, metavar="N", help="Top these overrides up to N samples.")] = 1,
    model: Annotated[str | None, Option("--model", "-m", metavar="MODEL", help="Of any provider.")] = None,
    system_prompt: Annotated[str | None, Option(metavar="TEXT", help="Replace the system prompt.")] = None,
    find: Annotated[list[str] | None, Option(metavar="TEXT", help="Exact text to replace. Repeatable.")] = None,
    replace: Annotated[list[str] | None, Option(metavar="TEXT", help="What replaces it: one for each --find.")] = None,
    temperature: Annotated[float | None, Option(metavar="T", help="From 0 to 2, if the model takes one.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="The most tokens to write, thinking included.")] = None,
    effort: Annotated[
        Literal["minimal", "low", "medium", "high", "xhigh", "max"] | None, Option(help="How much the model thinks.")
    ] = None,
    thinking_off: Annotated[bool, Option("--thinking-off", help="No effect on a model that does not think.")] = False,
    edit: Annotated[bool, Option("--edit", help="Open the whole request in $EDITOR first.")] = False,
) -> int:
    """Send an exchange again, edited. Tool calls are stored and not executed, and no run changes."""
    from assay.forks import Overrides, plan_firing
    from assay.validation import explained

    if len(find or ()) != len(replace or ()):
        raise UsageError("Give one --replace for each --find. To delete the text, give --replace ''.")
    edits = [{"find": old, "replace": new} for old, new in zip(find or (), replace or (), strict=True)]
    texts = {"model": model, "system_prompt": system_prompt, "edits": edits}
    settings = {"temperature": temperature, "max_tokens": max_tokens, "effort": effort}
    with explained("The flags"):
        overrides = Overrides.model_validate({**texts, **settings, "thinking_off": thinking_off or None})
    overrides = overrides.over(Overrides.read(file) if file else Overrides())
    lab = common.open_lab()
    if edit:
        overrides = _in_editor(common, lab, exchange, overrides)

    plan = plan_firing(
        lab, exchange, overrides, samples=samples, limit=spending.limit, retry_failed=spending.retry_failed
    )
    return _fire(common, spending, lab, plan)


def list_forks(common: Common, exchange: ExchangeId) -> None:
    """List an exchange's variants, with their samples, their cost and how much they differ."""
    from assay.forks import variants
    from assay.forks.records import find_original
    from assay.views.forks import show_variants

    lab = common.open_lab()
    show_variants(common.output, find_original(lab, exchange), variants(lab, exchange))


def continue_from(
    common: Common,
    spending: Spending,
    fork: Annotated[str, Argument(metavar="FORK", help="A fork's id or, with a reply of your own, an exchange's.")],
    reply: Annotated[str | None, Option(metavar="TEXT", help="Continue from this reply, in place of a sample.")] = None,
    reply_file: Annotated[Path | None, Option(metavar="FILE", help="As --reply, from a file.")] = None,
) -> int:
    """Run on to the end from a fork's reply, as a new run. Only steps whose requests change are paid for."""
    from assay.cli.batches import spend
    from assay.evals.batches import Stage
    from assay.files import read_text
    from assay.forks import branch_job, reply_by_hand
    from assay.forks.branches import rehearse

    if reply is not None and reply_file:
        raise UsageError("Give --reply or --reply-file, and not both.")
    lab = common.open_lab()
    if (text := read_text(reply_file) if reply_file else reply) is not None:
        fork = reply_by_hand(lab, fork, text).id
    job = branch_job(lab, fork)
    if warning := rehearse(lab, job):
        common.output.warn(f"[note] {warning}")
    outcome = spend(lab, common, spending, [Stage("run", lambda: [job])])
    for run in (run for result in outcome.results for run in result.runs + result.skipped if run.status != "planned"):
        common.output.suggest(f"To set it beside its parent: assay trace {run.id[:8]} --diff")
    common.output.document(outcome.document())
    return outcome.exit_code


def promote(common: Common, fork: Annotated[str, Argument(metavar="FORK", help="A fork's id.")]) -> None:
    """Add a fork's edit to its eval, as a candidate for every row. This sends nothing."""
    from assay.evals.forked import candidate_from

    forked = candidate_from(common.open_lab(), fork)
    forked.save()
    name, output = forked.evaluation.name, common.output
    output.say(f"The eval {name} has the candidate {forked.name}.")
    command = shlex.join(["assay", "eval", "run", name, "--baseline", forked.parent])
    output.suggest(f"To compare it with the candidate that it came from: {command}")
    output.document({"eval": name, "candidate": forked.name, "parent": forked.parent})


COMMANDS: dict[str, Callable[..., int | None]] = {
    "show": show,
    "fire": fire,
    "list": list_forks,
    "continue": continue_from,
    "promote": promote,
}


def _fire(common: Common, spending: Spending, lab: "Lab", plan: "FiringPlan") -> int:
    """Shows the plan and, unless this is a dry run, draws its samples and shows them with the bill."""
    from assay.cli.batches import SpendResult, guard, in_session
    from assay.engine.planning.estimates import Estimate
    from assay.engine.planning.plans import estimate_in_batches
    from assay.evals.forked import candidate_from
    from assay.forks.firing import Firing, fire_in
    from assay.views.forks import show_firing, show_firing_bill, show_firing_plan

    output, targets = common.output, [plan.rewritten.sent.target]
    estimate = Estimate.of(plan.estimate_usd)
    if spending.batch:
        estimate = estimate_in_batches(estimate, targets)
    show_firing_plan(output, plan, estimate.usd, dry_run=spending.dry_run)
    firing, outcome = Firing(plan), SpendResult()
    if plan.todo and not spending.dry_run:
        cap = guard(output, spending, estimate, targets)
        firing, outcome = in_session(lab, common, spending, cap, lambda session, _: fire_in(session, plan))
    show_firing(output, firing, estimate.usd, dry_run=spending.dry_run)
    if spending.dry_run:
        return 0
    if output.is_terminal and firing.forks:
        with suppress(UsageError):  # Not every fork can become a candidate.
            candidate_from(lab, fork := firing.forks[0].id)
            output.suggest(f"To try this edit on every row: assay fork promote {fork[:8]}")
    outcome.explain(output)
    show_firing_bill(output, firing)
    return outcome.exit_code or int(any(fork.outcome != "complete" for fork in firing.fresh))


def _in_editor(common: Common, lab: "Lab", exchange: str, overrides: "Overrides") -> "Overrides":
    import os
    import subprocess
    import sys
    import uuid

    from assay.config import STATE_FOLDER
    from assay.files import write_text
    from assay.forks import Overrides
    from assay.forks.records import find_original

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor:
        raise UsageError("--edit needs $EDITOR to be set. Or use `assay fork show EXCHANGE --write FILE`.")
    base = find_original(lab, exchange)
    path = lab.project.root / STATE_FOLDER / "forks" / f"{base.exchange.id[:8]}-{uuid.uuid4().hex[:6]}.yaml"
    write_text(path, overrides.over(Overrides.restating(base)).as_file(path.suffix))
    try:
        failed = subprocess.call([*shlex.split(editor), path], stdout=sys.__stderr__ if common.json else None)
    except OSError as error:
        raise UsageError(f"Cannot start the editor, {editor}: {error.strerror}.") from error
    common.output.say(f"[note] Your edits are kept. To use them again: --overrides {path}")
    if failed:
        raise UsageError("The editor ended with an error, so nothing was sent.")
    return Overrides.read(path)
