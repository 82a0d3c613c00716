"""Word diffs, and two runs side by side."""

import json
import shutil
from collections.abc import Sequence
from functools import partial
from itertools import dropwhile, zip_longest
from textwrap import wrap

from assay.engine.journal.traces import Exchange, Trace
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.forks.differences import Span, StepPair, align, word_diff
from assay.money import dollars
from assay.text import counted, printable, words_as_written
from assay.views.layout import cell_lines, padded
from assay.views.output import Output

_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_WORDS_AT_EACH_END = {"same": 8, "removed": 20, "added": 20}


def inline_diff(spans: Sequence[Span]) -> str:
    """As `git diff --word-diff` shows it, with the middle of long passages left out."""
    if all(span.kind == "same" for span in spans):
        return "(the same words)"
    pieces = []
    for span in spans:
        words, kept = words_as_written(span.text), _WORDS_AT_EACH_END[span.kind]
        shown = words if len(words) <= 2 * kept + 4 else [*words[:kept], "… ", *words[-kept:]]
        pieces.append(_MARKS[span.kind].format("".join(shown)))
    return " ".join(pieces)


def two_runs(lab: Lab, run_id: str, other_id: str | None) -> tuple[Trace, Trace]:
    """That run and the other or, with no other, its parent and then that run. An exchange stands for its whole run."""
    run = lab.trace(run_id).run
    if not (other_id or run.branch_exchange_id):
        raise UsageError(f"Run {run.id[:8]} is not a branch. Name a second run to compare it with.")
    left, right = (run.id, other_id) if other_id else (run.branch_exchange_id or "", run.id)
    return lab.trace(lab.trace(left).run.id), lab.trace(lab.trace(right).run.id)


def comparison_document(left: Trace, right: Trace) -> dict[str, object]:
    steps = align(left, right)
    sides = {"left": left, "right": right}
    return {
        **{name: {"id": one.run.id, "status": one.run.status, "output": one.output} for name, one in sides.items()},
        "parts_at": next((step.step for step in steps if not step.same), None),
        "steps": list(map(_step_document, steps)),
    }


def shared_note(steps: Sequence[StepPair]) -> str:
    for count, step in enumerate(steps):
        if not step.same:
            return f"They share {counted(count, 'exchange')}, and part at {step.step}."
    return f"They share all {counted(len(steps), 'exchange')}."


def exchange_facts(exchange: Exchange) -> str:
    facts = [exchange.id[:8], exchange.author, exchange.outcome, dollars(exchange.full_cost_usd)]
    return " · ".join([*facts, "from the fork"] if exchange.replaced else facts)


def show_side_by_side(output: Output, left: Trace, right: Trace, *, brief: bool) -> None:
    steps = align(left, right)
    _columns(output, *(f"Run {t.run.id[:8]}, {t.run.status}\n{t.run.label}" for t in (left, right)))
    output.say(f"\n{shared_note(steps)}")
    for step in dropwhile(lambda step: step.same, steps):
        output.say(f"\n━━ {step.step}{': shared' if step.same else ''} ━━", "bold")
        if not step.same:
            _columns(output, _side(step.left, brief=brief), _side(step.right, brief=brief))
    before, after = (
        t.output if isinstance(t.output, str) else json.dumps(t.output, ensure_ascii=False) for t in (left, right)
    )
    output.say("\n━━ output ━━", "bold")
    output.say(inline_diff(word_diff(before, after)))
    ending = "Their outputs are the same." if left.output == right.output else "Their outputs differ."
    output.show_answer = partial(output.say, f"\n{shared_note(steps)} {ending}", "bold")
    output.next_step = f"To read the second in full: assay trace {right.run.id[:8]}"


def _side(exchange: Exchange | None, *, brief: bool) -> str:
    if exchange is None:
        return "(no such step)"
    heading = exchange_facts(exchange)
    if brief or (reply := exchange.reply) is None:
        return heading
    return "\n".join([heading, reply.text, *(f"calls {call.name} {call.raw_arguments}" for call in reply.tool_calls)])


def _columns(output: Output, left: str, right: str) -> None:
    width = max(30, (shutil.get_terminal_size((140, 24)).columns - 3) // 2)
    lines, pad = (cell_lines, padded) if output.is_terminal else (wrap, str.ljust)
    columns = (
        [row for line in printable(text).expandtabs().splitlines() for row in lines(line, width) or [""]]
        for text in (left, right)
    )
    for one, other in zip_longest(*columns, fillvalue=""):
        output.say(f"{pad(one, width)} │ {other}".rstrip(), verbatim=True)


def _step_document(step: StepPair) -> dict[str, object]:
    def side(exchange: Exchange | None) -> dict[str, object] | None:
        if exchange is None:
            return None
        return {"id": exchange.id, "outcome": exchange.outcome, "text": exchange.reply and exchange.reply.text}

    return {"step": step.step, "same": step.same, "left": side(step.left), "right": side(step.right)}
