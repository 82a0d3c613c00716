"""Cutting a text where its own content says to, so that a passage is cut alike wherever it recurs."""

import re
import zlib
from collections.abc import Iterator

_USUAL_BYTES = 512
_MOST_BYTES = 2_048

# In JSON: the end of an object in a list, such as a message, the end of a paragraph, and the start of a picture.
_SEAM = re.compile(rb'\}, \{|\\n\\n|;base64,|"data": "')


def passages(text: bytes) -> Iterator[bytes]:
    """Pieces that add up to `text`. If it is UTF-8, so is each of them."""
    start = previous = 0
    for seam in _seams(text):
        stretch = text[previous:seam]
        previous = seam
        if zlib.crc32(stretch) % _USUAL_BYTES < len(stretch) or seam - start >= _MOST_BYTES or seam == len(text):
            yield text[start:seam]
            start = seam


def _seams(text: bytes) -> Iterator[int]:
    """The places where a cut may fall. A long stretch without any is given some, counted from its start."""
    position = 0
    for end in [*(match.end() for match in _SEAM.finditer(text)), len(text)]:
        while position < end:
            position = min(position + _MOST_BYTES, end)
            while position < end and text[position] & 0b1100_0000 == 0b1000_0000:  # Inside a character.
                position += 1
            yield position
