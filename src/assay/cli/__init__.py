"""The command line: parse, call, render.

Each command imports what it needs inside its body, so that `--help` loads no SDK, database or
numeric library.
"""

import gc
import os
import re
import shlex
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import NoReturn

from assay.errors import INTERRUPTED, AssayError

_GLOBAL_FLAGS = ("--json", "--prod", "--debug")
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # At Python's 700, a tenth of the time goes on seeking cycles among live objects.


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        # Whatever the platform's default, text leaves as UTF-8.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    exit_code = 1
    try:
        exit_code = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError:
        if "--debug" in _own_words(sys.argv):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again on exit.
    gc.freeze()  # Or Python seeks cycles among everything on its way out.
    sys.exit(exit_code)


def run(arguments: Sequence[str]) -> int:
    """Carry out one command, and return its exit code."""
    import typer

    from assay.cli.app import root_command
    from assay.views.output import Output

    output = Output(json="--json" in _own_words(arguments))
    try:
        words = _global_flags_last(arguments)
        code = root_command(*words[:1]).main(words, "assay", standalone_mode=False, obj=output)
        if not code and "--dry-run" in (own := _own_words(words)) and {"--help", "-h"}.isdisjoint(own):
            words.remove("--dry-run")
            output.next_step = f"To do it: assay {shlex.join(words)}"
        elif "--prod" in _own_words(words) and re.search(r": assay (?!init)", output.next_step):
            output.next_step += " --prod"  # It needs the same database.
        output.finish()
    except (KeyboardInterrupt, typer.Abort):
        return output.fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        raise
    except typer.TyperException as mistake:
        if (message := mistake.format_message()).startswith("Usage: ") and not output.json:
            output.warn(message, None)  # A group with no command gives its help.
            return 2
        command = getattr(getattr(mistake, "ctx", None), "command_path", "assay")
        return output.fail(f"{message.rstrip('.')}\nSee `{command} --help`.", 2)
    except Exception as error:
        if "--debug" in _own_words(arguments):
            raise
        if isinstance(error, AssayError):
            return output.fail(str(error), error.exit_code)
        return output.fail(f"Unexpected {type(error).__name__}: {error}. Add --debug to see the traceback.", 1)
    return code or 0


def _own_words(arguments: Sequence[str]) -> list[str]:
    """What follows `--` is a value, or another program's."""
    return list(takewhile(lambda word: word != "--", arguments))


def _global_flags_last(arguments: Sequence[str]) -> list[str]:
    """So that `assay --json runs` works as well as `assay runs --json`."""
    own = _own_words(arguments)
    early = [word for word in own[:3] if word in _GLOBAL_FLAGS]
    return [word for word in own[:3] if word not in early] + own[3:] + early + list(arguments[len(own) :])
