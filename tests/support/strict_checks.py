"""The tables and the longer checks behind `strict_rules`. A check returns what it found wrong."""

import importlib
import re
from collections import defaultdict
from functools import cache
from itertools import pairwise
from typing import get_args

from typing_extensions import get_type_hints, is_typeddict

from support.strict_requests import CLAUDE, OPENAI, SEAL, blocks_of, sealed

BEFORE_4_6, UP_TO_4_6 = r"claude-(3|\w+-4(-[0-5]|@|-20|$))", r"claude-(3|\w+-4(-[0-6]|@|-20|$))"

# In both tables the first row that matches counts.
MOST_OUTPUT = [
    (CLAUDE, BEFORE_4_6, 64_000),  # Anthropic's published limits.
    (CLAUDE, "", 128_000),
    (OPENAI, r"^gpt-4o", 16_384),  # Logged, and OpenAI's page on GPT-5.1.
    (OPENAI, r"^gpt-4\.1", 32_768),
    (OPENAI, r"^o\d", 100_000),
    (OPENAI, r"^gpt-[56]", 128_000),
    ("deepseek", "", 393_216),  # Logged.
]
EFFORTS = [
    (CLAUDE, r"opus-4-5", "low medium high"),
    (CLAUDE, BEFORE_4_6, ""),  # Anthropic's guide to migrating from extended thinking.
    (CLAUDE, UP_TO_4_6, "low medium high max"),  # A recorded 400.
    (CLAUDE, "", "low medium high xhigh max"),
    (OPENAI, r"^gpt-4", ""),  # OpenAI's reference for ReasoningEffort, "Using GPT-6", and logged.
    (OPENAI, r"^o\d", "low medium high"),
    (OPENAI, r"^gpt-5(-|$)", "minimal low medium high"),
    (OPENAI, r"^gpt-5\.1", "none low medium high"),
    (OPENAI, r"^gpt-5\.[2-5]", "none low medium high xhigh"),
    (OPENAI, r"^gpt-(6-astra|6\.1-sol)", "low medium high xhigh max"),
    (OPENAI, r"^gpt-[56]", "none low medium high xhigh max"),
    ("gemini", r"2\.5-flash", "none minimal low medium high"),  # Gemini's page on OpenAI compatibility.
    ("gemini", r"3\.[78]-flash", "low medium high"),
    ("gemini", r"gemini-4", "low medium high xhigh"),
    ("gemini", "", "minimal low medium high"),
    ("deepseek", "", "minimal low medium high xhigh max ultra"),  # DeepSeek's guide to thinking mode.
    ("xai", r"grok-4\.3", "none low medium high"),  # xAI's guide to reasoning.
    ("xai", r"grok-4\.5", "low medium high"),
    ("xai", r"grok-4(-|$|\.20(?!-multi))", ""),
    ("mistral", r"mistral-(small|medium)-latest", "none high"),  # Recorded; the refusals are logged.
    ("mistral", r"mistral-large-[23]|ministral|codestral", ""),
    ("groq", r"gpt-oss", "low medium high"),  # groq-python's parameters, and recorded.
    ("groq", r"qwen3-32b", "none default"),
    ("groq", r"llama", ""),
    ("ollama", r"^llama|^qwen2", "none"),  # Logged: "does not support thinking".
]


def _row(table, asked):
    return next((row[2] for row in table if asked.provider in row[0].split() and asked.is_model(row[1])), None)


def too_long(asked):
    most = _row(MOST_OUTPUT, asked)
    return most and (asked.limit or 0) > most and f"at most {most}"


def wrong_effort(asked):
    allowed = _row(EFFORTS, asked)
    return allowed is not None and asked.effort not in {None, *allowed.split()} and asked.effort


@cache
def _sdk_fields(module, name):
    """The fields of an official SDK's parameter type, by the value of `type` if it is a union."""
    fields, pending = defaultdict(set), [getattr(importlib.import_module(module), name)]
    for kind in pending:
        if not is_typeddict(kind):
            pending += get_args(kind)
            continue
        hints = get_type_hints(kind)
        for tag in (*get_args(hints.get("type")), None):
            for value in get_args(tag) or [tag]:
                fields[value] |= hints.keys()
    return dict(fields)


