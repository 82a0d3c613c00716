"""Reads plain text, in which blank lines and indentation mark the paragraphs, headings and quotations."""

import re

from assay.files.documents.document import Block, Document
from assay.files.documents.markdown import split_front_matter

_GUTENBERG = re.compile(r"(?>.*?^\*{3} ?START OF [^\n]*)(.*?)^\*{3} ?END OF ", re.MULTILINE | re.DOTALL)
_LIST_ITEM = re.compile(r"\s*([-*•]|\d+[.)]) ")
_MOST_WORDS_IN_A_TITLE = 16
_MOST_WORDS_IN_A_HEADING = 8


def read_plain(text: str, origin: str) -> Document:
    front_matter, body = split_front_matter(text, origin)
    if book := _GUTENBERG.match(body):
        body = book[1]
    body = re.sub(r"(?m)^\f+", "", body).strip("\n").rstrip()  # A page can break anywhere, so it means nothing.
    chunks = [chunk for chunk in re.split(r"\n\s*\n", body) if chunk.strip()]
    if len(chunks) <= 2 and not _is_wrapped(body):
        chunks = [line.strip() for line in body.splitlines() if line.strip()]

    title = front_matter.get("title")
    if chunks and _is_short_line(chunks[0], _MOST_WORDS_IN_A_TITLE) and title in {None, chunks[0].strip()}:
        title = chunks.pop(0).strip().lstrip("# ")
    blocks = [_block(chunk) for chunk in chunks if any(character.isalnum() for character in chunk)]
    blocks[-1:] = [Block(last.text) for last in blocks[-1:]]  # A last line heads nothing.
    return Document(title, tuple(blocks), front_matter)


def _block(chunk: str) -> Block:
    lines = [" ".join(line.split()) for line in chunk.splitlines()]
    is_list = _LIST_ITEM.match(chunk)
    is_indented = all(line.startswith(("  ", "\t")) for line in chunk.splitlines())
    if not is_list and _is_short_line(chunk, _MOST_WORDS_IN_A_HEADING) and not chunk.rstrip().endswith("?"):
        return Block(" ".join(chunk.split()).lstrip("# "), 2)
    if not is_list and is_indented and len(lines) > 1:
        return Block("\n".join(f"> {line}" for line in lines))
    return Block("".join(("\n" if is_list and _LIST_ITEM.match(line) else " ") + line for line in lines).strip())


def _is_short_line(chunk: str, most_words: int) -> bool:
    line = chunk.strip()
    return (
        "\n" not in line
        and max(len(line.split()), len(line) / 10) <= most_words
        and line[-1] not in ".,;:!\"”'’]…。！」"
        and not line[0].islower()
    )


def _is_wrapped(text: str) -> bool:
    """Whether lines end where the margin was, rather than where paragraphs do."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    return sum(line[-1] in '.?!:"”' for line in lines) < len(lines) / 2
