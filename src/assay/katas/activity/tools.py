"""The actions in a tool call. Tools are known by their arguments where they can be, since their names vary."""

import re
import shlex

from assay.katas.activity.actions import Action, Delegate, Opaque, RunTests, UseSkill, Write, overwrite
from assay.katas.activity.records import Record
from assay.katas.activity.shell import shell_actions
from assay.katas.measures.sources import MAX_FILE_BYTES

_PATH = ("file_path", "filePath", "path", "filename", "file")
_OLD = ("old_string", "oldString", "oldText", "old_str")
_NEW = ("new_string", "newString", "newText", "new_str")
_LOOKS_ONLY = re.compile(r"read|view|glob|grep|find|search|list|^ls$|todo|fetch|^task(create|update|get)$")
_SKILL_FILE = re.compile(r"([^/]+)/SKILL\.md$")
_PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n((?:\+.*\n)*)", re.MULTILINE)


def tool_actions(name: str, arguments: Record) -> list[Action]:
    name, path = name.lower(), arguments[_PATH].text
    if name == "skill":
        return [UseSkill(arguments["skill", "name", "command"].text)]
    if name in {"task", "agent", "subagent"}:
        jobs = list(arguments["tasks", "chain"]) or [arguments]
        return [Delegate(job["subagent_type", "agent"].text, job["prompt", "task"].text) for job in jobs]
    if path and (content := arguments["content", "contents", "file_text"]):
        return [overwrite(path, content.text)]
    if path and (edits := [edit for edit in (arguments, *arguments["edits"]) if edit[_OLD]]):
        return [Write(path, lambda text: _replace(text, edits))]
    if files := _PATCHED_FILE.findall(arguments["patchText", "patch", "input"].text):
        return [_patch(*file) for file in files]
    if (command := arguments["command", "cmd"]) and not path:
        return list(shell_actions(command.text or shlex.join(word.text for word in command)))
    if _LOOKS_ONLY.search(name) or command.text == "view":
        return [UseSkill(skill) for skill in _SKILL_FILE.findall(path[-500:])]
    if re.search(r"(\b|_|run)(py|vi)?tests?(\b|_)", name):
        return [RunTests()]
    if path and re.search("edit|write|delete", name):
        return [Write(path)]
    return [Opaque(" ".join(arguments[field].text for field in arguments.names))]


def _replace(text: str | None, edits: list[Record]) -> str | None:
    for edit in edits:
        old = edit[_OLD].text
        if text is None or old not in text:
            return None
        new, times = edit[_NEW].text, text.count(old) if edit["replace_all", "replaceAll"] else 1
        text = text.replace(old, new, times) if len(text) + times * len(new) <= MAX_FILE_BYTES else None
    return text


def _patch(verb: str, path: str, added: str) -> Write:
    return Write(path.strip()) if verb == "Update" else overwrite(path.strip(), re.sub(r"(?m)^\+", "", added))
