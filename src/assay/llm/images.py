"""Pictures in requests."""

import base64
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from assay.errors import UsageError
from assay.files import read_bytes

_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")


@dataclass(frozen=True)
class Image:
    """A picture for a model to look at. Give it to `Message.user`, or to a prompt as one of its values."""

    data: str = field(repr=False)
    """In base64."""
    media_type: str

    @classmethod
    def open(cls, path: Path | str) -> Self:
        return cls.from_bytes(read_bytes(Path(path).expanduser()), str(path))

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The picture") -> Self:
        """The type comes from the content, because providers reject a JPEG that is labelled as a PNG."""
        import PIL.Image

        try:
            kind = PIL.Image.open(io.BytesIO(content)).format
        except (OSError, PIL.Image.DecompressionBombError):
            kind = None
        if kind not in _MEDIA_TYPES:
            raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP picture, which are the kinds that models read.")
        return cls(base64.b64encode(content).decode(), _MEDIA_TYPES[kind])

    @classmethod
    def from_url(cls, url: str) -> Self | None:
        """None unless the URL holds the picture itself."""
        start = _DATA_URL.match(url)
        return cls(url[start.end() :], start[1]) if start else None

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"
