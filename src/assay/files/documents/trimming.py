"""Removes what is around an essay: its byline before, and its notes, references and thanks after."""

import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile

from assay.files.documents.document import Block, Document
from assay.text import count_words

_BYLINE = re.compile(
    r"((Written|Posted|Published) )?[Bb]y [A-Z][\w.'’-]*([ ,&]+(and )?[A-Z][\w.'’-]*)*"
    r"(( ?[·|,(]| on ).*(?<![a-z]{3}[.!?]))?"  # Not the sentence "By Christmas, it was done."
    r"|(Written |Posted )?[Bb]y (admin|the \w+ (team|staff)|the editors)"
    r"|([\d\W年月日]* )?(作者|著者|来源|文|लेखक|ผู้เขียน) ?[:：/].*|(بقلم|โดย):? .*|\d{4}年\d+月\d+日"
    r"|(Posted|Published|(Last )?[Uu]pdated)( on|:) .*"
    r"|(Photo|Image|Illustration)( by| credit|:) .*"
    r"|(\d{1,2} )?[A-Z][a-z]+\.? (\d{1,2}(st|nd|rd|th)?,? )?\d{4}( ?[·|].*)?|\d{4}-\d\d-\d\d"
    r"|.*\b\d+ min(ute)?s? read|\[[^\[\]]*\]"
)
_MOST_WORDS_IN_A_BYLINE = 16
_BACK_MATTER = re.compile(
    r"(\d+\.? )?((foot|end) ?notes?|notes|acknowledge?ments?|references|bibliography|works cited|citations"
    r"|notes and references|author contributions|about the authors?"
    r"|related (posts|articles|stories)|you (might|may) also (like|enjoy)|read next"
    r"|参考文献|参考资料|脚注|致谢|謝辞|相关(阅读|文章)|関連記事|संदर्भ सूची|ये भी पढ़ें"
    r"|เอกสารอ้างอิง|บทความที่เกี่ยวข้อง|المراجع|مقالات ذات صلة)",
    re.IGNORECASE,
)
_CONTENTS = re.compile(r"(table of )?contents", re.IGNORECASE)
_SIGN_OFF = re.compile(
    r"acknowledge?ments?\W*[:.]|thanks for reading|the post .* appeared first on |(copyright )?©"
    r"|(I|we)(('d|’d| would) like to)? thank (?-i:[A-Z]|the |my |our )(?!God)"
    r"|((many|special|my|our|with) )?(thanks|thank you|(I|we)( am|'m|’m| are|'re|’re)( \w+)? grateful)( go)? to "
    r"(.*\bfor\b.*\b(comment|feedback|draft|discuss|conversation|reading|help|advice|suggest|review|edit|support)"
    r"|(?-i:[A-Z][\w.'’-]*([ ,]+(and )?[A-Z][\w.'’-]*)*)\W*$)",
    re.IGNORECASE | re.DOTALL,
)
_LONGEST_SIGN_OFF = 2_000
_NOTE = re.compile(r"\d{1,3}\.? |[¹²³⁴-⁹]")
_FIRST_NOTE = re.compile(r"\[1\]|1\.? |¹")
_CODE = r"```.*?```|`[^`]*`|\$[^$]*\$"
_BRACKETED_MARKER = r"(?: |(?<=[.,;:!?”\"]))\[\d{1,3}\]"
_RAISED_MARKER = r"(?<=[.,;:!?”\"])(?:\^\d{1,3}|[¹²³⁰⁴-⁹]+)|(?<=[a-z]{4})(?:\^\d{1,3}|[¹²³⁰⁴-⁹]+)"


def trim(document: Document) -> Document:
    blocks = _without_contents(_without_opening_thanks(document.blocks))
    blocks = list(dropwhile(_is_byline, blocks))
    sections = [i for i, block in enumerate(blocks) if block.heading_level and not _BACK_MATTER.fullmatch(_name(block))]
    end = next((i for i in range(1, len(blocks)) if _starts_back_matter(blocks, i, sections)), len(blocks))
    marked = next((index for index, block in enumerate(blocks) if re.search(_RAISED_MARKER, block.text)), end)
    while end and (left_over := _left_over(blocks, end, marked)):
        end -= left_over
    body, rest = blocks[:end], [*blocks[end:], *document.back_matter]
    # Without notes to point at, such marks are the author's own.
    if any(_FIRST_NOTE.match(block.text) for block in rest):
        body = [replace(block, text=_without_markers(block.text)) for block in body]
    return replace(document, blocks=tuple(body), back_matter=tuple(rest))


def _name(block: Block) -> str:
    return block.text.strip("*_:：. ")


def _is_byline(block: Block) -> bool:
    return count_words(block.text) <= _MOST_WORDS_IN_A_BYLINE and bool(_BYLINE.fullmatch(block.text.strip("*_ ")))


def _starts_back_matter(blocks: Sequence[Block], index: int, sections: Sequence[int]) -> bool:
    block = blocks[index]
    if block.text.startswith("[1]"):
        return index > len(blocks) / 3
    if not _BACK_MATTER.fullmatch(_name(block)) or (block.text.endswith((".", ".*")) and not block.heading_level):
        return False
    # A section of the essay itself can be called "Notes"; then others follow it.
    later = bisect(sections, index)
    following = blocks[sections[later]] if later < len(sections) else None
    unmistakable = re.match(r"acknowledg|foot|end", _name(block), re.IGNORECASE) and index > len(blocks) / 2
    return following is None or following.text.lower().startswith("appendi") or bool(unmistakable)


def _left_over(blocks: Sequence[Block], end: int, first_marker: int) -> int:
    """How many blocks before `end` are thanks, a heading with nothing under it, or notes that markers point to."""
    for start in takewhile(lambda index: _NOTE.match(blocks[index].text), reversed(range(end))):
        if _FIRST_NOTE.match(blocks[start].text):
            return end - start if first_marker < start else 0
    last = blocks[end - 1]
    return 1 if last.heading_level or _SIGN_OFF.match(last.text[:_LONGEST_SIGN_OFF].lstrip("*_> ")) else 0


def _without_markers(text: str) -> str:
    return re.sub(
        f"({_CODE})|{_BRACKETED_MARKER}|{_RAISED_MARKER}", lambda match: match[1] or "", text, flags=re.DOTALL
    )


def _without_opening_thanks(blocks: Sequence[Block]) -> list[Block]:
    """A section of thanks that has the essay after it."""
    for index, block in enumerate(blocks[: len(blocks) // 2]):
        if block.heading_level and re.fullmatch(r"acknowledge?ments?", _name(block), re.IGNORECASE):
            ends = (i for i in range(index + 1, len(blocks)) if 0 < blocks[i].heading_level <= block.heading_level)
            if end := next(ends, None):
                return [*blocks[:index], *blocks[end:]]
    return list(blocks)


def _without_contents(blocks: list[Block]) -> list[Block]:
    """A table of contents would give the outline away."""
    for index, block in enumerate(blocks):
        if _CONTENTS.fullmatch(_name(block)):
            has_list = any(after.text.startswith(("- ", "1. ")) for after in blocks[index + 1 : index + 2])
            return blocks[:index] + blocks[index + 1 + has_list :]
    return blocks
