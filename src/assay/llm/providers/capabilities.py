"""What a model accepts, so that a bad setting is refused before any spend.

The facts come in layers, each over the last: what its service allows any model, the model's row in
`capabilities.json` or its generation of Claude, and `accepts` in assay.toml. What is not known is allowed,
since a request that a provider rejects costs nothing.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import get_args

from assay.config import Effort, MaxTokensField, Sampling
from assay.llm.messages import TOKENS_PER_WORD, Json
from assay.services import SERVICES

FEWEST_TOKENS = 16
"""The lowest limit that the Responses API and OpenAI's thinking models take."""

_FINE_TUNED = re.compile(r"ft:([^:]+):.*")
_DATED = re.compile(r"-(\d{4}-\d\d-\d\d|\d{4})$")
CLAUDE_API_VERSION = "2026-10-21"
CLAUDE_API_VERSION_WITH_TEMPERATURE = "2023-06-01"

CLAUDE_ALIASES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}

_MODEL_ID = re.compile(r"claude-(?P<family>[a-z]+)-(?P<major>\d+)(?:-(?P<minor>\d{1,2})(?!\d))?")


@dataclass(frozen=True)
class Capabilities:
    listed: bool = False
    max_output: int | None = None
    safe_output: int | None = None
    """Where `max_output` is not known: the highest `max_tokens` that is sent unless the user asks for more."""
    fewest_tokens: int = 1
    max_tokens_field: MaxTokensField = "max_tokens"
    obeys_max_tokens: bool | None = None
    """None if that is to be found out from its replies."""
    unlimited_thinking: bool = False
    """Whether `max_tokens` leaves its thinking out."""

    thinking: bool = True
    thinks_by_default: bool = False
    thinking_off: bool = True
    efforts: Sequence[Effort] = get_args(Effort)
    sampling_while_thinking: bool = True
    """Whether it takes a temperature and gives log-probabilities even when it thinks."""

    temperature: bool = True
    logprobs: bool = True
    most_logprobs: int = 20
    tools: bool = True
    forced_tools: bool = True
    tools_in_chat: bool = True
    """False for OpenAI's models that take tools only through the Responses API."""
    schemas: bool = True
    schemas_with_tools: bool = True
    images: bool = True

    responses: bool = False
    """Whether assay's own requests go through OpenAI's Responses API."""
    explicit_cache: bool = False
    """Whether it has OpenAI's cache breakpoints, and charges for writing to the cache."""
    tokens_per_word: float = TOKENS_PER_WORD


def table_row(vendor: str | None, model: str) -> Json | None:
    """The model's row in the table. A dated or fine-tuned model that has none gets that of its base."""
    base = _FINE_TUNED.sub(r"\1", model.removeprefix("models/"))
    return _table().get(f"{vendor}/{base}") or _table().get(f"{vendor}/{_DATED.sub('', base)}")


def routed_row(model: str) -> Json:
    """For a model behind a router or a proxy, which may lift its maker's limits: only what sizes a request."""
    name = model.rpartition("/")[2].partition(":")[0]
    row = next(filter(None, (table_row(service.vendor, name) for service in SERVICES.values() if service.models)), None)
    if row is None:
        return {}
    makers: Json = {name: row[name] for name in ("fewest_tokens", "most_logprobs") if name in row}
    return {"safe_output": row["max_output"], "thinks_by_default": row["thinking"], **makers}


@cache
def _table() -> dict[str, Json]:
    table: dict[str, Json] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return table


@dataclass(frozen=True)
class Claude:
    """One generation of Claude, and what it accepts."""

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
        if self.adaptive:
            efforts += ["xhigh", "max"] if self.version > (4, 6) else ["max"]
        is_early_opus = self.family == "opus" and self.version < (4, 5)
        return {
            "max_output": 128_000 if self.adaptive else 32_000 if is_early_opus else 64_000,
            "thinks_by_default": self.adaptive,
            "thinking_off": self.thinking_off is not None,
            "efforts": efforts,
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
