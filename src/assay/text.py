"""Small functions that clean, count and shorten text, and the one place that says what a word is.

A word is what stands between spaces. In a script that is written without them, ICU's dictionaries say where words end.
"""

import re
import unicodedata
from collections.abc import Iterable

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer.
    "\u3005\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"  # Chinese and Japanese.
)
"""For a character class: the scripts that are written without spaces."""
MARKS = "".join(mark for mark in map(chr, range(0x0590, 0x1800)) if unicodedata.category(mark).startswith("M"))
"""For a character class: the vowel and tone signs of Hindi, Thai, Arabic and the like, which `\\w` leaves out."""
SENTENCE_BREAK = r"(?<=[。！？।؟])(?![。！？”」』）]|\s*\[)\s*|(?<=[ก-๛]) (?=[ก-๛])"
"""A pattern for the gap between sentences in scripts with their own full stop. Thai has only a space."""
OPTIONAL_ARABIC_SIGNS = re.compile("[\u0640\u064b-\u065f\u0670]")

_GAP = "\x1f"  # Counts as white space, and can be told from the text's own.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"[^\W_]\S*")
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


def spaced(text: str, gap: str = " ") -> str:
    """Puts `gap` around each word of a script without spaces. Punctuation stays with the word before it."""

    def separated(run: re.Match[str]) -> str:
        from icu4py.breakers import WordBreaker

        return f"{gap}{gap.join(WordBreaker(run[1], ''))}{run[2]}{gap}"

    return text if text.isascii() else re.sub(rf"([{UNSPACED}]+)([^\w\s{UNSPACED}]*)", separated, text)


def split_words(text: str) -> list[str]:
    """`text.split()` for any script.

    A text that is mostly written with spaces is split at those alone, even if it quotes some Chinese. Its length is in
    the prompts of stored runs, so it must not change.
    """
    chunks = text.split()
    if text.isascii() or sum(map(len, re.findall(f"[{UNSPACED}]+", text))) <= len(chunks):
        return chunks
    return spaced(text).split()


def count_words(text: str) -> int:
    """The length of a text. Markdown's bullets, hashes and rules are not words."""
    return len(_WORD.findall(text if text.isascii() else " ".join(split_words(text))))


def words(text: str) -> list[str]:
    """For comparing texts, whatever their case, spacing and punctuation."""
    return re.findall(rf"[^\W_]+(?:[{MARKS}]+[^\W_]*)*", comparable(spaced(text)))


def words_as_written(text: str) -> list[str]:
    """Each word with the punctuation and white space after it, so that a run of them joins into a passage again."""
    return [word.replace(_GAP, "") for word in re.findall(r"\S+\s*", spaced(text, _GAP))]


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(rf"(?<=[.!?])\s+|\n+|{SENTENCE_BREAK}", text) if part.strip()]


def comparable(text: str) -> str:
    """The same for a text in either letter case, at full or half width, and with or without Arabic's vowel signs."""
    return OPTIONAL_ARABIC_SIGNS.sub("", unicodedata.normalize("NFKC", text).casefold())


def has_words(text: str) -> bool:
    return bool(_WORD.search(text))


def counted(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def said_once(remarks: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a name and a remark on it, each remark once: "a, b and c: remark"."""
    names: dict[str, list[str]] = {}
    for name, remark in remarks:
        names.setdefault(remark, []).append(name)
    return [f"{joined(own)}: {remark}" for remark, own in names.items()]


def joined(names: Iterable[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    every = list(names)
    return f" {conjunction} ".join(filter(None, [", ".join(every[:-1]), *every[-1:]]))


def one_line(text: str, most: int = 240) -> str:
    line = " ".join(text.split(maxsplit=most + 1)[: most + 1])  # More words than that cannot fit.
    return line if len(line) <= most else line[: most - 1].rstrip() + "…"


def folded(name: str) -> str:
    """Equal for one name typed in two ways: in another letter case, at full width, or with stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def typing_hint(lines: str) -> str:
    """For a syntax error: a likely cause in these lines that is hard to see."""
    return next((f" {hint}" for pattern, hint in _TYPING_SLIPS.items() if re.search(pattern, lines)), "")


def phrases(text: str, length: int) -> set[tuple[str, ...]]:
    """Each run of so many words. A shorter text is one phrase."""
    all_words = words(text)
    return {tuple(all_words[start : start + length]) for start in range(max(1, len(all_words) - length + 1))}
