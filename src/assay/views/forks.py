"""An original, its samples and its variants."""

import json
from collections.abc import Sequence
from decimal import Decimal
from textwrap import shorten
from typing import Any

from assay.engine.planning.estimates import Estimate
from assay.engine.spending.spend import Spend
from assay.forks import Firing, Fork, Overrides, Variant
from assay.forks.differences import cuts, word_diff
from assay.forks.firing import FiringPlan
from assay.forks.original import Original
from assay.llm.messages import Json, Outcome
from assay.money import dollars, total
from assay.text import count_words, counted, one_line
from assay.views.bills import bill, bill_document, tally
from assay.views.differences import inline_diff
from assay.views.output import Output, percent
from assay.views.traces import request_parts

_BRIEF = 60


def show_original(output: Output, original: Original, sample_cost: Decimal | None) -> None:
    exchange = original.exchange
    if output.json:
        place = {name: getattr(exchange, name) for name in ("id", "run_id", "step", "endpoint", "api_version")}
        values = Overrides.restating(original).model_dump(exclude={"edits"})
        output.document(
            place | values | {"request": exchange.request, "text": original.text, "sample_cost_usd": sample_cost}
        )
        return
    output.say(f"Exchange {exchange.id}: {exchange.step} of run {exchange.run_id[:8]}", "bold")
    version = f", API version {exchange.api_version}" if exchange.api_version else ""
    output.say(f"Sent to {exchange.request.get('model')} at {exchange.endpoint}{version}")
    for heading, text in request_parts(exchange):
        output.say(f"── {heading}", "dim")
        output.say(text)
    output.say(
        f"\nOne sample should cost about {dollars(sample_cost)}."
        if sample_cost is not None
        else "\nIts price is unknown.",
        "bold",
    )


def show_firing_plan(output: Output, plan: FiringPlan, estimate_usd: Decimal | None, *, dry_run: bool) -> None:
    already = f", {len(plan.stored)} already drawn" if plan.stored else ""
    estimate = f"; estimate {dollars(estimate_usd)}" if plan.todo else ""
    model = plan.rewritten.sent.target.name
    output.say(f"[plan] {counted(len(plan.todo), 'sample')} to draw from {model}{already}{estimate}", "bold")
    output.say(f"Changed: {summary_of(plan.rewritten.overrides.values)}")
    for loss in plan.rewritten.dropped:
        output.say(f"Dropped {loss}.", "yellow")
    if dry_run:
        output.say("Dry run: nothing was sent.")


def show_firing(output: Output, firing: Firing, *, dry_run: bool, estimate: Estimate | None = None) -> None:
    plan = firing.plan
    if output.json:
        output.document(
            {
                **bill_document(_spend_of(firing)),
                "planned": len(plan.todo),
                "estimate_usd": estimate.usd if estimate else plan.estimate_usd,
                "variant": plan.rewritten.variant,
                "dropped": plan.rewritten.dropped,
                "forks": [
                    _fork_document(fork) | _against(plan.original, fork) | {"reused": fork in plan.stored}
                    for fork in firing.forks
                ],
            }
        )
    elif not dry_run:
        for fork in firing.forks:
            _show_sample(
                output, plan.original, fork, "drawn earlier" if fork in plan.stored else dollars(fork.cost_usd)
            )
        usable = next((fork for fork in firing.forks if fork.outcome is Outcome.COMPLETE), None)
        if usable and plan.original.config.replayable:
            output.say(f"\nTo see where one leads: assay fork continue {usable.id[:8]}", "dim")


def show_firing_bill(output: Output, firing: Firing) -> None:
    done, left = (
        sum(fork.outcome is Outcome.COMPLETE for fork in firing.fresh),
        len(firing.plan.todo) - len(firing.fresh),
    )
    counts = tally(done=done, failed=len(firing.fresh) - done, left=left, skipped=len(firing.plan.stored))
    output.say(counts + bill(_spend_of(firing)), "bold")


