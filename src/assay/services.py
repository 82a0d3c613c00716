"""The model providers that assay knows by name, and how each departs from its wire format.

To add one that speaks a known format, add a row to `SERVICES`. Nothing else lists them.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

ANTHROPIC, OPENROUTER, OPENAI = "anthropic", "openrouter", "openai-api"

WireFormat = Literal["anthropic", "openai"]
Cloud = Literal["azure", "bedrock", "vertex"]


@dataclass(frozen=True)
class Service:
    title: str
    wire: WireFormat = "openai"
    vendor: str | None = None
    """Its name in the price list and the table of capabilities."""
    on_openrouter: str | None = None
    """What OpenRouter calls it, if that is not its name here."""
    url: str | None = None
    url_variable: str | None = None
    key_variables: tuple[str, ...] = ()
    """The first that is set is used."""
    needs_key: bool = True
    runs_locally: bool = False
    """Whether its models are free, unless they are reached over https or are named as being in its cloud."""
    models: str | None = None
    """The pattern of the names that go here with no provider before them."""
    accepts: dict[str, Any] = field(default_factory=dict)
    """The capabilities of any model here, unless its own row says otherwise."""
    never: dict[str, Any] = field(default_factory=dict)
    """The capabilities that this API lacks, whatever the model could do elsewhere."""
    cloud: Cloud | None = None

    batches: bool = False
    obeys_max_tokens: bool = False
    """Whether its own documentation makes `max_tokens` a hard limit on all that is billed as output."""
    responses: bool = False
    """Whether it serves OpenAI's Responses API."""
    thinking_field: Literal["reasoning_effort", "reasoning", "thinking"] = "reasoning_effort"
    """Where Chat Completions turns thinking on and off."""
    json_mode: bool = False
    """Whether a model that cannot be held to a schema can still be held to JSON."""
    stream_options: bool = True
    """Whether a stream must be asked for its usage. A service that always sends it may reject the field."""
    takes_thinking_back: bool = True
    tool_turns: Literal["reasoning_content", "thought_signature", "short_ids"] | None = None
    """What it demands of every earlier turn that called a tool, even one that another model wrote."""


# A new model may think, and few write less than this.
_NEW_MODEL: dict[str, Any] = {"thinks_by_default": True, "safe_output": 16_384}
_OPENAI_MODEL = _NEW_MODEL | {"max_tokens_field": "max_completion_tokens"}

# Any other `<vendor>/<model>` goes to OpenRouter, where `deepseek/…` and `openai/…` are taken. Hence the `-api`.
SERVICES = {
    ANTHROPIC: Service(
        "Anthropic",
        wire="anthropic",
        vendor="anthropic",
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        batches=True,
        obeys_max_tokens=True,
    ),
    OPENROUTER: Service(
        "OpenRouter",
        vendor="openrouter",
        url="https://openrouter.ai/api/v1",
        url_variable="OPENROUTER_BASE_URL",
        key_variables=("OPENROUTER_API_KEY",),
        accepts={"thinks_by_default": True},
        responses=True,
        thinking_field="reasoning",
    ),
    OPENAI: Service(
        "OpenAI",
        vendor="openai",
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        models=r"gpt-\d|o\d(-|$)",
        accepts=_OPENAI_MODEL,
        batches=True,
        obeys_max_tokens=True,
        responses=True,
    ),
    "gemini-api": Service(
        "Gemini",
        vendor="google",
        on_openrouter="google",
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        url_variable="GEMINI_BASE_URL",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        models="gemini-",
        accepts=_NEW_MODEL | {"schemas_with_tools": False},
        never={"logprobs": False},
        tool_turns="thought_signature",
    ),
    "deepseek-api": Service(
        "DeepSeek",
        vendor="deepseek",
        url="https://api.deepseek.com",
        url_variable="DEEPSEEK_BASE_URL",
        key_variables=("DEEPSEEK_API_KEY",),
        models="deepseek-",
        accepts=_NEW_MODEL,
        never={"schemas": False, "forced_tools": False},
        thinking_field="thinking",
        json_mode=True,
        tool_turns="reasoning_content",
    ),
    "xai-api": Service(
        "xAI",
        vendor="x-ai",
        on_openrouter="x-ai",
        url="https://api.x.ai/v1",
        url_variable="XAI_BASE_URL",
        key_variables=("XAI_API_KEY",),
        models="grok-",
        accepts=_OPENAI_MODEL | {"unlimited_thinking": True},
    ),
    "mistral-api": Service(
        "Mistral",
        vendor="mistral",
        on_openrouter="mistralai",
        url="https://api.mistral.ai/v1",
        url_variable="MISTRAL_BASE_URL",
        key_variables=("MISTRAL_API_KEY",),
        models="(mistral|ministral|magistral|codestral|devstral|pixtral)-",
        never={"logprobs": False},
        json_mode=True,
        stream_options=False,
        tool_turns="short_ids",
    ),
    "groq-api": Service(
        "Groq",
        vendor="groq",
        url="https://api.groq.com/openai/v1",
        url_variable="GROQ_BASE_URL",
        key_variables=("GROQ_API_KEY",),
        accepts={"safe_output": 8_192, "schemas": False, "max_tokens_field": "max_completion_tokens"},
        never={"logprobs": False, "schemas_with_tools": False},
        json_mode=True,
        takes_thinking_back=False,
        batches=True,
    ),
    "ollama-api": Service(
        "Ollama",
        url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        runs_locally=True,
        accepts={"thinks_by_default": True, "forced_tools": False},
    ),
    "azure-api": Service(
        "Azure OpenAI",
        vendor="azure",
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_API_KEY",),
        accepts=_OPENAI_MODEL | {"most_logprobs": 5, "fewest_tokens": 16},
        cloud="azure",
        obeys_max_tokens=True,
        responses=True,
    ),
    "bedrock-api": Service(
        "Amazon Bedrock",
        wire="anthropic",
        vendor="aws",
        url_variable="ANTHROPIC_BEDROCK_BASE_URL",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        needs_key=False,
        never={"schemas": False},
        cloud="bedrock",
        obeys_max_tokens=True,
    ),
    "vertex-api": Service(
        "Google Vertex AI",
        wire="anthropic",
        vendor="google",
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        needs_key=False,
        never={"schemas": False},
        cloud="vertex",
        obeys_max_tokens=True,
    ),
}

# A server of the user's own is taken at its word, and found out when the first batch is offered.
COMPATIBLE: dict[str, Service] = {
    "openai": Service("an OpenAI-compatible server", batches=True),
    "anthropic": Service("an Anthropic-compatible server", wire="anthropic", batches=True),
}


def maker_of(model: str) -> str | None:
    """The provider that a name like gemini-2.5-flash goes to."""
    makers = (name for name, one in SERVICES.items() if one.models and re.match(one.models, model))
    return None if "/" in model else next(makers, None)
