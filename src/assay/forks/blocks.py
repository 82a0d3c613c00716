"""Checks on the blocks of content that a user writes by hand."""

from types import NoneType
from typing import Any

from assay.errors import unknown_name

_TEXT = ((str,), "text")
_FIELDS: dict[str, dict[str, tuple[tuple[type, ...], str]]] = {
    "text": {"text": _TEXT},
    "thinking": {"thinking": ((str, NoneType), "text")},
    "tool_use": {"id": _TEXT, "name": _TEXT, "input": ((dict, str), "keys and values")},
    "tool_result": {"tool_use_id": _TEXT, "content": ((str, list, NoneType), "text or a list of blocks")},
}
"""Those that assay reads. Other blocks and fields are for the provider to judge."""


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
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            check_blocks(block["content"], place)
