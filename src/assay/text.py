"""Keeping text as text, wherever it is stored or shown."""

import re

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace what UTF-8 or PostgreSQL cannot hold: lone surrogates and NUL."""
    if not _UNSTORABLE.search(text):
        return text
    # A stream can split a surrogate pair across two chunks; this joins the halves again.
    rejoined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return rejoined.replace("\0", "\ufffd")


def printable(text: str) -> str:
    """Spell out control characters, so that a reply cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def count_words(text: str) -> int:
    """Words between spaces. Markdown's bullets, hashes and rules are not words."""
    return sum(any(character.isalnum() for character in word) for word in text.split())


def counted(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"
