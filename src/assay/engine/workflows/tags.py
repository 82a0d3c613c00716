"""Tags around text: finding an answer between them, and keeping a text from forging those of a prompt."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from assay.text import split_words

_QUOTES = tuple("`\"'“”‘’«»")
_CONTEXT = 80  # The characters on each side of a tag that are looked at.


@dataclass
class _Block:
    start: int
    opens_clearly: bool
    end: int | None = None
    closes_clearly: bool = False


def tagged(text: str, tag: str) -> str | None:
    """What is in the last closed `<tag>` block, in any letter case.

    The tag may be mentioned within a sentence, inside the block or outside it, without starting or ending one.
    """
    closed = [(block, text[block.start : block.end].strip()) for block in _blocks(text, tag) if block.end is not None]
    found = None
    for block, inside in [one for one in closed if _has_words(one[1])] or closed:
        # A few words in tags, within a sentence after a longer answer, only mention that answer.
        is_clear = block.opens_clearly or block.closes_clearly
        if found is None or is_clear or len(split_words(inside)) >= len(split_words(found)):
            found = inside
    return found


def untagged(text: str, tag: str) -> str:
    """For a text that may or may not still be in its tags. A pair that it only mentions is left alone."""
    inside = tagged(text, tag)
    is_wrapped = inside is not None and (
        2 * len(inside) > len(text) or any(block.opens_clearly for block in _blocks(text, tag))
    )
    return (inside or "") if is_wrapped else text.strip()


def escaped(text: str, tags: Iterable[str], headings: Iterable[str] = ()) -> str:
    """`text`, made safe to put in a prompt whose parts are marked by these tags and headings.

    `</text>` becomes `&lt;/text>`, and `Answer B:` becomes `Answer B&#58;`. A text with none of them is unchanged.
    """
    text = re.sub(rf"<(?=\s*(?:/\s*)?(?:{_any_of(tags)})(?:>|\s*/?>|\s[^<>\n]*>))", "&lt;", text, flags=re.IGNORECASE)
    names = _any_of(heading.removesuffix(":") for heading in headings)
    return re.sub(rf"\b({names})([*_]*):", r"\1\2&#58;", text, flags=re.IGNORECASE) if names else text


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names))


def _has_words(inside: str) -> bool:
    """What is between the tags in a mention like `<tag>…</tag>` or `<tag> and </tag>` has none."""
    return inside.strip() != "and" and any(map(str.isalnum, inside))


@dataclass(frozen=True)
class _Mark:
    """An opening or closing tag, with the text on each side of it in its line."""

    start: int
    end: int
    closes: bool
    before: str
    after: str

    @property
    def is_clear(self) -> bool:
        """It starts or ends its line, and so is unlikely to be a mention."""
        return not (self.before.strip() and self.after.strip())

    @property
    def is_quoted(self) -> bool:
        return self.before.endswith(_QUOTES) and not self.before[-2:-1].strip()


def _marks(text: str, tag: str) -> Iterator[_Mark]:
    for found in re.finditer(rf"<(/?){re.escape(tag)}\s*>", text, re.IGNORECASE):
        start, end = found.span()
        before = text[max(0, start - _CONTEXT) : start].rpartition("\n")[2]
        yield _Mark(start, end, bool(found[1]), before, text[end : end + _CONTEXT].partition("\n")[0])


def _blocks(text: str, tag: str) -> list[_Block]:
    """The stretches that the tag encloses. A tag within a line is taken as a mention wherever it can be one."""
    blocks: list[_Block] = []
    mention: _Mark | None = None  # The tag before this one, if it was an opening tag that was only mentioned.
    for mark in _marks(text, tag):
        last = blocks[-1] if blocks else None
        if mark.closes:
            ends_a_mention = mention and not _has_words(text[mention.end : mark.start])
            if last and not ends_a_mention and _closes(mark, last, text):
                last.end, last.closes_clearly = mark.start, mark.is_clear
            mention = None
        elif last and _is_mentioned_inside(mark, last):
            mention = mark
        else:
            mention = None
            # A line that only begins with the tag's name, as in "<tag> is what I will use", opens nothing clearly.
            blocks.append(_Block(mark.end, mark.is_clear and not re.match(r" [a-z]", mark.after)))
    return blocks


def _closes(mark: _Mark, block: _Block, text: str) -> bool:
    if mark.is_quoted and mark.after.startswith(_QUOTES):
        return False
    # After a tag that followed its text closely, one that stands as a word of a sentence is a mention.
    was_closed = block.end is not None and not text[block.end - 1].isspace()
    return mark.is_clear or not (block.closes_clearly or (was_closed and mark.before.endswith(" ")))


def _is_mentioned_inside(mark: _Mark, block: _Block) -> bool:
    # After what may have been the end of a block, a tag that runs straight into a word starts another.
    starts_another = block.end is not None and mark.after[:1].isalnum() and not mark.is_quoted
    return block.opens_clearly and not (block.closes_clearly or mark.is_clear or starts_another)
