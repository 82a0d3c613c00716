"""A fork's body for the original's own model: the recorded one, with only what the overrides change written anew."""

from assay.llm.formats.responses import items_in
from assay.llm.messages import LIMITS, Json, given
from assay.llm.wire import FORMATS, WireRequest, stated_output

_PROMPT = ("instructions", "input")


def as_recorded(
    recorded: Json, unedited: WireRequest, edited: WireRequest, *, keep_other_tools: bool
) -> tuple[Json, list[str]]:
    """The body, and what it loses. `unedited` is the original as assay would have written it."""
    before, after, lost = unedited.body, edited.body, []
    if edited.target.settings.max_tokens == unedited.target.settings.max_tokens:
        # A program may have set no limit. Ours would be a default, which follows other settings.
        if not stated_output(recorded):
            before, after = (_without(body, *LIMITS, *FORMATS[edited.wire].STREAMING) for body in (before, after))
    else:
        before, recorded = _without(before, *LIMITS), _without(recorded, *LIMITS)
    if edited.wire == "responses" and any(after.get(name) != before.get(name) for name in _PROMPT):
        if any(
            item.keys() & {"id", "phase"} or item.get("role") in {"system", "developer"} for item in items_in(recorded)
        ):
            lost.append("the ids and phases of items, and the places of developer messages: an edit writes them anew")
        # The system prompt may have been in either field, so the two are written anew together.
        recorded = _without(recorded, *_PROMPT) | given(**{name: before.get(name) for name in _PROMPT})
    body = patched(recorded, before, after)
    if edited.wire != "anthropic" and before.get("tools") != after.get("tools"):
        tools = _tools(*(one.get("tools") or [] for one in (recorded, before, after)), keep_others=keep_other_tools)
        body = _without(body, "tools") | given(tools=tools or None)
    return body, lost


def patched(base: Json, before: Json, after: Json) -> Json:
    """`base`, with the changes that lead from `before` to `after`."""
    result = dict(base)
    for name in after | before:
        old, new, kept = before.get(name), after.get(name), base.get(name)
        if old == new:
            continue
        if isinstance(kept, dict) and isinstance(new or {}, dict):
            new = patched(kept, old or {}, new or {}) or None
        result[name] = new
        if new is None:
            del result[name]
    return result


def _tools(recorded: list[Json], before: list[Json], after: list[Json], *, keep_others: bool) -> list[Json]:
    """OpenAI's functions have fields, such as `strict`, and fellows, such as web search, that no override shows."""
    own, old = ({_name(tool): tool for tool in tools if tool.get("type") == "function"} for tools in (recorded, before))
    functions = [patched(own[name], old[name], tool) if (name := _name(tool)) in own else tool for tool in after]
    return functions + [tool for tool in recorded if keep_others and tool.get("type") != "function"]


def _name(tool: Json) -> str:
    return str(tool.get("function", tool)["name"])


def _without(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}
