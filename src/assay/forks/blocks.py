"""Checks on the blocks of content that a user writes by hand."""

from pathlib import Path
from types import NoneType
from typing import Any

from assay.errors import unknown_name
from assay.llm.formats.anthropic import encode_message
from assay.llm.messages import Image, Message

_TEXT = ((str,), "text")
_FIELDS: dict[str, dict[str, tuple[tuple[type, ...], str]]] = {
    "text": {"text": _TEXT},
    "thinking": {"thinking": ((str, NoneType), "text")},
    "tool_use": {"id": _TEXT, "name": _TEXT, "input": ((dict, str), "keys and values")},
    "tool_result": {"tool_use_id": _TEXT, "content": ((str, list, NoneType), "text or a list of blocks")},
}
"""Those that assay reads. Other blocks and fields are for the provider to judge."""


def with_pictures_read(value: Any, folder: Path) -> Any:
    """Each `{type: image, path: …}` becomes the picture in that file."""
    if isinstance(value, list):
        return [with_pictures_read(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "image" and "path" in value:
        return encode_message(Message.user(Image.open(folder / str(value["path"]))))["content"][0]
    return {key: item if key == "input" else with_pictures_read(item, folder) for key, item in value.items()}


def check_blocks(blocks: list[Any], holder: str) -> None:
    for number, block in enumerate(blocks, 1):
        place = f"block {number} of {holder}"
        if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
            raise ValueError(f"{place} needs a type, as in {{type: text, text: Hello}}")
        if "text" in block and block["type"] != "text":
            raise unknown_name("type of block", block["type"], ["text"])
        for name, (types, wanted) in _FIELDS.get(block["type"], {}).items():
            if not isinstance(block.get(name), types):
                raise ValueError(
                    f"the {name} of {place} must be {wanted}" if name in block else f"{place} has no {name}"
                )
        if block["type"] == "image" and not _has_its_picture(block.get("source")):
            raise ValueError(f"{place} needs a source with a media_type and data or, in a file of overrides, a path")
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            check_blocks(block["content"], place)


def _has_its_picture(source: Any) -> bool:
    if not isinstance(source, dict):
        return False
    return source.get("type") != "base64" or all(isinstance(source.get(name), str) for name in ("media_type", "data"))
