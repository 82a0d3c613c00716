"""What was paid and what was saved, in words and as JSON."""

from typing import Any, NamedTuple, get_args

from assay.engine.spending.spend import Means, Spend
from assay.money import ZERO, dollars
from assay.text import counted
from assay.views.output import Output


class Tally(NamedTuple):
    """What became of a command's runs, or of a fork's samples."""

    done: int
    failed: int
    left: int
    skipped: int


def show_bill(output: Output, tally: Tally, spend: Spend) -> None:
    """A terminal is told only of the savings that there were."""
    at_a_terminal = output.is_terminal
    others = {"failed": tally.failed, "left to do": tally.left}
    others["already done" if at_a_terminal else "skipped"] = tally.skipped
    counts = ", ".join([f"{tally.done:,} done", *(f"{n:,} {name}" for name, n in others.items() if n)])
    savings = [_saving(spend, means) for means in get_args(Means) if spend.saved_by(means) != 0 or not at_a_terminal]
    saved = f" Saved {', '.join(savings)}." if savings else ""
    bill = f"{counts}. Sent {counted(spend.requests, 'request')}; {paid(spend)}.{saved}"
    output.say(bill, None if output.show_answer else "bold")


def paid(spend: Spend) -> str:
    parts = [f"paid {dollars(spend.known)}"] if spend.cost is not None or spend.known else []
    if spend.unpriced_requests:
        parts.append(f"{counted(spend.unpriced_requests, 'request')} at an unknown price")
    if spend.unknown_requests:
        parts.append(
            f"up to {dollars(spend.unknown_at_most)} for {counted(spend.unknown_requests, 'request')} "
            "of unknown outcome or cost"
        )
    if spend.uncollected_requests:
        owed = "an unknown amount" if spend.uncollected_unpriced else f"up to {dollars(spend.uncollected_at_most)}"
        parts.append(f"{owed} is to come for {counted(spend.uncollected_requests, 'request')} left in a batch")
    return ", and ".join(parts)


def paid_briefly(spend: Spend) -> str:
    return f"{dollars(spend.known)}+?" if spend.unknown_requests else dollars(spend.cost)


def spend_document(spend: Spend) -> dict[str, Any]:
    unknown = spend.unknown_requests + spend.unpriced_requests
    at_most = None if spend.unpriced_requests else spend.unknown_at_most
    return {
        "cost_usd": spend.cost,
        "requests": spend.requests,
        "unknown_spend": {"requests": unknown, "at_most_usd": at_most},
    }


def bill_document(spend: Spend) -> dict[str, Any]:
    owed = None if spend.uncollected_unpriced else spend.uncollected_at_most
    return spend_document(spend) | {
        "saved_usd": {means: spend.saved_by(means) for means in get_args(Means)},
        "left_in_batches": {"requests": spend.uncollected_requests, "at_most_usd": owed},
    }


def _saving(spend: Spend, means: Means) -> str:
    if (amount := spend.saved_by(means)) is None:
        return f"an unknown amount by {means}"
    return f"{'-' if amount < ZERO else ''}{dollars(abs(amount))} by {means}"
