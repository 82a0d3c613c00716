"""Comparing texts by their words, whatever their case, spacing and punctuation, and picking passages by them."""

import re

from assay.text import MARKS, UNSPACED, comparable, spaced, words

_COMMON = frozenset(
    "a about an and are as at be been but by can could did do does for from had has have how i if in into is it its "  # noqa: SIM905
    "more most much no not of on or our should so than that the their them there these they this to was we were what "
    "when where whether which who why will with would you".split()
)
# Signs and decimal points change what a figure says.
_FIGURE = r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[<>=≤≥%$£€+#]"
# Without spaces, where a word ends depends on its neighbours, which a quotation lacks. So there each character counts.
_WORD_OR_FIGURE = rf"{_FIGURE}|(?=[\w{MARKS}])[{UNSPACED}]|[^\W_](?:[^\W_{UNSPACED}]+|(?![{UNSPACED}])[{MARKS}])*"
_ELLIPSIS = re.compile(r"\.\s?\.\s?\.|…")
_LONGEST_GAP = 1_000
_SHORTEST_PHRASE = 3
_NEGATION = re.compile(
    r"(?<!\S)(no|not|t|never|nor|neither|hardly|rarely|नहीं|न|لا|لم|لن|ليس)(?!\S)"  # "t" is of "isn't".
    r"|[不没沒无無未]|ない|なかっ|ません|ไม่"
)
_WORDS_AROUND_A_NEGATION = 6
_BREAKS = (r"\n\n", r"[.!?।؟]\s+|[。！？]", r"\s")
_STEM = 6

Span = tuple[int, int]


def terms(text: str) -> list[str]:
    """The words that say what it is about, once each."""
    return [word for word in dict.fromkeys(words(text)) if word not in _COMMON]


def normalised(text: str) -> str:
    plain = re.sub(r"^[ >#+-]+ ", "", comparable(text), flags=re.MULTILINE)
    return " ".join(re.findall(_WORD_OR_FIGURE, plain.replace("−", "-")))


def quotes(quotation: str, text: str) -> bool:
    """Whether `text` has these words in this order. An ellipsis may stand for a short gap between whole phrases."""
    whole = f" {normalised(text)} "
    if (exact := normalised(quotation)) and f" {exact} " in whole:
        return True
    plain = re.sub(r"\[sic\]|[\[\]]", "", quotation)  # As in "[T]he". Words put in must still be the source's.
    pieces = [piece for part in _ELLIPSIS.split(plain) if (piece := normalised(part))]
    if len(pieces) > 1 and any(len(spaced(_rejoined(piece)).split()) < _SHORTEST_PHRASE for piece in pieces):
        return False
    ends: list[int] | None = None
    for piece in pieces:
        starts = (found.start() for found in re.finditer(f"(?= {re.escape(piece)} )", whole))
        fair = (at for at in starts if ends is None or any(_may_be_left_out(whole, end, at) for end in ends))
        ends = [at + 1 + len(piece) for at in fair]
    return bool(ends)


def places_of(quotation: str, text: str) -> list[Span]:
    """Where in `text` each phrase of a quotation stands, in order."""
    places: list[Span] = []
    for phrase in _ELLIPSIS.split(quotation.replace("[sic]", "")):
        letters = re.compile(r"[\W_]*".join(re.findall(r"[^\W_]", phrase)), re.IGNORECASE)
        if letters.pattern and (found := letters.search(text, places[-1][1] if places else 0)):
            places.append(found.span())
    return places


def _may_be_left_out(text: str, start: int, end: int) -> bool:
    """Whether an ellipsis may stand for this gap. A short gap with a negation in it would reverse the meaning."""
    if not 0 <= end - start <= _LONGEST_GAP:
        return False
    gap = _rejoined(text[start:end])
    return len(spaced(gap).split()) > _WORDS_AROUND_A_NEGATION or not _NEGATION.search(gap)


def _rejoined(normal: str) -> str:
    return re.sub(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])", "", normal)


def size(text: str) -> int:
    """In bytes, which follow the number of tokens in any script. Characters do not."""
    return len(text.encode())


def spans(text: str, room: int, start: int = 0, end: int | None = None) -> list[Span]:
    """Consecutive parts that each fit, cut at a paragraph's or a sentence's end where one is near."""
    end = len(text) if end is None else end
    parts = []
    while start < end:
        stop = start + max(1, len(text[start : min(end, start + room)].encode()[:room].decode(errors="ignore")))
        if stop < end:
            middle = (start + stop) // 2
            breaks = ([found.end() for found in re.compile(mark).finditer(text, middle, stop)] for mark in _BREAKS)
            stop = next((found[-1] for found in breaks if found), stop)
        parts.append((start, stop))
        start = stop
    return parts


def best_span(text: str, parts: list[Span], query: str) -> Span:
    """The part that shares the most with `query`, counting rare words for more."""
    stems = {word[:_STEM] for word in terms(query)}
    shared = [stems & {word[:_STEM] for word in words(text[start:end])} for start, end in parts]
    weights = {stem: 1 / count for stem in sorted(stems) if (count := sum(stem in part for part in shared))}
    scores = [sum(weight for stem, weight in weights.items() if stem in part) for part in shared]
    return parts[scores.index(max(scores))]
