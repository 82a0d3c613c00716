"""What a tool call sets out to do, read from its arguments or its shell command. Nothing is run or expanded."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile

from assay.katas.activity.events import FileEdit, SuiteRun
from assay.katas.activity.loose_json import LooseJson
from assay.katas.measures.sources import MAX_FILE_BYTES

_PATH = ("file_path", "filePath", "path", "filename", "file")
_OLD = ("old_string", "oldString", "oldText", "old_str")
_NEW = ("new_string", "newString", "newText", "new_str")
_LOOKS_ONLY = re.compile(r"read|view|glob|grep|find|search|list|^ls$|todo|fetch|^task(create|update|get)$")
_SKILL_FILE = re.compile(r"([^/]+)/SKILL\.md$")
_PATCHED_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n((?:\+.*\n)*)", re.MULTILINE)

_MAX_CHARACTERS = 200_000
_MAX_START = 1000
_MAX_NESTING = 3

_HEREDOC = re.compile(r"""(?<!<)<<(?!<)-?\s*\\?['"]?([A-Za-z_][\w-]*)""")
_OPERATOR = re.compile(r"&>>?|[<>]&|<<<?|>>|>\||[<>]|&&|\|\||[;|&()\n]")
_PREFIX = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|[{!]|if|then|else|do|time|timeout|env|exec|run|npx|bunx|uvx?|poetry|coverage"
)
_DESCRIPTOR = re.compile(r"(?<=\s)\d(?=>)")
_QUOTED_SOURCE = re.compile(r"""['"]([\w./-]{1,300}\.(?:py|ts))['"]""")
_TEST_COMMAND = re.compile(
    r"(npm|pnpm|yarn|bun|deno|make)( \S+){0,3}? (t|test\S*|coverage|vitest|jest)( |$)"
    r"|(vitest|jest|mocha|pytest|py\.test|unittest|tox)( |$)"
    r"|(python[\d.]*|py)( -\S+)* (-m (pytest|unittest|coverage run)|\S*(test_\S*|_test)\.py)( |$)"
    r"|(node|tsx)( \S+){0,4}? (--test|\S+\.(spec|test)\.[cm]?[tj]s)( |$)"
)
_NOT_A_RUN = {"--version", "--help", "--collect-only", "--co", "install", "add", "i", "list"}
_SHELLS = {"sh", "bash", "zsh"}
# They change nothing but the files that they name, and run no tests.
_PLAIN = {"cat", "cd", "diff", "echo", "export", "find", "grep", "head", "ls", "mkdir", "printf", "pwd", "rg", "sed"}
_PLAIN |= {"rm", "set", "sleep", "sort", "tail", "tee", "true", "wc", "which", "fi", "done", "}", ""}


@dataclass(kw_only=True)
class Action:
    """One thing that a tool call does. What came of it is filled in once that is known."""

    edits: list[FileEdit] = field(default_factory=list)
    runs: list[SuiteRun] = field(default_factory=list)


@dataclass
class Write(Action):
    path: str
    rewrite: Callable[[str | None], str | None] = lambda _: None
    """From the file's text before to its text after. None is a text that is not known."""


class RunTests(Action):
    pass


@dataclass
class UseSkill(Action):
    name: str


@dataclass
class Delegate(Action):
    name: str
    prompt: str


@dataclass
class OtherProgram(Action):
    """A program or tool that may do anything."""

    text: str


def tool_actions(name: str, arguments: LooseJson) -> list[Action]:
    """Tools are known by their arguments where they can be, since their names vary."""
    name, path = name.lower(), arguments[_PATH].text
    if name == "skill":
        return [UseSkill(arguments["skill", "name", "command"].text)]
    if name in {"task", "agent", "subagent"}:
        jobs = list(arguments["tasks", "chain"]) or [arguments]
        return [Delegate(job["subagent_type", "agent"].text, job["prompt", "task"].text) for job in jobs]
    if path and (content := arguments["content", "contents", "file_text"]):
        return [_overwrite(path, content.text)]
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
    return [OtherProgram(" ".join(arguments[field].text for field in arguments.names))]


def _replace(text: str | None, edits: list[LooseJson]) -> str | None:
    for edit in edits:
        old = edit[_OLD].text
        if text is None or old not in text:
            return None
        new, times = edit[_NEW].text, text.count(old) if edit["replace_all", "replaceAll"] else 1
        text = text.replace(old, new, times) if len(text) + times * len(new) <= MAX_FILE_BYTES else None
    return text


def _overwrite(path: str, text: str) -> Write:
    return Write(path, lambda _: text)


def _append(path: str, text: str) -> Write:
    return Write(path, lambda before: None if before is None else before + text)


def _patch(verb: str, path: str, added: str) -> Write:
    return Write(path.strip()) if verb == "Update" else _overwrite(path.strip(), re.sub(r"(?m)^\+", "", added))


@dataclass
class _Command:
    words: list[str] = field(default_factory=list)
    outputs: list[tuple[str, bool]] = field(default_factory=list)
    """Each file that it is redirected to, and whether it appends."""
    heredoc: str | None = None


def shell_actions(line: str, nesting: int = 0) -> Iterator[Action]:
    try:
        commands = _commands(line)
    except ValueError:
        yield OtherProgram(line)
        return
    folder = ""
    for command in commands:
        path, *arguments = list(dropwhile(_PREFIX.fullmatch, command.words)) or [""]
        program = posixpath.basename(path)
        if program == "cd" and arguments:
            folder = posixpath.join(folder, arguments[-1])[-_MAX_START:]
        for write in [*_redirections(program, arguments, command), *_edits(program, arguments, command)]:
            yield Write(posixpath.normpath(posixpath.join(folder, write.path)), write.rewrite)
        match arguments:
            case [flags, script, *_] if program in _SHELLS and re.fullmatch(r"-\w*c", flags) and nesting < _MAX_NESTING:
                yield from shell_actions(script, nesting + 1)
            case _ if _runs_tests(program, arguments):
                yield RunTests()
            case _ if program not in _PLAIN:
                yield OtherProgram(" ".join([*command.words, command.heredoc or ""]))


def _runs_tests(program: str, arguments: list[str]) -> bool:
    start = " ".join([program, *arguments])[:_MAX_START]
    return bool(_TEST_COMMAND.match(start)) and _NOT_A_RUN.isdisjoint(arguments)


def _redirections(program: str, arguments: list[str], command: _Command) -> Iterator[Write]:
    teed = [(word, "-a" in arguments) for word in arguments if not word.startswith("-")] if program == "tee" else []
    text = command.heredoc if program in {"cat", "tee"} else None
    for path, appends in command.outputs + teed:
        yield Write(path) if text is None else (_append if appends else _overwrite)(path, text)


def _edits(program: str, arguments: list[str], command: _Command) -> Iterator[Write]:
    files = [word for word in arguments if not word.startswith("-")]
    if program in {"sed", "perl"} and any(re.match(r"-\w*i|--in-place", word) for word in arguments):
        yield from map(Write, files[1:] or files)
    elif program == "rm":
        yield from (_overwrite(path, "") for path in files)
    elif program in {"cp", "mv"} and len(files) == 2:
        yield Write(files[1])
        if program == "mv":
            yield _overwrite(files[0], "")
    elif program.startswith(("python", "node")):
        script = command.heredoc or " ".join(arguments)
        if re.search(r"\bwrite(_text|FileSync)?\(", script):
            yield from map(Write, dict.fromkeys(_QUOTED_SOURCE.findall(script)))


def _commands(line: str) -> list[_Command]:
    script, heredocs = _take_heredocs(line)
    if len(script) > _MAX_CHARACTERS:
        raise ValueError("too long to split")
    script = _DESCRIPTOR.sub("", script.replace("\\\n", " "))
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";|&()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands, redirect = [_Command()], ""
    for token in lexer:
        if token and not token.strip(lexer.punctuation_chars):
            for operator in _OPERATOR.findall(token):
                redirect = operator if {"<", ">"} & set(operator) else ""
                if not redirect:
                    commands.append(_Command())
        elif not redirect:
            commands[-1].words.append(token)
        else:
            if redirect == "<<":
                commands[-1].heredoc = next(heredocs, None)
            elif ">" in redirect and redirect != ">&":
                commands[-1].outputs.append((token, redirect.endswith(">>")))
            redirect = ""
    return commands


def _take_heredocs(line: str) -> tuple[str, Iterator[str]]:
    """The script without its here-documents and comment lines, and the documents."""
    script, documents = [], []
    lines = iter(line.split("\n"))
    for current in lines:
        if current.lstrip().startswith("#"):
            continue
        script.append(current)
        for end in _HEREDOC.findall(current):
            body = []
            while (text := next(lines, end)).strip() != end:
                body.append(text + "\n")
            documents.append("".join(body))
    return "\n".join(script), iter(documents)
