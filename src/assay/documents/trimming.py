"""Cutting away what follows an essay's last line: notes, references and thanks."""

import re
from collections.abc import Sequence

from assay.documents.document import Block

_BACK_MATTER = re.compile(
    r"(\d+\.? )?((foot|end) ?notes?|notes|acknowledge?ments?|references|bibliography|works cited|citations"
    r"|notes and references|author contributions|about the authors?|comments|thanks)",
    re.IGNORECASE,
)
_CONTENTS = re.compile(r"(table of )?contents", re.IGNORECASE)
_THANKS = re.compile(
    r"acknowledge?ments?\W*[:.]|thanks for reading"
    r"|((many|special|my|our|with) )?(thanks|thank you|(I|we)( am|'m|’m| are|'re|’re)( \w+)? grateful)( go)? (to|for) "
    r"(?=.*\b(comments?|feedback|drafts?|discussions?|conversations?|reading|help(ful|ing)?|advice|suggestions?|review\w*)\b)"
    r"|(I|we)(('d|’d| would) like to)? thank ",
    re.IGNORECASE | re.DOTALL,
)
_NUMBERED_NOTE = re.compile(r"\[\d{1,3}\]")


def trim(blocks: Sequence[Block]) -> tuple[Block, ...]:
    body = _without_numbered_notes(_without_back_matter(blocks))
    while body and (body[-1].heading_level or _THANKS.match(body[-1].text.lstrip("*_> "))):
        body.pop()
    if any(_NUMBERED_NOTE.match(block.text) for block in blocks):
        body = [Block(re.sub(rf" ?{_NUMBERED_NOTE.pattern}", "", b.text), b.heading_level) for b in body]
    return tuple(body)


def _without_back_matter(blocks: Sequence[Block]) -> list[Block]:
    body: list[Block] = []
    skipping_below = 0
    for index, block in enumerate(blocks):
        name = block.text.strip("*_:. ")
        if _BACK_MATTER.fullmatch(name) and _is_late(blocks, index):
            break
        if skipping_below and not 0 < block.heading_level <= skipping_below:
            continue
        skipping_below = 0
        if block.heading_level and name.lower().startswith("acknowledg") and _BACK_MATTER.fullmatch(name):
            skipping_below = block.heading_level  # Thanks can come first, with the essay after them.
        elif not _is_contents(blocks, index):
            body.append(block)
    return body


def _is_late(blocks: Sequence[Block], index: int) -> bool:
    """Whether this is where the essay ends, and not a section of it that is called, say, "Notes"."""
    later_sections = [
        block
        for block in blocks[index + 1 :]
        if block.heading_level and not _BACK_MATTER.fullmatch(block.text.strip(":. "))
    ]
    only_appendices = all(re.match(r"appendi", block.text, re.IGNORECASE) for block in later_sections[:1])
    unmistakable = re.match(r"\W*(acknowledg|foot|end)", blocks[index].text, re.IGNORECASE)
    return index > 0 and (only_appendices or bool(unmistakable and index > len(blocks) / 2))


def _is_contents(blocks: Sequence[Block], index: int) -> bool:
    """The heading of a table of contents, or the list under it: it would give the outline away."""
    if _is_contents_heading(blocks[index]):
        return True
    return index > 0 and _is_contents_heading(blocks[index - 1]) and bool(re.match(r"- |1\. ", blocks[index].text))


def _is_contents_heading(block: Block) -> bool:
    return bool(_CONTENTS.fullmatch(block.text.strip("*_: ")))


def _without_numbered_notes(blocks: list[Block]) -> list[Block]:
    first_note = (i for i, block in enumerate(blocks) if block.text.startswith("[1]") and i > len(blocks) / 3)
    return blocks[: next(first_note, len(blocks))]
