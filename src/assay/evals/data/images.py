"""Pictures in rows. A row holds only a picture's path and hash, so that many rows fit in memory."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from assay.config import cache_folder
from assay.errors import UsageError
from assay.files import read_bytes, write_bytes
from assay.llm.messages import Image

SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".webp"}

_KEYS = {"image_file", "sha256"}


def is_image(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == _KEYS


def with_images(value: Any) -> Any:
    """A row, or any part of one, with each picture opened as an `Image`."""
    if is_image(value):
        content = read_bytes(path := Path(value["image_file"]))
        if hashlib.sha256(content).hexdigest() != value["sha256"]:
            raise UsageError(f"{path} has changed since the data was read. Run the eval again.")
        return Image.from_bytes(content, str(path))
    if isinstance(value, dict):
        return {key: with_images(inner) for key, inner in value.items()}
    return [with_images(inner) for inner in value] if isinstance(value, list) else value


def copied_to(folder: Path, value: Any) -> Any:
    """A row, or any part of one, with each picture copied there under a name that says nothing about it."""
    if is_image(value):
        path = Path(value["image_file"])
        (copy := folder / f"{value['sha256']}{path.suffix}").write_bytes(read_bytes(path))
        return value | {"image_file": str(copy)}
    if isinstance(value, dict):
        return {key: copied_to(folder, inner) for key, inner in value.items()}
    return [copied_to(folder, inner) for inner in value] if isinstance(value, list) else value


def as_image(value: Any, folder: Path) -> Any:
    """For a field that was declared a picture: it holds a path, a `data:` URL, a list of those, or nothing."""
    if isinstance(value, list):
        return [as_image(one, folder) for one in value]
    if value is None or is_image(value):
        return value
    if not isinstance(value, str):
        raise UsageError("A picture must be given as a file's path or a data: URL.")
    if not (text := value.strip()):
        return None
    if image := Image.from_url(text):
        return image_of_base64(image.data)
    if text.startswith(("http://", "https://")):
        raise UsageError(f"Pictures are not downloaded. Save {text} and give the file's path.")
    return image_of_file(folder / Path(text.replace("\\", "/")).expanduser())


def image_of_file(path: Path) -> dict[str, str]:
    return {"image_file": str(path.resolve()), "sha256": _checked_hash(read_bytes(path), str(path))}


def image_of_base64(data: str) -> dict[str, str]:
    try:
        return image_of_bytes(base64.b64decode(data))
    except ValueError as error:
        raise UsageError(f"The picture is not valid base64: {error}.") from error


def image_of_bytes(content: bytes) -> dict[str, str]:
    """A picture that has no file of its own gets one in the user's cache folder."""
    sha256 = _checked_hash(content, "The value")
    path = cache_folder() / "images" / sha256
    if not path.exists():
        write_bytes(path, content)
    return {"image_file": str(path), "sha256": sha256}


def _checked_hash(content: bytes, name: str) -> str:
    Image.from_bytes(content, name)
    return hashlib.sha256(content).hexdigest()
