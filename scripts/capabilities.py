"""Rewrites src/assay/llm/providers/capabilities.json from the model list in the newest LiteLLM.

LiteLLM keeps that list current, but its package is 58 MB, so assay carries the few facts that it needs.
Claude is left out: its rules follow from its generation, which also covers models that are not listed yet.
"""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from assay.config import Effort
from assay.llm.providers.capabilities import FEWEST_TOKENS

TABLE = Path(__file__).parents[1] / "src" / "assay" / "llm" / "providers" / "capabilities.json"
VENDORS = {
    "openai": "openai",
    "gemini": "google",
    "deepseek": "deepseek",
    "xai": "x-ai",
    "mistral": "mistral",
    "groq": "groq",
}

# What the list does not say, from each vendor's own API reference: (vendor, pattern of the model's name, facts).
ADDITIONS: list[tuple[str, str, dict[str, Any]]] = [
    ("google", r"gemini-2\.5-flash", {"thinking_off": True}),
    ("google", r"gemini-2\.5-flash-lite", {"thinks_by_default": False}),
    ("deepseek", r"deepseek-(flash|v[4-9])", {"thinking_off": True}),
    ("deepseek", r"deepseek-reasoner", {"tools": True}),
    ("x-ai", r"grok-[4-9]", {"efforts": ["low", "medium", "high"], "logprobs": False}),
    ("x-ai", r"grok-(4\.20|code|build-0)", {"efforts": []}),
    ("x-ai", r"grok-4\.3", {"thinking_off": True}),
    ("mistral", r"(?!magistral|zai|glm|mistral-large)", {"thinks_by_default": False}),
    ("openai", r"o\d", {"efforts": ["low", "medium", "high"]}),
    ("openai", r"gpt-5\.[2-5](?!.*-pro)", {"efforts": ["low", "medium", "high", "xhigh"]}),
    ("openai", r"gpt-(5\.[6-9]|[6-9])", {"tools_in_chat": False}),
    ("openai", r"gpt-5-chat", {"thinking": False, "thinks_by_default": False, "sampling_while_thinking": True}),
    ("groq", r"qwen/", {"thinking_off": True}),
    ("groq", r"openai/gpt-oss", {"efforts": ["low", "medium", "high"]}),
]


def newest_list() -> tuple[str, dict[str, Any]]:
    with TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder, "litellm"]
        subprocess.run(download, check=True)
        [wheel] = Path(folder).iterdir()
        listed = zipfile.Path(wheel, "litellm/model_prices_and_context_window_backup.json").read_text()
        return wheel.name.split("-")[1], json.loads(listed)


def facts(vendor: str, name: str, listed: dict[str, Any]) -> dict[str, Any]:
    thinks, levels = bool(listed.get("supports_reasoning")), listed.get("reasoning_effort_levels")
    row: dict[str, Any] = {
        "max_output": listed.get("max_output_tokens"),
        "tools": listed.get("supports_function_calling"),
        "schemas": bool(listed.get("supports_response_schema")),
        "images": bool(listed.get("supports_vision")),
        "temperature": listed.get("supports_sampling_params"),
        "thinking": thinks,
        "thinks_by_default": thinks and listed.get("default_reasoning_effort") != "none",
        "explicit_cache": listed.get("supports_prompt_cache_breakpoint"),
    }
    if thinks:
        refused = {effort for effort in get_args(Effort) if listed.get(f"supports_{effort}_reasoning_effort") is False}
        refused |= {"max"} if "xhigh" in refused else set()
        if vendor == "google":
            refused |= {"max"} if listed.get("supports_xhigh_reasoning_effort") else {"xhigh", "max"}
        row["efforts"] = [one for one in get_args(Effort) if one not in refused and one in (levels or [one])]
        row["thinking_off"] = bool(listed.get("supports_none_reasoning_effort")) or "none" in (levels or ())
    if vendor == "openai":
        row["responses"] = not re.search("audio|search-(preview|api)|gpt-3|gpt-oss", name)
        row |= {"sampling_while_thinking": False, "most_logprobs": 5, "fewest_tokens": FEWEST_TOKENS} if thinks else {}
    for its_vendor, pattern, more in ADDITIONS:
        row |= more if its_vendor == vendor and re.match(pattern, name) else {}
    return {key: value for key, value in row.items() if value is not None}


def main() -> None:
    version, models = newest_list()
    rows = {}
    for key, listed in models.items():
        provider = listed.get("litellm_provider")
        if provider in VENDORS and listed.get("mode") in {"chat", "responses"} and listed.get("max_output_tokens"):
            name = key.removeprefix(f"{provider}/")
            if not name.startswith("ft:"):
                rows[f"{VENDORS[provider]}/{name}"] = facts(VENDORS[provider], name, listed)
    source = f"Written by scripts/capabilities.py from the model list of LiteLLM {version} (MIT licence)."
    lines = [f"{json.dumps(name)}: {json.dumps(row)}" for name, row in [("", source), *sorted(rows.items())]]
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
