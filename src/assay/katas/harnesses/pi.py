"""pi."""

import json

from assay.katas.harnesses.program import PATIENCE_MILLISECONDS, Program, Served, Start
from assay.katas.logins import Login
from assay.llm.messages import Json


class Pi(Program):
    usual_package = "@mariozechner/pi-coding-agent@0.73.1"
    login_file = ".pi/agent/auth.json"
    stdout_file = "transcript-pi.jsonl"

    def start(self, task: str, model: Served | Login) -> Start:
        files: Json = {".pi/agent/settings.json": {"retry": {"provider": {"timeoutMs": PATIENCE_MILLISECONDS}}}}
        if isinstance(model, Login):
            flags = ["--model", model.with_provider, *["--thinking", "off"] * (model.thinking is False)]
        else:
            flags = ["--provider", "assay", "--model", model.target.model_id]
            files[".pi/agent/models.json"] = {"providers": {"assay": _provider(model)}}
        return Start(
            ["pi", "--print", "--mode", "json", "--no-session", *flags, task],
            {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
            {path: json.dumps(content) for path, content in files.items()},
        )


def _provider(model: Served) -> Json:
    url, target = model.address.url, model.target
    if target.provider.wire == "anthropic":
        route: Json = {"baseUrl": url, "api": "anthropic-messages"}
    else:
        # It goes by a server's address to tell what that takes, and the gateway's says nothing.
        limit = target.accepts.max_tokens_field
        plain = {"supportsStore": False, "supportsDeveloperRole": False, "maxTokensField": limit}
        route = {"baseUrl": f"{url}/v1", "api": "openai-completions", "compat": plain}
    entry = {"id": target.model_id, "contextWindow": model.context, "maxTokens": model.output}
    return route | {"apiKey": model.address.token, "models": [entry]}
