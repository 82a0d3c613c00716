"""What each generation of Claude accepts, so that a bad setting is refused before any spend."""

import re
from dataclasses import dataclass

from assay.config import Sampling

API_VERSION = "2026-10-21"
API_VERSION_WITH_TEMPERATURE = "2023-06-01"

ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}

_MODEL_ID = re.compile(r"claude-(?P<family>[a-z]+)-(?P<major>\d+)(?:-(?P<minor>\d{1,2})(?!\d))?")


@dataclass(frozen=True)
class Claude:
    family: str
    version: tuple[int, int]

    @staticmethod
    def named(model_id: str) -> "Claude | None":
        match = _MODEL_ID.match(model_id)
        return Claude(match["family"], (int(match["major"]), int(match["minor"] or 0))) if match else None

    @property
    def adaptive(self) -> bool:
        return self.version >= (4, 6)

    @property
    def max_output(self) -> int:
        return 128_000 if self.adaptive else 64_000

    @property
    def thinking_off(self) -> str | None:
        """The `thinking.type` that turns thinking off, if any does."""
        if self.family in {"fable", "mythos"}:
            return None
        if (self.family, self.version) == ("sonnet", (5, 5)):
            return "between_tools"
        return "disabled" if self.version < (5, 5) or self.family == "haiku" else None

    def objection(self, settings: Sampling) -> str | None:
        if settings.temperature is not None:
            if self.version > (4, 6):
                return "takes no temperature; Claude 4.6, as in claude-sonnet-4-6, is the last generation that does"
            if settings.thinking and settings.temperature != 1:
                return "takes a temperature other than 1 only with thinking off"
            if settings.temperature > 1:
                return "takes a temperature from 0 to 1"
        if settings.effort == "minimal":
            return "takes an effort of low, medium, high, xhigh or max"
        if settings.effort and not self.adaptive and self.family != "opus":
            return "takes no effort setting"
        if settings.thinking is False:
            if self.thinking_off is None:
                return (
                    "cannot turn thinking off; a lower effort makes it think less, and claude-sonnet-4-6 need not think"
                )
            if self.version >= (5, 5) and settings.effort in {"xhigh", "max"}:
                return "turns thinking off only at an effort of high or less"
        if settings.max_tokens and settings.max_tokens > self.max_output:
            return f"writes at most {self.max_output:,} tokens, not {settings.max_tokens:,}"
        if settings.thinking and not self.adaptive and (settings.max_tokens or self.max_output) <= 1024:
            return "needs max_tokens above 1,024 to think"
        return None
