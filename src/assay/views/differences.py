"""Word diffs, and two runs side by side."""

import json
import shutil
from collections.abc import Sequence
from itertools import zip_longest
from textwrap import wrap

from assay.engine.journal.traces import Exchange, Trace
from assay.forks.differences import Span, StepPair, align, word_diff
from assay.money import dollars
from assay.text import counted, printable
from assay.views.output import Output

_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_WORDS_AT_EACH_END = {"same": 8, "removed": 20, "added": 20}


def inline_diff(spans: Sequence[Span]) -> str:
    """As `git diff --word-diff` shows it, with the middle of long passages left out."""
    if all(span.kind == "same" for span in spans):
        return "(the same words)"
    pieces = []
    for span in spans:
        words, kept = span.text.split(), _WORDS_AT_EACH_END[span.kind]
        shown = words if len(words) <= 2 * kept + 4 else [*words[:kept], "…", *words[-kept:]]
        pieces.append(_MARKS[span.kind].format(" ".join(shown)))
    return " ".join(pieces)


def show_trace_diff(output: Output, left: Trace, right: Trace, *, brief: bool) -> None:
    steps = align(left, right)
    parting = next((index for index, step in enumerate(steps) if not step.same), len(steps))
    if output.json:
        sides = {
            name: {"id": t.run.id, "status": t.run.status, "output": t.output}
            for name, t in (("left", left), ("right", right))
        }
        parts_at = steps[parting].step if steps[parting:] else None
        output.document(sides | {"parts_at": parts_at, "steps": list(map(_step_document, steps))})
        return

    _columns(output, *(f"Run {t.run.id[:8]}, {t.run.status}\n{t.run.label}" for t in (left, right)))
    if parting == len(steps):
        output.say(f"\nThey share all {counted(len(steps), 'exchange')}.")
    else:
        output.say(f"\nThey share {counted(parting, 'exchange')}, and part at {steps[parting].step}.")
    for step in steps[parting:]:
        output.say(f"\n━━ {step.step}{': shared' * step.same} ━━", "bold")
        if not step.same:
            _columns(output, _side(step.left, brief=brief), _side(step.right, brief=brief))
    before, after = (
        t.output if isinstance(t.output, str) else json.dumps(t.output, ensure_ascii=False) for t in (left, right)
    )
    output.say("\n━━ output ━━", "bold")
    output.say(inline_diff(word_diff(before, after)))


def _side(exchange: Exchange | None, *, brief: bool) -> str:
    if exchange is None:
        return "(no such step)"
    facts = [exchange.id[:8], exchange.author, exchange.outcome, dollars(exchange.full_cost_usd)]
    heading = " · ".join(facts + ["from the fork"] * exchange.replaced)
    if brief or (reply := exchange.reply) is None:
        return heading
    return "\n".join([heading, reply.text, *(f"calls {call.name} {call.raw_arguments}" for call in reply.tool_calls)])


def _columns(output: Output, left: str, right: str) -> None:
    width = max(30, (shutil.get_terminal_size((140, 24)).columns - 3) // 2)
    columns = (
        [row for line in printable(text).splitlines() for row in wrap(line, width) or [""]] for text in (left, right)
    )
    for one, other in zip_longest(*columns, fillvalue=""):
        output.say(f"{one:<{width}} │ {other}".rstrip())


def _step_document(step: StepPair) -> dict[str, object]:
    def side(exchange: Exchange | None) -> dict[str, object] | None:
        if exchange is None:
            return None
        return {"id": exchange.id, "outcome": exchange.outcome, "text": exchange.reply and exchange.reply.text}

    return {"step": step.step, "same": step.same, "left": side(step.left), "right": side(step.right)}