def _spend_of(firing: Firing) -> Spend:
    earlier = Spend()
    for fork in firing.plan.stored:
        earlier.add_saving("reuse", fork.cost_usd)
    return firing.spend + earlier


def show_variants(output: Output, variants: Sequence[Variant]) -> None:
    cost = total(variant.cost_usd for variant in variants)
    if output.json:
        listed = [
            vars(one) | {"samples": _drawn(one), "forks": list(map(_fork_document, one.forks))} for one in variants
        ]
        output.document({"cost_usd": cost, "variants": listed})
        return
    if not variants:
        output.say("This exchange has no forks. `assay fork fire EXCHANGE` makes one.")
        return
    for variant in variants:
        output.say(f"Variant {variant.id[:8]}: {summary_of(variant.overrides)}", "bold")
        differences = {"from each other": variant.spread, "from the original": variant.from_original}
        differ = "".join(
            f"; {percent(share)} different {what}" for what, share in differences.items() if share is not None
        )
        output.say(f"  {counted(_drawn(variant), 'sample')}, {dollars(variant.cost_usd)}{differ}")
        rows = [
            (f.id[:8], f.sample, f.author, f.outcome, count_words(f.text), dollars(f.cost_usd), _gist(f))
            for f in variant.forks
        ]
        output.table(["fork", ">sample", "model", "outcome", ">words", ">cost", "begins"], rows, "  ")
        output.say()
    output.say(f"{counted(len(variants), 'variant')}, {dollars(cost)} in all.")


def _show_sample(output: Output, original: Original, fork: Fork, cost: str) -> None:
    output.say(f"\n━━ sample {fork.sample} · fork {fork.id[:8]} · {fork.outcome} · {cost} ━━", "bold")
    if fork.detail:
        output.say(f"[err ] {fork.id[:8]}: {fork.detail}", "red")
    if fork.reply is None:
        return
    if fork.text:
        output.say(fork.text)
    for call in fork.tool_calls:
        output.say(f"── calls {call.name} (not executed)", "dim")
        output.say(call.raw_arguments)
    if original.text:
        output.say(f"── against the original: {count_words(original.text):,} → {count_words(fork.text):,} words", "dim")
        output.say(inline_diff(word_diff(original.text, fork.text)))
    if passages := cuts(original.text, fork.text):
        output.say("── cut from the original", "dim")
        for passage in passages:
            output.say(f"- {shorten(passage, 300, placeholder=' …')} ({counted(count_words(passage), 'word')})")


def _fork_document(fork: Fork) -> dict[str, Any]:
    fields = ("id", "sample", "model", "author", "text", "outcome", "detail", "cost_usd")
    calls = [
        {"id": c.id, "name": c.name, "arguments": c.arguments, "raw_arguments": c.raw_arguments}
        for c in fork.tool_calls
    ]
    return {name: getattr(fork, name) for name in fields} | {"tool_calls": calls}


def _against(original: Original, fork: Fork) -> dict[str, Any]:
    if fork.reply is None:
        return {"diff": None, "cut": None}
    return {"diff": word_diff(original.text, fork.text), "cut": cuts(original.text, fork.text)}


def _drawn(variant: Variant) -> int:
    return len({fork.sample for fork in variant.forks if fork.reply})


def _gist(fork: Fork) -> str:
    said = fork.text or " ".join(f"calls {call.name}" for call in fork.tool_calls) or fork.detail or ""
    return one_line(said, _BRIEF)


def summary_of(overrides: Json) -> str:
    return "; ".join(_override(name, value) for name, value in overrides.items()) or "nothing"


def _override(name: str, value: Any) -> str:
    match name:
        case "edits":
            return ", ".join(f"'{one_line(e['find'], _BRIEF)}' → '{one_line(e['replace'], _BRIEF)}'" for e in value)
        case "tools":
            return f"tools = {', '.join(tool.get('name', '?') for tool in value) or 'none'}"
        case "user_messages":
            return name
    return f"{name} = {one_line(value if isinstance(value, str) else json.dumps(value), _BRIEF)}"
