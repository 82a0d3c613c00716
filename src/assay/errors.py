"""The errors that users are meant to read. Anything else that escapes is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches

INTERRUPTED = 130
"""The exit code after Ctrl-C, as shells give it."""

_MOST_NAMES_LISTED = 16
_SHORTEST_ID_PREFIX = 8


class AssayError(Exception):
    """Something went wrong that the message explains in full."""

    exit_code = 1


class UsageError(AssayError):
    """Bad usage or bad input."""

    exit_code = 2


class CostGuardError(AssayError):
    """A cost guard kept work from starting."""

    exit_code = 3


class StoreError(AssayError):
    """The database cannot be opened, read or written."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a misspelt name, with the nearest valid one."""
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    message = f"Unknown {kind} '{name}'."
    if nearest := get_close_matches(name.lower(), names, n=1):
        message += f" Did you mean '{names[nearest[0]]}'?"
    elif 0 < len(names) <= _MOST_NAMES_LISTED:
        message += f" Choose from: {', '.join(names.values())}."
    return UsageError(message)


def expand_id(kind: str, given: str, known: Iterable[str]) -> str:
    """The id that `given` names, in full or as a unique prefix."""
    ids = sorted(set(known))
    if given in ids:
        return given
    matches = [candidate for candidate in ids if candidate.startswith(given)]
    if not matches:
        raise unknown_name(kind, given, ids)
    examples = ", ".join(matches[:3])
    if len(given) < _SHORTEST_ID_PREFIX:
        raise UsageError(f"'{given}' is too short: give {_SHORTEST_ID_PREFIX} or more characters of {examples}.")
    if len(matches) > 1:
        raise UsageError(f"'{given}' is the start of more than one {kind}: {examples}.")
    return matches[0]
