"""`assay versus fan-out` and `assay versus calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from assay.cli.options import Choosing, Common, Spending, refuse
from assay.cli.versus_options import (
    Budget,
    Contestants,
    Dimensions,
    JudgeVariant,
    Knobs,
    Logprobs,
    Replicates,
    ReportFile,
    Workspace,
    knobs_from,
    listed,
)
from assay.errors import UsageError


def fan_out(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    file: Annotated[
        str,
        Argument(
            metavar="FILE", help="A YAML file of variants, or `starter` for the set that comes with the workflow."
        ),
    ],
    workflow: Annotated[
        str, Option(metavar="NAME", help="draft_and_edit, reflective_judge, or your own as my_flow.py:Class.")
    ],
    models: Annotated[
        list[str], Option("--model", "-m", metavar="MODEL", help="For every role that a variant gives no other.")
    ],
    only: Annotated[
        list[str] | None, Option("--variant", metavar="NAME", help="Only this variant. Repeatable.")
    ] = None,
    budget: Budget = None,
    knobs: Knobs = None,
    contestants: Contestants = None,
    dimensions: Dimensions = None,
    replicates: Replicates = 1,
    workspace: Workspace = None,
    logprobs: Logprobs = None,
) -> int:
    """Run variants side by side on the same essays or pairs, paying once for the steps that they share.

    Knobs given here apply to each variant that does not set them. --limit counts essays or pairs.
    """
    from assay.cli.batches import spend
    from assay.engine.stages import Stage
    from assay.versus import FanOut, read_variants
    from assay.views.experiments import show_fan_out
    from assay.views.versus import show_grounds

    if len(models) > 1:
        raise UsageError("A fan-out takes one --model. To vary it, give `model:` in a variant.")
    lab, output = common.open_lab(), common.output
    chosen = read_variants(
        lab, file, workflow, models[0], only=only or (), defaults=knobs_from(knobs, budget=budget, logprobs=logprobs)
    )
    work = FanOut(
        lab,
        chosen,
        contestants=listed(contestants),
        dimensions=dimensions or (),
        replicates=replicates,
        limit=spending.limit,
        retry_failed=spending.retry_failed,
        workspace=workspace,
        **choosing.arguments,
    )
    show_grounds(output, work.grounds)
    for warning in work.warnings:
        output.warn(f"[note] {warning}")
    if not spending.dry_run:
        work.remember_names()
    outcome = spend(lab, common, replace(spending, limit=None), [Stage("run", lambda: work.jobs)])
    document = outcome.document()
    variants = show_fan_out(
        output,
        work,
        document["cost_usd"],
        dry_run=spending.dry_run,
        finished=bool(work.jobs) and document["done"] == document["planned"],
    )
    if document["done"]:
        output.say(f"Next: assay versus {'report' if chosen.judges else 'judge --model MODEL --vs-human'}", "dim")
    output.document(document | variants | {"warnings": work.warnings})
    return outcome.exit_code


def calibrate(
    common: Common,
    spending: Spending,
    pairs: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs to judge: input, output_1, output_2, gold.")
    ] = None,
    verdicts: Annotated[
        Path | None, Option(metavar="FILE", help="Recorded verdicts: judge, gold, winner_original, winner_swapped.")
    ] = None,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help="A judge, for --pairs. Repeatable.")
    ] = None,
    variant: JudgeVariant = None,
    dimension: Annotated[str | None, Option(metavar="NAME", help="The rubric. By default, general_quality.")] = None,
    knobs: Knobs = None,
    logprobs: Logprobs = None,
    file: ReportFile = None,
) -> int:
    """Score judges against gold labels, from a CSV, JSON or JSON Lines file."""
    from assay.cli.batches import SpendResult, spend
    from assay.engine.stages import Stage
    from assay.versus import GoldPairs, calibrate_verdicts, workflows
    from assay.versus.dimensions import DEFAULT_DIMENSION
    from assay.views.experiments import calibration_page
    from assay.views.formats import renderer_for, show_page

    if file:
        renderer_for(file)  # So that a wrong suffix is refused before any spend.
    if verdicts and not pairs:
        judging = {"--model": models, "--variant": variant, "--dimension": dimension, "--workflow-arg": knobs}
        others = {"--logprobs": logprobs is not None, "--prod": common.prod, "A spending flag": spending != Spending()}
        refuse(judging | others, "does not apply to --verdicts, which judges nothing")
        outcome, calibration = SpendResult(), calibrate_verdicts(verdicts)
    elif pairs and not verdicts:
        lab = common.open_lab()
        judges = workflows.judges(lab, models or (), variant or "blind", knobs_from(knobs, logprobs=logprobs))
        gold = GoldPairs(lab, pairs, judges, dimension or DEFAULT_DIMENSION)
        outcome = spend(lab, common, spending, [Stage("pair", lambda: gold.jobs)])
        calibration = gold.calibration()
    else:
        raise UsageError("Give either --pairs FILE with --model, or --verdicts FILE.")
    if not spending.dry_run:
        show_page(common.output, calibration_page(calibration), file)
    common.output.document((outcome.document() if pairs else {}) | vars(calibration))
    return outcome.exit_code
