"""What each generation of Claude accepts, so that a bad setting is refused before any spend."""

import re
from dataclasses import dataclass

from assay.config import Sampling
from assay.llm.messages import TOKENS_PER_WORD, Json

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
    def signs_conversation(self) -> bool:
        """Whether its thinking is rejected once anything before it has changed."""
        return self.version >= ((5, 1) if self.family in {"fable", "mythos"} else (5, 5))

    @property
    def capabilities(self) -> Json:
        efforts = ["low", "medium", "high"] if self.adaptive or (self.family, self.version) == ("opus", (4, 5)) else []
        is_early_opus = self.family == "opus" and self.version < (4, 5)
        return {
            "max_output": 128_000 if self.adaptive else 32_000 if is_early_opus else 64_000,
            "thinks_by_default": self.adaptive,
            "thinking_off": self.thinking_off is not None,
            "efforts": efforts + ["xhigh"] * (self.version > (4, 6)) + ["max"] * self.adaptive,
            "sampling_while_thinking": False,
            "temperature": self.version <= (4, 6),
            "forced_tools": not self.signs_conversation or self.family == "haiku",
            "schemas": self.version > (4, 0),
            # Claude 4.7 brought a new tokenizer. The figure is the mean of recorded replies of Opus 4.8.
            "tokens_per_word": 2.1 if self.version > (4, 6) else TOKENS_PER_WORD,
        }

    @property
    def thinking_off(self) -> str | None:
        """The `thinking.type` that turns thinking off, if any does."""
        if self.family in {"fable", "mythos"}:
            return None
        if (self.family, self.version) == ("sonnet", (5, 5)):
            return "between_tools"
        return "disabled" if self.version < (5, 5) or self.family == "haiku" else None

    def objection(self, settings: Sampling) -> str | None:
        """The rules that only Claude has."""
        if settings.temperature is not None and settings.temperature > 1:
            return "takes a temperature from 0 to 1"
        if settings.thinking is False and self.version >= (5, 5) and settings.effort in {"xhigh", "max"}:
            return "turns thinking off only at an effort of high or less"
        if settings.thinking and not self.adaptive and settings.max_tokens and settings.max_tokens <= 1024:
            return "needs max_tokens above 1,024 to think"
        return None
