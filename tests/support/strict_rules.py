"""What hosted providers reject, from their documentation, their SDKs and the errors that their users report.

No rule comes from assay's code. `owner/repo#n` is on GitHub, and "logged" means that the provider's
own error message was found in several public repositories.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from support import strict_checks as checks
from support.strict_checks import BEFORE_4_6, UP_TO_4_6
from support.strict_requests import CLAUDE, OPENAI, Asked, blocks_of

ALL = f"{CLAUDE} {OPENAI} openrouter gemini deepseek xai mistral groq ollama"
REASONING = r"^(o\d|gpt-[5-9])"
FROM_5_5 = r"(opus|sonnet)-5-[5-9]"
# mistralai/client-python's ChatCompletionRequest, and recorded.
MISTRAL_FIELDS = """model messages temperature top_p max_tokens stream stop random_seed metadata response_format tools
tool_choice presence_penalty frequency_penalty n prediction parallel_tool_calls prompt_mode reasoning_effort
safe_prompt guardrails prompt_cache_key"""
# The anthropic SDK's transform_schema takes these out.
NOT_IN_CLAUDE_SCHEMAS = """oneOf minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength
maxItems uniqueItems discriminator"""


@dataclass(frozen=True)
class Rule:
    providers: str
    broken: Callable[[Asked], object]
    message: str
    wire: str | None = None
    models: str = ""
    status: int = 400

    def applies_to(self, asked):
        in_scope = asked.provider in self.providers.split() and self.wire in {None, asked.wire}
        return in_scope and asked.is_model(self.models)


def broken_rules(asked):
    """By name, with what each found."""
    return {name: found for name, rule in RULES.items() if rule.applies_to(asked) and (found := rule.broken(asked))}


RULES = {
    "limit too high": Rule(ALL, checks.too_long, "max_tokens is too large"),
    "effort": Rule(ALL, checks.wrong_effort, "This model does not support effort level"),
    # Logged for OpenAI and Anthropic, and recorded for DeepSeek. A stored conversation has its own calls.
    "unpaired call": Rule(
        f"{CLAUDE} {OPENAI} deepseek",
        lambda a: not a.given("previous_response_id conversation") and a.unpaired_calls,
        "No tool output found for tool call",
    ),
    # The parameter types of the two official SDKs.
    "unknown field": Rule(f"{CLAUDE} {OPENAI}", checks.unknown_fields, "Unknown parameter"),
    # Both SDKs close every object before they send a schema.
    "open object": Rule(f"{CLAUDE} {OPENAI}", checks.open_objects, "'additionalProperties' must be false"),
    # Anthropic: its guides to versions, thinking, preserved thinking and caching, and its migration guides.
    "claude schema": Rule(
        CLAUDE, lambda a: checks.keywords(a, NOT_IN_CLAUDE_SCHEMAS), "Schema keyword is not supported"
    ),
    "claude sampling": Rule(
        CLAUDE,
        lambda a: (a.version == "2026-10-21" or not a.is_model(UP_TO_4_6)) and a.given("temperature top_p top_k"),
        "Sampling parameters are not supported",
    ),
    "thinking budget": Rule(
        CLAUDE,
        lambda a: (n := a.at("thinking.budget_tokens")) and not (a.is_model(UP_TO_4_6) and 1024 <= n < a.limit),
        "thinking.budget_tokens must be from 1024 to below max_tokens, on a model that takes it",
    ),
    "adaptive thinking": Rule(
        CLAUDE, lambda a: a.at("thinking.type") == "adaptive", "adaptive thinking is not supported", models=BEFORE_4_6
    ),
    "thinking off": Rule(
        CLAUDE, lambda a: a.at("thinking.type") == "disabled", "thinking cannot be disabled", models=f"{FROM_5_5}|fable"
    ),
    "forced tool": Rule(CLAUDE, lambda a: a.forces_a_tool, "tool_choice cannot force a tool", models=FROM_5_5),
    "prefill": Rule(
        CLAUDE,
        lambda a: not a.is_model(BEFORE_4_6) and checks.is_prefilled(a),
        "This model does not support assistant message prefill",
    ),
    "signature": Rule(
        f"{CLAUDE} openrouter",
        checks.signatures_that_fail,
        "Invalid `signature` in `thinking` block: it is bound to a different conversation",
        models="claude",
    ),
    "cache marks": Rule(
        CLAUDE,
        lambda a: json.dumps(a.body).count('"cache_control": {') > 4,
        "A maximum of 4 blocks with cache_control may be provided",
    ),
    # Logged, both.
    "blank text": Rule(
        CLAUDE,
        lambda a: not all(map(blocks_of, a.by("user"))) or any(not b.get("text", "x").strip() for b in a.blocks),
        "text content blocks must contain non-whitespace text",
    ),
    "claude call id": Rule(CLAUDE, checks.ids_unlike(r"[a-zA-Z0-9_-]+"), "tool_use.id: String should match pattern"),
    # The anthropic SDK's clients for the two clouds, and Anthropic's pages on them.
    "cloud body": Rule(
        "bedrock vertex",
        lambda a: a.given("model stream" if a.provider == "bedrock" else "model"),
        "Extra inputs are not permitted",
    ),
    "cloud version": Rule(
        "bedrock vertex",
        lambda a: (
            a.version not in {"2026-10-21", {"bedrock": "bedrock-2023-05-31"}.get(a.provider, "vertex-2023-10-16")}
        ),
        "anthropic_version is missing or invalid",
    ),
    "bedrock version": Rule("bedrock", lambda a: a.version == "2026-10-21", "Invalid API version", models=UP_TO_4_6),
    # Anthropic's page on the web search tool.
    "bedrock search": Rule(
        "bedrock",
        lambda a: any(tool.get("type", "").startswith("web_search") for tool in a.at("tools") or ()),
        "tool type not supported",
    ),
    # anthropics/anthropic-sdk-python#1759, vercel/ai#14773.
    "bedrock schema": Rule(
        "bedrock", lambda a: a.given("output_config.format"), "Extra inputs are not permitted", models=r"opus-4-[78]"
    ),
    # OpenAI: its SDK, "Using GPT-6", and logged.
    "strict schema": Rule(OPENAI, lambda a: checks.keywords(a, "oneOf"), "Invalid schema: not permitted"),
    "optional property": Rule(
        OPENAI,
        lambda a: [
            name
            for one in a.strict_schemas
            for name in one.get("properties", ())
            if name not in one.get("required", ())
        ],
        "'required' must include every key in properties",
    ),
    "described reference": Rule(
        OPENAI,
        lambda a: [one for one in a.strict_schemas if "$ref" in one and one.keys() - {"$ref", "$defs"}],
        "$ref cannot have keywords",
    ),
    "schema root": Rule(
        OPENAI,
        lambda a: a.answer_format.get("strict") and a.answer_format["schema"].get("type") != "object",
        "schema must be a JSON Schema of 'type: \"object\"'",
    ),
    "sampling while reasoning": Rule(
        OPENAI,
        lambda a: a.thinks and (checks.asks_logprobs(a) or a.at("temperature") not in {None, 1}),
        "temperature and logprobs are not supported with this model",
        models=REASONING,
    ),
    "temperature range": Rule(OPENAI, lambda a: not 0 <= (a.at("temperature") or 0) <= 2, "Invalid 'temperature'"),
    "many logprobs": Rule(
        OPENAI,
        lambda a: (a.at("top_logprobs") or 0) > (5 if a.provider == "azure" or a.is_model(r"^gpt-5") else 20),
        "Invalid value for 'top_logprobs': must be less than or equal to 5",
        wire="openai",
    ),
    "cache options": Rule(
        OPENAI,
        lambda a: '"prompt_cache_breakpoint"' in json.dumps(a.body) or a.given("prompt_cache_options"),
        "prompt cache breakpoints are not supported with this model",
        models=r"^(o\d|gpt-4|gpt-5(-|$|\.[1-5]))",
    ),
    "max_tokens": Rule(OPENAI, lambda a: a.given("max_tokens"), "Use 'max_completion_tokens'", "openai", REASONING),
    "one token": Rule(OPENAI, lambda a: a.limit == 1, "Could not finish the message", "openai", REASONING),
    # BerriAI/litellm#34569.
    "tools in chat": Rule(
        OPENAI,
        lambda a: a.at("tools") and a.effort != "none",
        "Function tools with reasoning_effort are not supported in /v1/chat/completions",
        wire="openai",
        models=r"^gpt-(5\.6|6)",
    ),
    "long call id": Rule(OPENAI, checks.ids_unlike(r".{1,40}"), "Expected a string with maximum length 40", "openai"),
    "image from a tool": Rule(
        OPENAI,
        lambda a: checks.has_image(a.by("tool")),
        "Image URLs are only allowed for messages with role 'user'",
        "openai",
    ),
    "under sixteen": Rule(OPENAI, lambda a: (a.limit or 16) < 16, "Expected a value >= 16", "responses"),
    "text type": Rule(OPENAI, checks.wrong_text_types, "Invalid value for a content's type", "responses"),
    # pydantic/pydantic-ai#2865.
    "nothing to encrypt": Rule(
        OPENAI,
        lambda a: "reasoning.encrypted_content" in (a.at("include") or ()),
        "Encrypted content is not supported with this model",
        models=r"^gpt-4",
    ),
    "reasoning not stored": Rule(
        OPENAI,
        lambda a: (
            a.at("store") is False and [one for one in checks.items(a, "reasoning") if not one.get("encrypted_content")]
        ),
        "Items are not persisted when `store` is set to false",
        status=404,
    ),
    "reasoning dropped": Rule(OPENAI, checks.without_their_reasoning, "provided without its required 'reasoning' item"),
    "reasoning alone": Rule(OPENAI, checks.reasoning_left_hanging, "provided without its required following item"),
    "foreign reasoning": Rule(OPENAI, checks.foreign_reasoning, "The encrypted content could not be verified"),
    # openstory-so/openstory#1318. Few models but OpenAI's list this parameter.
    "no endpoints": Rule(
        "openrouter",
        lambda a: a.at("provider.require_parameters") and a.given("max_completion_tokens"),
        "No endpoints found that can handle the requested parameters",
        models=r"^(?!openai/)",
        status=404,
    ),
    # OpenAI's own error, passed on. Logged.
    "under sixteen upstream": Rule(
        "openrouter", lambda a: (a.limit or 16) < 16, "Expected a value >= 16", models=r"^openai/gpt-[56]"
    ),
    # Gemini: its page on thought signatures, openai/openai-agents-python#2155, and logged.
    "thought signature": Rule(
        "gemini", checks.unsigned_calls, "Function call is missing a thought_signature", models=r"gemini-[3-9]"
    ),
    "gemini field": Rule("gemini", checks.asks_logprobs, "Invalid JSON payload received. Unknown name"),
    "gemini tools and schema": Rule(
        "gemini",
        lambda a: a.at("tools") and a.answer_format,
        "Function calling with a response mime type is unsupported",
        models=r"gemini-2",
    ),
    # DeepSeek: its guides to thinking mode and JSON output, presenton/presenton#676, XiaomiMiMo/MiMo-Code#2068.
    "reasoning_content": Rule(
        "deepseek",
        lambda a: (
            a.thinks and a.at("tools") and any(turn.get("reasoning_content") is None for turn in a.by("assistant"))
        ),
        "The reasoning_content in the thinking mode must be passed back to the API",
        wire="openai",
    ),
    "deepseek schema": Rule(
        "deepseek", lambda a: a.given("response_format.json_schema"), "This response_format type is unavailable now"
    ),
    "json unmentioned": Rule(
        f"{OPENAI} deepseek",
        lambda a: (
            a.answer_format.get("type") == "json_object"
            and "json" not in json.dumps([a.turns, a.at("instructions")]).lower()
        ),
        "Prompt must contain the word 'json' in some form",
    ),
    "deepseek forced tool": Rule(
        "deepseek", lambda a: a.thinks and a.forces_a_tool, "Thinking mode does not support this tool_choice", "openai"
    ),
    "deepseek image": Rule(
        "deepseek", lambda a: checks.has_image(a.turns), "unknown variant `image_url`", models=r"v4-pro"
    ),
    # xAI's reference for chat completions.
    "xai stop": Rule(
        "xai",
        lambda a: a.thinks and a.given("stop presence_penalty frequency_penalty"),
        "Argument not supported on this model",
    ),
    # editor-code-assistant/eca#231, avante-corp/avante.nvim#2347.
    "mistral field": Rule(
        "mistral",
        lambda a: (
            sorted(a.body.keys() - MISTRAL_FIELDS.split())
            + checks.message_fields(a, "role content tool_calls tool_call_id name prefix")
        ),
        "Extra inputs are not permitted",
        status=422,
    ),
    # pydantic/pydantic-ai#3733.
    "mistral call id": Rule(
        "mistral", checks.ids_unlike(r"[a-zA-Z0-9]{9}"), "Tool call id must be a-z, A-Z, 0-9, with a length of 9"
    ),
    # mistralai/mistral-common#169.
    "user after tool": Rule(
        "mistral",
        lambda a: ("tool", "user") in pairwise(turn["role"] for turn in a.turns),
        "Unexpected role 'user' after role 'tool'",
    ),
    # Logged.
    "empty turn": Rule(
        "mistral",
        lambda a: any(not (turn.get("content") or turn.get("tool_calls")) for turn in a.by("assistant")),
        "Assistant message must have either content or tool_calls, but not none",
    ),
    # Groq's page on OpenAI compatibility, janhq/jan#8136, and logged.
    "groq field": Rule(
        "groq",
        lambda a: checks.asks_logprobs(a) + checks.message_fields(a, "role content tool_calls tool_call_id reasoning"),
        "property is unsupported",
    ),
    "groq schema": Rule(
        "groq",
        lambda a: a.given("response_format.json_schema"),
        "This model does not support response format `json_schema`",
        models=r"llama-3",
    ),
    "groq tools and schema": Rule(
        "groq", lambda a: a.at("tools") and a.answer_format, "json mode cannot be combined with tool/function calling"
    ),
}
