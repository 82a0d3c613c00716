"""Tags around text: finding an answer between them, and keeping a text from forging those of a prompt."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from assay.text import split_words

_QUOTES = tuple("`\"'“”‘’«»")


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


def _blocks(text: str, tag: str) -> list[_Block]:
    """A tag at the start or end of a line is clear. One within a line is taken as a mention where it can be."""
    blocks: list[_Block] = []
    mentioned_at = None
    for mark in re.finditer(rf"<(/?){re.escape(tag)}\s*>", text, re.IGNORECASE):
        before = text[max(0, mark.start() - 80) : mark.start()].rpartition("\n")[2]
        after = text[mark.end() : mark.end() + 80].partition("\n")[0]
        is_clear = not (before.strip() and after.strip())
        is_quoted = before.endswith(_QUOTES) and not before[-2:-1].strip()
        last = blocks[-1] if blocks else None
        if mark[1]:
            ends_a_mention = mentioned_at is not None and not _has_words(text[mentioned_at : mark.start()])
            is_mention = ends_a_mention or (is_quoted and after.startswith(_QUOTES))
            # After a tag that followed its text closely, one that stands as a word of a sentence is a mention.
            was_closed = last and last.end is not None and not text[last.end - 1].isspace()
            is_mention = is_mention or bool(was_closed and before.endswith(" ") and not is_clear)
            if last and not is_mention and (is_clear or not last.closes_clearly):
                last.end, last.closes_clearly = mark.start(), is_clear
            mentioned_at = None
            continue
        is_inside = last and last.opens_clearly and not last.closes_clearly
        # After what may have been the end of a block, a tag that runs straight into a word starts another.
        starts_another = last and last.end is not None and after[:1].isalnum() and not is_quoted
        mentioned_at = mark.end() if is_inside and not (is_clear or starts_another) else None
        if mentioned_at is None:
            # A line that only begins with the tag's name, as in "<tag> is what I will use", opens nothing clearly.
            blocks.append(_Block(mark.end(), is_clear and not re.match(r" [a-z]", after)))
    return blocks
