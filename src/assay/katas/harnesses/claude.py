"""Claude Code."""

import shutil

from assay.katas.harnesses.harness import Shift
from assay.katas.harnesses.program import PATIENCE_MILLISECONDS, Program, Served, Start
from assay.katas.logins import Login
from assay.katas.sandbox import copy_tree, scratch_folder

_QUIET = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")


class ClaudeCode(Program):
    usual_package = "@anthropic-ai/claude-code@2.1.358"
    login_file = ".claude/.credentials.json"

    def start(self, task: str, model: Served | Login) -> Start:
        # IS_SANDBOX lets it skip its own permission prompts in a container that runs as root.
        environment = dict.fromkeys((*_QUIET, "IS_SANDBOX"), "1")
        if isinstance(model, Login):
            name, thinking = model.model, model.thinking
        else:
            name, thinking = model.target.model_id, model.target.settings.thinking
            environment |= dict.fromkeys(
                ("API_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"), str(PATIENCE_MILLISECONDS)
            )
            if not model.target.claude:  # It knows only its own makers' models.
                environment["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context)
                environment["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(model.output)
        if thinking is False:
            environment["MAX_THINKING_TOKENS"] = "0"
        flags = ["--dangerously-skip-permissions", "--strict-mcp-config", "--model", name]
        return Start(["claude", *flags, "--print", task], environment)

    async def keep_transcript(self, shift: Shift) -> None:
        with scratch_folder() as home:
            copy_tree(shift.home, home, skip={".cache", ".npm", "node_modules"})
            sessions = (path for path in home.glob(".claude/projects/*/*.jsonl") if path.is_file())
            if session := max(sessions, key=lambda path: path.stat().st_size, default=None):
                shutil.copyfile(session, shift.records / "transcript.jsonl")
                if (subagents := session.with_suffix("") / "subagents").is_dir():
                    copy_tree(subagents, shift.records / "transcript-subagents")
