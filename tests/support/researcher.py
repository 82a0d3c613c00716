"""A scripted model that can play every part in research. What it says depends only on what it is asked."""

import hashlib
import json
import re
from itertools import groupby

from support.server import Say, essayist, is_assistants, turns_of

SCORES = {"credence": 7, "credence_reason": "Likely.", "robustness": 3, "robustness_reason": "Some evidence."}
ID = r"\[([0-9a-f]{8})\]"


def tools_of(request):
    """Those that it may call."""
    listed = {tool.get("function", tool)["name"]: tool.get("function", tool) for tool in request.body.get("tools", ())}
    allowed = re.search(r"this call may use only: (.+)\.", request.text)
    return {name: listed[name] for name in allowed[1].split(", ")} if allowed else listed


def turn_of(request):
    """In the Responses format one turn is several items."""
    return 1 + sum(is_models for is_models, _ in groupby(turns_of(request.body), is_assistants))


def results_in(request):
    """What the tools said in the last turn."""
    messages = request.body["messages"]
    last = max((n for n, message in enumerate(messages) if message["role"] == "assistant"), default=len(messages))
    if request.wire == "openai":
        return [message["content"] for message in messages[last:] if message["role"] == "tool"]
    blocks = (block for message in messages[last + 1 :] for block in message["content"] if isinstance(block, dict))
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


def calling(*calls, text=""):
    return Say(text, calls=tuple((name, json.dumps(arguments)) for name, arguments in calls))


def claim(headline, content="Because.", **more):
    return "create_claim", {
        "headline": headline,
        "content": content,
        "direction": "supports",
        "strength": 3,
    } | SCORES | more


def question(headline, **more):
    return "create_question", {"headline": headline, "impact": 7} | more


def judgement(headline, content="On balance."):
    return "create_judgement", {"headline": headline, "content": content, "robustness": 3, "robustness_reason": "Fair."}


def dispatch(call, units=1, **more):
    return "dispatch", {"call": call, "units": units} | more


def menu_of(request):
    tool = tools_of(request)["dispatch"]
    return (tool.get("parameters") or tool["input_schema"])["properties"]["call"]["enum"]


def ids_of(kind, request):
    """Those that are listed after the scope."""
    return re.findall(rf"{ID} \({kind}", request.text.partition("## Your scope")[2])[kind in scope_line(request) :]


def scope_line(request):
    return request.text.partition("## Your scope\n\n")[2].partition(")")[0]


def finish(fruit=6, **more):
    return "finish", {"gaps": "Some.", "fruit": fruit} | more


def in_json(request, fruit=6):
    """The answer to a request that has no tools. Only the release asks for a review, which a benchmark compares."""
    if "Review it for the planner" in request.text:
        return json.dumps({"gaps": "Some.", "context_was_adequate": True, "confidence": 3, "fruit": fruit})
    if "These lie under it" in request.text:
        rating = (
            {"curve": "Steep at first."} if "payoff" in request.text else {"impact": 8, "broader_impact": 2, "fruit": 7}
        )
        return json.dumps({"scores": [{"item": int(n)} | rating for n in re.findall(r"^(\d+)\. ", request.text, re.M)]})
    if "asked the same question twice" in request.text:
        return json.dumps({"same": []})
    return None


def researcher(request, fruit=6):
    tools, mark = tools_of(request), hashlib.sha256(request.text.encode()).hexdigest()[:6]
    if not tools:
        return in_json(request, fruit) or essayist(request)
    if turn_of(request) > 1:
        return "Nothing more."
    if "dispatch" in tools:
        return calling(*_plan(request, mark))
    cited = " ".join(f"[{one}]" for one in ids_of("claim", request)[:3])
    if "create_judgement" in tools:
        return calling(judgement(f"Probably so, {mark}.", f"It follows from {cited}."))
    if "write_view" in tools:
        item = {"section": "key_evidence", "text": f"See {cited}.", "importance": 4}
        return calling(("write_view", {"headline": f"View {mark}", "items": [item]}))
    if "write_prose_view" in tools:
        parts = ("headline", "framing", "conclusions", "research_direction", "returns_to_further_work")
        return calling(("write_prose_view", dict.fromkeys(parts, f"Prose {mark}")))
    ending = [finish(fruit)] * ("finish" in tools)
    if "create_variant" in tools:
        return calling(("create_variant", {"headline": f"Variant {mark}", "content": "Narrower."} | SCORES), *ending)
    if "extract_claim" in tools:
        quote = " ".join(request.text.partition("<passage>")[2].split()[:6])
        return calling(("extract_claim", claim(f"Extract {mark}", quote=quote)[1]), *ending)
    moves = [claim(f"Claim {mark} holds."), question(f"Is x{mark} like y{mark}?")]
    return calling(*(one for one in moves if one[0] in tools), *ending, text="Looking.")


def _plan(request, mark):
    menu, questions = menu_of(request), ids_of("question", request)
    if "create_shared_question" in tools_of(request):
        return [dispatch("find_considerations", target=questions[-1] if questions else "")]
    deeper = [dispatch("investigate", 4, target=questions[0])] if "investigate" in menu and questions else []
    allowance = int(re.search(r"You have (\d+) units", request.text)[1]) - 4 * len(deeper)
    wide = [name for name in menu if name not in {"investigate", "assess"}][:allowance]
    return deeper + [dispatch(name, len(range(n, allowance, len(wide)))) for n, name in enumerate(wide)]