def unknown_fields(asked):
    body, part, parts = {
        "anthropic": (
            ("anthropic.types.beta.message_create_params", "MessageCreateParams"),
            ("anthropic.types.beta", "BetaContentBlockParam"),
            asked.blocks,
        ),
        "openai": (("openai.types.chat.completion_create_params", "CompletionCreateParams"), None, []),
        "responses": (
            ("openai.types.responses.response_create_params", "ResponseCreateParams"),
            ("openai.types.responses", "ResponseInputItemParam"),
            asked.turns,
        ),
    }[asked.wire]
    known = _sdk_fields(*body)[None] | {"anthropic_version", "anthropic_beta", "temperature", "top_p", "top_k"}
    unknown = asked.body.keys() - known
    for one in parts:
        unknown |= one.keys() - _sdk_fields(*part).get(one.get("type", "message"), set())
    return sorted(unknown)


def signatures_that_fail(asked):
    failing = []
    for number, turn in enumerate(asked.turns):
        for block in (*blocks_of(turn), *turn.get("reasoning_details", ())):
            if block["type"] in {"thinking", "reasoning.text"}:
                signature, expected = (
                    block.get("signature"),
                    asked.seal(block.get("thinking", block.get("text")), number),
                )
                if not signature or (signature.startswith(SEAL) and signature != expected):
                    failing.append(f"messages.{number}")
    return failing


def is_prefilled(asked):
    """A turn that the provider paused, in its own tool's work, may come last."""
    last = asked.turns[-1]
    return last["role"] == "assistant" and all(block["type"] == "text" for block in blocks_of(last))


def open_objects(asked):
    objects = (one for one in asked.strict_schemas if one.get("type") == "object")
    return [one for one in objects if one.get("additionalProperties") is not False]


def keywords(asked, names):
    return sorted({name for schema in asked.strict_schemas for name in schema.keys() & names.split()})


def items(asked, kind):
    return [item for item in asked.turns if item.get("type") == kind]


def without_their_reasoning(asked):
    """The strict server ends the ids of one response's items alike, if it reasoned."""
    ids = [item.get("id") or "" for item in asked.turns]
    return [one for one in ids if SEAL in one and f"rs_{one[one.index(SEAL) :]}" not in ids]


def reasoning_left_hanging(asked):
    pairs = pairwise([*asked.turns, {"role": "user"}])
    return [one.get("id") for one, after in pairs if one.get("type") == "reasoning" and after.get("role") == "user"]


def foreign_reasoning(asked):
    contents = (item.get("encrypted_content") or "" for item in items(asked, "reasoning"))
    return [one for one in contents if one.startswith(SEAL) and one != sealed(asked.provider)]


def wrong_text_types(asked):
    allowed = {True: {"output_text", "refusal"}, False: {"input_text", "input_image", "input_file"}}
    lists = (turn for turn in asked.turns if "role" in turn and isinstance(turn.get("content"), list))
    return [
        b["type"] for turn in lists for b in turn["content"] if b["type"] not in allowed[turn["role"] == "assistant"]
    ]


def unsigned_calls(asked):
    """Only the first call of each step since the user last spoke is checked."""
    last = max(number for number, turn in enumerate(asked.turns) if turn["role"] == "user")
    firsts = [turn["tool_calls"][0] for turn in asked.turns[last:] if turn.get("tool_calls")]
    accepted = {sealed("gemini"), "skip_thought_signature_validator"}
    signatures = [call.get("extra_content", {}).get("google", {}).get("thought_signature") for call in firsts]
    return [call["function"]["name"] for call, one in zip(firsts, signatures, strict=True) if one not in accepted]


def message_fields(asked, allowed):
    return sorted({name for turn in asked.turns for name in turn.keys() - allowed.split()})


def ids_unlike(pattern):
    return lambda asked: [one for one in asked.call_ids if not re.fullmatch(pattern, one)]


def has_image(turns):
    return any(block["type"] == "image_url" for turn in turns for block in blocks_of(turn))


def asks_logprobs(asked):
    return asked.given("logprobs top_logprobs")
