"""Responses can group functions in namespaces. Other formats cannot, so there each goes by a longer name."""

from collections.abc import Iterator

from assay.llm.messages import Json


def flattened(body: Json) -> Json:
    plain = [tool for tool in body.get("tools") or () if tool["type"] != "namespace"]
    grouped = [
        tool
        | {
            "name": _long_name(group["name"], tool["name"]),
            "description": "\n\n".join(filter(None, [group.get("description"), tool.get("description")])),
        }
        for group, tool in _members(body)
    ]
    items = [
        item | {"name": _long_name(item["namespace"], item["name"]), "namespace": None}
        if item.get("namespace") and "name" in item
        else item
        for item in body["input"]
    ]
    return body | {"tools": plain + grouped, "input": items}


def as_asked(long_name: str, body: Json) -> Json:
    """The fields that name a function in a reply to `body`."""
    for group, tool in _members(body):
        if _long_name(group["name"], tool["name"]) == long_name:
            return {"namespace": group["name"], "name": tool["name"]}
    return {"name": long_name}


def _members(body: Json) -> Iterator[tuple[Json, Json]]:
    groups = (tool for tool in body.get("tools") or () if tool["type"] == "namespace")
    return ((group, tool) for group in groups for tool in group["tools"])


def _long_name(namespace: str, name: str) -> str:
    return f"{namespace}__{name}"
