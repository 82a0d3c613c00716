"""A request as a hosted provider sees it, whichever format it is in. It shares no code with assay."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property

from support.server import turns_of

CLAUDE, OPENAI = "anthropic bedrock vertex", "openai azure"
SEAL = "sealed-"
"""Starts the signatures that the strict server makes. Recorded ones cannot be checked."""

_THINKING = {"thinking", "redacted_thinking"}
# Models that think when the request does not mention it. Source: each provider's guide to thinking.
_THINK_UNASKED = re.compile(
    r"claude-\w+-5|\bo\d|gpt-5(-|$|\.[56])|gpt-6|gpt-oss|gemini-(?!2\.0|2\.5-flash-lite)|deepseek-(?!chat)"
    r"|grok-(?!.*non-reasoning)|magistral|qwen3|kimi"
)


@dataclass(frozen=True)
class Asked:
    provider: str
    wire: str
    model: str
    body: dict
    version: str | None = None  # Of Anthropic's API.

    def at(self, path):
        """The value at a dotted path in the body, or None."""
        value = self.body
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def first(self, *paths):
        return next((value for path in paths if (value := self.at(path)) is not None), None)

    def given(self, names):
        return [name for name in names.split() if self.at(name) is not None]

    def is_model(self, pattern):
        return bool(re.search(pattern, self.model))

    @property
    def turns(self):
        return turns_of(self.body)

    def by(self, role):
        return [turn for turn in self.turns if turn.get("role") == role]

    @cached_property
    def blocks(self):
        return [block for turn in self.turns for block in blocks_of(turn)]

    @property
    def limit(self):
        return self.first("max_tokens", "max_completion_tokens", "max_output_tokens")

    @property
    def effort(self):
        return self.first("reasoning_effort", "reasoning.effort", "output_config.effort")

    @property
    def thinks(self):
        switch = self.first("thinking.type", "reasoning.enabled")
        if switch in {"disabled", "between_tools", False} or self.effort == "none":
            return False
        return bool(switch or (self.effort and self.wire != "anthropic") or _THINK_UNASKED.search(self.model))

    @property
    def answer_format(self):
        stated = self.first("response_format", "text.format", "output_config.format") or {}
        return stated | stated.get("json_schema", {})

    @property
    def strict_schemas(self):
        """Those that the provider must compile, each followed by all the schemas within it."""
        tools = [tool.get("function", tool) for tool in self.body.get("tools") or ()]
        roots = [tool.get("parameters") or tool.get("input_schema") for tool in tools if tool.get("strict")]
        if self.wire == "anthropic" or self.answer_format.get("strict"):
            roots.append(self.answer_format.get("schema"))
        return [schema for root in roots for schema in _within(root)]

    @property
    def forces_a_tool(self):
        choice = self.at("tool_choice.type") or self.at("tool_choice")
        return choice in {"any", "tool", "required", "function"}

    @property
    def call_ids(self):
        return [one for turn in self.turns for one in calls_in(turn)]

    @property
    def unpaired_calls(self):
        """Calls with no result, and results of no call. A Chat or Messages result must come at once."""
        waiting, unpaired = [], []
        for turn in self.turns:
            for answered in (results := _results_in(turn)):
                waiting.remove(answered) if answered in waiting else unpaired.append(answered)
            if self.wire == "anthropic" or (self.wire == "openai" and not results):
                unpaired, waiting = unpaired + waiting, []
            waiting += calls_in(turn)
        searches = [turn.get("call_id") for turn in self.turns if turn.get("type") == "tool_search_call"]
        return [one for one in unpaired + waiting if one not in searches]

    def seal(self, thinking, turn=None):
        """A signature for thinking in the turn of this index, which covers all that came before it."""
        earlier = [
            [one["role"], [_bare(block) for block in blocks_of(one) if block["type"] not in _THINKING], calls_in(one)]
            for one in self.turns[:turn]
        ]
        system = list(map(_bare, blocks_of({"content": self.body.get("system")})))
        covered = [system, list(map(_bare, self.body.get("tools") or ())), earlier]
        # Only Fable 5.1 and the 5.5 models on bind thinking to its conversation.
        bound = self.is_model(r"fable-5[-.][1-9]|-5[-.][5-9]")
        return sealed([thinking, bound and covered])


def sealed(value):
    return SEAL + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def blocks_of(turn):
    content = turn.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def calls_in(turn):
    if turn.get("type") == "function_call":
        return [turn["call_id"]]
    calls = turn.get("tool_calls") or [block for block in blocks_of(turn) if block["type"] == "tool_use"]
    return [call["id"] for call in calls]


def _results_in(turn):
    if turn.get("role") == "tool" or turn.get("type") == "function_call_output":
        return [turn.get("call_id", turn.get("tool_call_id"))]
    return [block["tool_use_id"] for block in blocks_of(turn) if block["type"] == "tool_result"]


def _bare(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


def _within(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    named = [one for key in ("properties", "$defs") for one in schema.get(key, {}).values()]
    listed = [one for key in ("anyOf", "oneOf", "allOf", "prefixItems") for one in schema.get(key, ())]
    for inner in (*named, *listed, schema.get("items"), schema.get("additionalProperties")):
        yield from _within(inner)
