"""One cap for all the commands that an assistant starts in a conversation."""

import threading
from collections.abc import Callable
from typing import Any

from assay.background import BackgroundCommand
from assay.errors import CostGuardError
from assay.llm.messages import Json


class Allowance:
    """A command holds its own cap of the allowance while it runs, and gives back what it is known not to have spent."""

    def __init__(self, usd: float) -> None:
        self._usd = self._left = usd
        self._held: list[tuple[BackgroundCommand, float]] = []
        self._lock = threading.RLock()

    def start(self, wanted: float, start: Callable[[float], BackgroundCommand]) -> BackgroundCommand:
        """Call `start` with the cap that its command may have, which is `wanted` or whatever less is left."""
        with self._lock:
            if (left := self.left()) <= 0 < wanted:
                waiting = " Commands that are still running hold some of it." if self._held else ""
                raise CostGuardError(f"This conversation's cap of ${self._usd:g} is used up.{waiting} Tell the user.")
            cap = max(0, min(wanted, left))
            command = start(cap)
            self._left -= cap
            self._held.append((command, cap))
            return command

    def left(self) -> float:
        with self._lock:
            for command, cap in list(self._held):
                if not (state := command.state())["running"]:
                    self._held.remove((command, cap))
                    self._left += cap - _most_spent(state, cap)
            return round(self._left, 9)


def _most_spent(state: Json, cap: float) -> float:
    """Nothing if it was refused before it began. Its whole cap if it left no bill, or one with an unknown part."""
    result = state["result"] if isinstance(state["result"], dict) else {}
    if result.keys() == {"error"} and not state["run_ids"] and not any("Sent " in line for line in state["log"]):
        return 0
    pending = [result[key]["at_most_usd"] for key in ("unknown_spend", "left_in_batches") if key in result]
    parts: list[Any] = [result.get("cost_usd"), *pending]
    return cap if None in parts else float(sum(parts))
