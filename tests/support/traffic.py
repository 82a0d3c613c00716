"""Real exchanges with hosted models, from the test recordings of pydantic-ai."""

import json
import lzma
from dataclasses import dataclass
from functools import cache

_WIRES = {"messages": "anthropic", "chat": "openai", "responses": "responses"}
_PROVIDERS = {
    "api.anthropic.com": "anthropic",
    "api.openai.com": "openai",
    "openrouter.ai": "openrouter",
    "generativelanguage.googleapis.com": "gemini",
    "api.deepseek.com": "deepseek",
    "api.mistral.ai": "mistral",
    "api.groq.com": "groq",
    "ollama.com": "ollama",
    ".openai.azure.com": "azure",
}


@dataclass(frozen=True, eq=False)
class Exchange:
    cassette: str
    turn: int
    host: str
    format: str
    request: dict
    status: int
    content_type: str
    response: str

    def __repr__(self):
        return f"{self.cassette}#{self.turn}"

    @property
    def wire(self):
        return _WIRES[self.format]

    @property
    def provider(self):
        """None for a host that assay has no name for."""
        return next((name for host, name in _PROVIDERS.items() if self.host.endswith(host)), None)

    @property
    def streamed(self):
        return self.content_type.startswith("text/event-stream")


@cache
def exchanges(shared_data):
    with lzma.open(shared_data / "traffic" / "exchanges.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [Exchange(**json.loads(line)) for line in lines]
