"""What a model accepts.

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

from assay.config import Effort, MaxTokensField
from assay.llm.messages import TOKENS_PER_WORD, Json

FEWEST_TOKENS = 16
"""The lowest limit that the Responses API and OpenAI's thinking models take."""

_FINE_TUNED = re.compile(r"ft:([^:]+):.*")
_DATED = re.compile(r"-(\d{4}-\d\d-\d\d|\d{4})$")
_VENDORS = ("openai", "google", "deepseek", "x-ai", "mistral")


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


def listed(vendor: str | None, model: str) -> Json | None:
    """The model's row in the table. A dated or fine-tuned model that has none gets that of its base."""
    base = _FINE_TUNED.sub(r"\1", model.removeprefix("models/"))
    return _table().get(f"{vendor}/{base}") or _table().get(f"{vendor}/{_DATED.sub('', base)}")


def by_name_alone(model: str) -> Json:
    """For a model behind a router or a proxy, which may lift its maker's limits: only what sizes a request."""
    name = model.rpartition("/")[2].partition(":")[0]
    row = next(filter(None, (listed(vendor, name) for vendor in _VENDORS)), None)
    if row is None:
        return {}
    makers: Json = {name: row[name] for name in ("fewest_tokens", "most_logprobs") if name in row}
    return {"safe_output": row["max_output"], "thinks_by_default": row["thinking"], **makers}


@cache
def _table() -> dict[str, Json]:
    table: dict[str, Json] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return table
