"""The actions in a shell command line, in order. Nothing is run or expanded."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from assay.katas.activity.actions import Action, Opaque, RunTests, Write, overwrite

_MAX_CHARACTERS = 200_000
_MAX_NESTING = 3

_HEREDOC = re.compile(r"""(?<!<)<<(?!<)-?\s*\\?['"]?([A-Za-z_][\w-]*)""")
_OPERATOR = re.compile(r"&>>?|[<>]&|<<<?|>>|>\||[<>]|&&|\|\||[;|&()\n]")
_PREFIX = re.compile(
    r"(\w+=\S*|-\S*|\d+[smh]?|[{!]|if|then|else|do|time|timeout|env|exec|run|npx|bunx|uvx?|poetry|coverage) "
)
_TEST_COMMAND = re.compile(
    r"(npm|pnpm|yarn|bun|deno|make)( \S+){0,3}? (t|test\S*|coverage|vitest|jest)( |$)"
    r"|(vitest|jest|mocha|pytest|py\.test|unittest|tox)( |$)"
    r"|(python[\d.]*|py)( -\S+)* (-m (pytest|unittest|coverage run)|\S*(test_\S*|_test)\.py)( |$)"
    r"|(node|tsx)( \S+){0,4}? (--test|\S+\.(spec|test)\.[cm]?[tj]s)( |$)"
)
_NOT_A_RUN = {"--version", "--help", "--collect-only", "--co", "install", "add", "i", "list"}
_HARMLESS = frozenset(
    {"cat", "cd", "diff", "echo", "export", "find", "grep", "head", "ls", "mkdir", "printf", "pwd", "rg", "sed"}
    | {"set", "sleep", "sort", "tail", "tee", "true", "wc", "which", "fi", "done", "}", ""}
)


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
        yield Opaque(line)
        return
    folder = ""
    for command in commands:
        words = command.words
        while len(words) > 1 and _PREFIX.fullmatch(words[0].replace(" ", "") + " "):
            words = words[1:]
        program, arguments = posixpath.basename(words[0]) if words else "", words[1:]
        if program == "cd" and arguments:
            folder = posixpath.join(folder, arguments[-1])
        for write in (writes := list(_writes(program, arguments, command))):
            yield Write(posixpath.normpath(posixpath.join(folder, write.path)), write.rewrite)
        if program in {"sh", "bash", "zsh"} and nesting < _MAX_NESTING and re.match(r"-\w*c ", " ".join(arguments)):
            yield from shell_actions(arguments[1], nesting + 1)
        elif _TEST_COMMAND.match(" ".join([program, *arguments])) and not _NOT_A_RUN.intersection(arguments):
            yield RunTests()
        elif program not in _HARMLESS and len(writes) == len(command.outputs):
            yield Opaque(" ".join([*words, command.heredoc or ""]))


def _writes(program: str, arguments: list[str], command: _Command) -> Iterator[Write]:
    files = [word for word in arguments if not word.startswith("-")]
    outputs = command.outputs + ([(path, "-a" in arguments) for path in files] if program == "tee" else [])
    text = command.heredoc if program in {"cat", "tee"} else None
    for path, appends in outputs:
        if text is None:
            yield Write(path)
        else:
            yield _append(path, text) if appends else overwrite(path, text)
    if program in {"sed", "perl"} and any(re.match(r"-\w*i|--in-place", word) for word in arguments):
        yield from map(Write, files[1:] or files)
    elif program == "rm":
        yield from (overwrite(path, "") for path in files)
    elif program in {"cp", "mv"} and len(files) == 2:
        yield Write(files[1])
        if program == "mv":
            yield overwrite(files[0], "")


def _append(path: str, text: str) -> Write:
    return Write(path, lambda before: None if before is None else before + text)


def _commands(line: str) -> list[_Command]:
    script, heredocs = _take_heredocs(line)
    if len(script) > _MAX_CHARACTERS:
        raise ValueError("too long to split")
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=True, punctuation_chars=";|&()<>\n")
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
