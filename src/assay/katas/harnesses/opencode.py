"""OpenCode."""

import json

from assay.katas.harnesses.harness import Shift
from assay.katas.harnesses.program import Program, Served, Start
from assay.katas.logins import Login
from assay.katas.sandbox import Limits
from assay.llm.messages import Json

_OFFLINE = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
_CLIENTS = {"anthropic": "@ai-sdk/anthropic", "openai": "@ai-sdk/openai-compatible"}
_EXPORT_SECONDS = 120
# Into a file first: it can exit before a pipe has taken all of a long export.
_EXPORT = """\
id=$(opencode session list --pure -n 1 --format json | grep -o 'ses_[A-Za-z0-9]*' | head -n 1)
[ "$id" ] && opencode export --pure "$id" > /tmp/export.json && cat /tmp/export.json
"""


class OpenCode(Program):
    usual_package = "opencode-ai@1.19.5"
    login_file = ".local/share/opencode/auth.json"

    def start(self, task: str, model: Served | Login) -> Start:
        settings: Json = {"autoupdate": False, "share": "disabled", "permission": {"*": "allow"}}
        # A session's title would be a paid call that nobody reads.
        flags = ["--pure", "--title", "kata"]
        if isinstance(model, Login):
            name = model.with_provider
        else:
            name = f"assay/{model.target.model_id}"
            settings |= {"enabled_providers": ["assay"], "provider": {"assay": _provider(model)}, "small_model": name}
        environment = {f"OPENCODE_DISABLE_{what}": "1" for what in _OFFLINE}
        environment |= {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "npm_config_offline": "true"}
        return Start(["opencode", "run", *flags, "--model", name, task], environment)

    async def keep_transcript(self, shift: Shift) -> None:
        limits = Limits(_EXPORT_SECONDS, shift.limits.memory_mb, shift.limits.output_mb, shift.limits.disk_mb)
        ended = await shift.sandbox.run(shift.box, ["sh", "-c", _EXPORT], limits)
        if not ended.exit_code:
            (shift.records / "transcript-opencode.json").write_bytes(ended.stdout)


def _provider(model: Served) -> Json:
    entry = {"tool_call": True, "limit": {"context": model.context, "output": model.output}}
    return {
        "npm": _CLIENTS[model.target.provider.wire],
        "options": {"baseURL": f"{model.address.url}/v1", "apiKey": model.address.token, "timeout": False},
        "models": {model.target.model_id: entry},
    }
