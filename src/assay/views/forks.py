"""How an original exchange, its samples and its variants are shown."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from assay.config import CONFIG_FILE
from assay.engine.spending.spend import Spend
from assay.forks import Firing, Fork, Overrides, Variant
from assay.forks.differences import Span, cuts, word_diff
from assay.forks.firing import FiringPlan
from assay.forks.records import Original
from assay.llm.messages import Json, Outcome
from assay.llm.wire import stated_output
from assay.money import amount_of, dollars, total
from assay.text import count_words, counted, one_line
from assay.views.bills import Tally, bill_document, show_bill
from assay.views.differences import inline_diff
from assay.views.formats import percent, show_page
from assay.views.output import Output
from assay.views.page import PageSection, ResultPage
from assay.views.traces import json_for_people, request_parts

_BRIEF = 60
_MOST_CHANGES = 4


def original_document(original: Original, sample_cost: Decimal | None) -> Json:
    exchange = original.exchange
    place = {name: getattr(exchange, name) for name in ("id", "run_id", "step", "endpoint", "api_version")}
    values = Overrides.restating(original).model_dump(exclude={"edits"})
    sent = {"request": exchange.request, "text": original.text, "sample_cost_usd": sample_cost}
    return place | values | sent


def show_original(output: Output, original: Original, sample_cost: Decimal | None) -> None:
    exchange = original.exchange
    output.document(original_document(original, sample_cost))
    version = f", API version {exchange.api_version}" if exchange.api_version else ""
    title = f"Exchange {exchange.id}: {exchange.step} of run {exchange.run_id[:8]}"
    notes = [title, f"Sent to {exchange.request.get('model')} at {exchange.endpoint}{version}"]
    request = PageSection("", notes=notes, texts=list(request_parts(exchange)))
    show_page(output, ResultPage(title, [request, PageSection(sample_cost_note(sample_cost))]))


def exchange_answer(original: Original, variants: Sequence[Variant]) -> str:
    exchange, cost = original.exchange, total(variant.cost_usd for variant in variants)
    said = f"The reply of {exchange.author} is {exchange.outcome}, and cost {amount_of(exchange.bought_for_usd)}"
    said = said if exchange.reply or exchange.outcome is Outcome.COMPLETE else f"{exchange.author} gave no reply"
    said += f": {exchange.detail.rstrip('.')}" if exchange.detail else ""
    tried = f" {counted(len(variants), 'variant')} of it cost {amount_of(cost)} more." if variants else ""
    return f"{said}.{tried}"


def sample_cost_note(cost: Decimal | None) -> str:
    if cost is None:
        return f"Its price is unknown. The model needs a price in {CONFIG_FILE} before it can be capped."
    return f"One sample should cost about {dollars(cost)}."


def show_firing_plan(output: Output, plan: FiringPlan, estimate_usd: Decimal | None, *, dry_run: bool) -> None:
    already = f", {len(plan.stored)} already drawn" if plan.stored else ""
    estimate = f"; estimate {dollars(estimate_usd)}" if plan.todo else ""
    model = plan.rewritten.sent.target.name
    output.say(f"[plan] {counted(len(plan.todo), 'sample')} to draw from {model}{already}{estimate}", "bold")
    output.say(f"Changed: {summary_of(plan.original, plan.rewritten.overrides.values)}")
    for warning in _losses(plan.rewritten.dropped):
        output.say(warning, "yellow")
    if dry_run:
        output.say("Dry run: nothing was sent.")


def firing_document(firing: Firing, estimate_usd: Decimal | None) -> Json:
    plan, rewritten = firing.plan, firing.plan.rewritten
    forks = [_fork_document(f) | _against(plan.original, f) | {"reused": f in plan.stored} for f in firing.forks]
    return bill_document(_spend_of(firing)) | {
        "planned": len(plan.todo),
        "estimate_usd": estimate_usd,
        "variant": rewritten.variant,
        "dropped": rewritten.dropped,
        "forks": forks,
        "max_tokens": stated_output(rewritten.sent.body) or None,
    }


def show_firing(output: Output, firing: Firing, estimate_usd: Decimal | None, *, dry_run: bool) -> None:
    plan = firing.plan
    if output.json:
        output.document(firing_document(firing, estimate_usd))
    elif not dry_run:
        show_page(output, ResultPage("Samples", [one for fork in firing.forks for one in _sample_sections(plan, fork)]))
        usable = next((fork for fork in firing.forks if fork.outcome is Outcome.COMPLETE), None)
        if usable and plan.original.can_continue:
            output.suggest(f"\nTo see where one leads: assay fork continue {usable.id[:8]}")


def show_firing_bill(output: Output, firing: Firing) -> None:
    done = sum(fork.outcome is Outcome.COMPLETE for fork in firing.fresh)
    left = len(firing.plan.todo) - len(firing.fresh)
    counts = Tally(done=done, failed=len(firing.fresh) - done, left=left, skipped=len(firing.plan.stored))
    if output.is_terminal:
        output.say()
    show_bill(output, counts, _spend_of(firing))


def _spend_of(firing: Firing) -> Spend:
    earlier = Spend()
    for fork in firing.plan.stored:
        earlier.add_saving("reuse", fork.cost_usd)
    return firing.spend + earlier


def variants_document(variants: Sequence[Variant]) -> Json:
    listed = [vars(one) | {"samples": _drawn(one), "forks": list(map(_fork_document, one.forks))} for one in variants]
    return {"cost_usd": total(variant.cost_usd for variant in variants), "variants": listed}


def show_variants(output: Output, original: Original, variants: Sequence[Variant]) -> None:
    output.document(document := variants_document(variants))
    in_all = PageSection(f"{counted(len(variants), 'variant')}, {dollars(document['cost_usd'])} in all.")
    none = PageSection("", notes=["This exchange has no forks. `assay fork fire EXCHANGE` makes one."])
    usable = [fork.id[:8] for one in variants for fork in one.forks if fork.outcome is Outcome.COMPLETE]
    step = f"To make one: assay fork fire {original.exchange.id[:8]} --dry-run" if not variants else ""
    if usable and original.can_continue:
        step = f"To see where one leads: assay fork continue {usable[-1]}"
    sections = [*(variant_section(original, one) for one in variants), in_all if variants else none]
    show_page(output, ResultPage("Variants", sections, next_step=step))


def variant_section(original: Original, variant: Variant) -> PageSection:
    shares = {"from each other": variant.spread, "from the original": variant.from_original}
    differ = "".join(f"; {percent(share)} different {what}" for what, share in shares.items() if share is not None)
    dropped = dict.fromkeys(loss for fork in variant.forks for loss in fork.dropped)
    return PageSection(
        f"Variant {variant.id[:8]}: {summary_of(original, variant.overrides)}",
        ["fork", ">sample", "model", "outcome", ">words", ">cost", "begins"],
        [
            (f.id[:8], f.sample, f.author, f.outcome, count_words(f.text), dollars(f.cost_usd), _gist(f))
            for f in variant.forks
        ],
        [f"{counted(_drawn(variant), 'sample')}, {dollars(variant.cost_usd)}{differ}"],
        warnings=_losses(dropped) + _errors(variant.forks),
    )


def _sample_sections(plan: FiringPlan, fork: Fork) -> list[PageSection]:
    before = plan.original.text
    texts = [("reply", fork.text)] if fork.text else []
    texts += [(f"calls {call.name} (not executed)", call.raw_arguments) for call in fork.tool_calls]
    if fork.reply and before:
        sizes = f"{count_words(before):,} → {count_words(fork.text):,} words"
        texts.append((f"against the original: {sizes}", inline_diff(word_diff(before, fork.text))))
    if fork.reply and (passages := cuts(before, fork.text)):
        lines = (f"- {one_line(one, 300)} ({counted(count_words(one), 'word')})" for one in passages)
        texts.append(("cut from the original", "\n".join(lines)))
    cost = "drawn earlier" if fork in plan.stored else dollars(fork.cost_usd)
    title = f"sample {fork.sample} · fork {fork.id[:8]} · {fork.outcome} · {cost}"
    return [PageSection(title), PageSection("", warnings=_errors([fork]), texts=texts)]


def _losses(dropped: Iterable[str]) -> list[str]:
    return [f"Dropped {loss}." for loss in dropped]


def _errors(forks: Iterable[Fork]) -> list[str]:
    return [f"[err ] {fork.id[:8]}: {fork.detail}" for fork in forks if fork.detail]


def _fork_document(fork: Fork) -> dict[str, Any]:
    fields = ("id", "sample", "model", "author", "text", "outcome", "detail", "cost_usd")
    calls = [vars(call) | {"arguments": call.arguments} for call in fork.tool_calls]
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


def summary_of(original: Original, overrides: Json) -> str:
    """Of a long text, the words that changed, so that two variants can be told apart."""
    diffs = text_changes(original, overrides)
    said = (
        f"{name}: {_changed_words(diffs[name])}" if name in diffs and name != "tools" else _override(name, value)
        for name, value in overrides.items()
    )
    return "; ".join(said) or "nothing"


def text_changes(original: Original, overrides: Json) -> dict[str, list[Span]]:
    """A diff against the original for each of the system prompt, the messages and the tools that is overridden."""
    before = Overrides.restating(original)
    names = [name for name in ("system_prompt", "user_messages", "tools") if name in overrides]
    return {name: word_diff(_as_text(getattr(before, name)), _as_text(overrides[name])) for name in names}


def _as_text(value: str | list[Json]) -> str:
    if isinstance(value, str):
        return value
    return "\n\n".join(one["content"] if isinstance(one.get("content"), str) else json_for_people(one) for one in value)


def _changed_words(spans: Sequence[Span]) -> str:
    changes = [
        f"{'+' if one.kind == 'added' else '-'}'{one_line(one.text, _BRIEF)}'" for one in spans if one.kind != "same"
    ]
    shown = [*changes[:_MOST_CHANGES], "…"] if len(changes) > _MOST_CHANGES else changes
    return " ".join(shown) or "its spacing"


def _override(name: str, value: Any) -> str:
    match name:
        case "edits":
            return ", ".join(f"'{one_line(e['find'], _BRIEF)}' → '{one_line(e['replace'], _BRIEF)}'" for e in value)
        case "tools":
            return f"tools = {', '.join(tool.get('name', '?') for tool in value) or 'none'}"
    return f"{name} = {one_line(value if isinstance(value, str) else json.dumps(value), _BRIEF)}"
