"""Small functions that clean, count and shorten text for storing or showing."""

import re
import unicodedata

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"[^\W_]\S*")
# A script without spaces has a word in each character.
BARE_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_TYPING_SLIPS = {
    "```": "Delete the lines of backticks around it.",
    "[\u00a0\u202f]": "There is a no-break space there, which looks like a space. Type it again.",
    "[“”‘’]": "If those curly quotes are meant as quotes, make them straight.",
}


def storable(text: str) -> str:
    """Replace what UTF-8 or PostgreSQL cannot hold: lone surrogates and NUL."""
    if (text.isascii() and "\0" not in text) or not _UNSTORABLE.search(text):
        return text
    # A stream can split a surrogate pair across two chunks; this joins the halves again.
    rejoined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return rejoined.replace("\0", "\ufffd")


def printable(text: str) -> str:
    """Spell out control characters, so that a reply cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def count_words(text: str) -> int:
    """Words between spaces. Markdown's bullets, hashes and rules are not words."""
    return len(_WORD.findall(text))


def words(text: str) -> list[str]:
    """For comparing texts, whatever their case, spacing and punctuation."""
    return BARE_WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def has_words(text: str) -> bool:
    return bool(_WORD.search(text))


def counted(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def one_line(text: str, most: int = 240) -> str:
    line = " ".join(text.split(maxsplit=most + 1)[: most + 1])  # More words than that cannot fit.
    return line if len(line) <= most else line[: most - 1].rstrip() + "…"


def folded(name: str) -> str:
    """Equal for one name typed in two ways: in another letter case, at full width, or with stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def typing_hint(lines: str) -> str:
    """For a syntax error: a likely cause in these lines that is hard to see."""
    return next((f" {hint}" for pattern, hint in _TYPING_SLIPS.items() if re.search(pattern, lines)), "")
