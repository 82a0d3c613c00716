"""A loopback server that speaks every wire format, streamed and not, and misbehaves on request."""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

_WIRES = {"messages": "anthropic", "chat/completions": "openai", "responses": "responses", "embeddings": "embeddings"}


def turns_of(body):
    """A request's messages or, in the Responses format, its items."""
    turns = body.get("messages", body.get("input")) or []
    return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns


def is_assistants(turn):
    return turn["role"] == "assistant" if "role" in turn else not turn["type"].endswith("_output")


@dataclass
class Received:
    number: int
    wire: str
    raw: bytes
    headers: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        """All the prompt text, in order."""
        body = self.body
        contents = [body.get("system"), body.get("instructions"), *(turn.get("content") for turn in turns_of(body))]
        return "\n".join(c if isinstance(c, str) else "".join(b.get("text", "") for b in c) for c in contents if c)

    @property
    def role(self):
        marks = {"Continuation B": "judge", "<cuts>": "editor", "<critique>": "critic"}
        return next((role for mark, role in marks.items() if mark in self.text), "writer")


@dataclass
class Say:
    text: str | None = ""
    stop: str = "end"  # Or "length", "refusal", or a provider's own word.
    thinking: str | None = None
    calls: tuple = ()  # Of (name, arguments as text).
    tokens: tuple | None = (100, 50)
    cached: int = 0
    logprobs: dict | None = None
    blocks: tuple = ()  # A provider's own, such as those of a hosted search.
    usage_extra: dict = field(default_factory=dict)
    serial: str = ""  # Ends the ids of the message and its calls, for a client that needs them to differ.
    stream_fault: str | None = None  # "ends", "drops" or "error"
    signature: str = "signed"  # Of its thinking.


@dataclass
class Raw:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def error(status, message="scripted failure", headers=None, **fields):
    return Raw(status, {"type": "error", "error": {"type": "api_error", "message": message, **fields}}, headers or {})


def prose(marker, words=30):
    return " ".join([marker, *["word"] * (words - 1)])


def essayist(request):
    """Plays every role, and never says the same thing twice."""
    if request.role == "judge":
        return "Both have merit.\n\nA slightly preferred"
    if request.role == "critic":
        return f"<critique>Note {request.number}.</critique>"
    return f"<continuation>{prose(f'{request.role}-{request.number}')}</continuation>"


class ScriptedServer:
    def __init__(self):
        self.script = essayist
        self.requests = []
        self.answered = []
        self.active = self.peak = 0
        self.pages = {}
        self.fetched = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def play(self, *replies):
        """These in turn, and then the last for ever."""
        first = len(self.requests) + 1
        self.script = lambda request: replies[min(request.number - first, len(replies) - 1)]

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.add_routes(self._routes())
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=512).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _routes(self):
        return [web.post(f"/v1/{{path:{'|'.join(_WIRES)}}}", self._model), web.get("/{p:.*}", self._page)]

    async def _page(self, http):
        self.fetched.append(http.path)
        if http.path not in self.pages:
            raise web.HTTPNotFound
        if isinstance(page := self.pages[http.path], Raw):
            return web.Response(status=page.status, headers=page.headers)
        content_type, body = page
        return web.Response(
            body=body.encode() if isinstance(body, str) else body, headers={"content-type": content_type}
        )

    async def _model(self, http):
        wire, raw = _WIRES[http.match_info["path"]], await http.read()
        request = Received(len(self.requests) + 1, wire, raw, {k.lower(): v for k, v in http.headers.items()})
        return await self._answer(http, request)

    async def _answer(self, http, request):
        self.requests.append(request)
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            reply = self.script(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.active -= 1
        if isinstance(reply, Raw):
            text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
            headers = {"content-type": "application/json; charset=utf-8"} | reply.headers
            return web.Response(status=reply.status, body=text.encode(), headers=headers)
        say = Say(reply) if isinstance(reply, str) else reply
        self.answered.append(request)
        return await self._say(http, request, say)

    async def _say(self, http, request, say):
        if request.wire == "embeddings":
            return web.json_response(_embeddings(say, request.body["input"]))
        whole, events = {"anthropic": _anthropic, "openai": _openai, "responses": _responses}[request.wire](say)
        return await _stream(http, events, say.stream_fault) if request.body.get("stream") else web.json_response(whole)


async def _stream(http, events, fault):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(http)
    await response.write(b": PROCESSING\n\n")
    if fault:
        failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        events = events[:3] + ([failure] if fault == "error" else [])
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        await response.write(f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode())
    if fault == "drops":
        http.transport.abort()
    return response


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _first_token(say):
    top = [{"token": token, "logprob": logprob} for token, logprob in say.logprobs.items()]
    return top[0] | {"top_logprobs": top}


def _anthropic(say):
    blocks, events = [], []

    def add(block, start, deltas):
        index = len(blocks)
        blocks.append(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events.extend({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", "index": index})

    if say.thinking is not None:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(say.thinking)]
        block = {"type": "thinking", "thinking": say.thinking, "signature": say.signature}
        deltas.append({"type": "signature_delta", "signature": say.signature})
        add(block, {"thinking": "", "signature": ""}, deltas)
    for block in say.blocks:
        add(block, {}, [])
    if say.text:
        add(
            {"type": "text", "text": say.text},
            {"text": ""},
            [{"type": "text_delta", "text": h} for h in _halves(say.text)],
        )
    for number, (name, arguments) in enumerate(say.calls):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(arguments)]
        add(
            {"type": "tool_use", "id": f"toolu_{number}{say.serial}", "name": name, "input": json.loads(arguments)},
            {"input": {}},
            deltas,
        )

    stop = {"end": "tool_use" if say.calls else "end_turn", "length": "max_tokens"}.get(say.stop, say.stop)
    read, written = say.tokens or (None, None)
    usage = {"input_tokens": read and read - say.cached, "cache_read_input_tokens": say.cached, **say.usage_extra}
    message = {"id": f"msg{say.serial}", "type": "message", "role": "assistant", "content": [], "stop_reason": None}
    return message | {"content": blocks, "stop_reason": stop, "usage": usage | {"output_tokens": written}}, [
        {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": written and 1}}},
        *events,
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop},
            "usage": {"output_tokens": written, "input_tokens": None},
        },
        {"type": "message_stop"},
    ]


def _openai(say):
    finish = {"end": "tool_calls" if say.calls else "stop", "refusal": "content_filter"}.get(say.stop, say.stop)
    message = {"role": "assistant", "content": say.text}
    deltas = [{"role": "assistant", "content": None}]
    if say.thinking is not None:
        detail = {"type": "reasoning.text", "index": 0}
        message |= {"reasoning": say.thinking, "reasoning_details": [detail | {"text": say.thinking}]}
        deltas += [{"reasoning": h, "reasoning_details": [detail | {"text": h}]} for h in _halves(say.thinking)]
    deltas += [{"content": half} for half in _halves(say.text or "")]
    for number, (name, arguments) in enumerate(say.calls):
        call = {"index": number, "id": f"call_{number}", "type": "function"}
        message.setdefault("tool_calls", []).append(call | {"function": {"name": name, "arguments": arguments}})
        deltas.append({"tool_calls": [call | {"function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": number, "function": {"arguments": h}}]} for h in _halves(arguments)]

    logprobs = {"content": [_first_token(say)]} if say.logprobs else None
    ending = {"index": 0, "finish_reason": finish, "logprobs": logprobs}
    usage = say.tokens and {
        "prompt_tokens": say.tokens[0],
        "completion_tokens": say.tokens[1],
        "prompt_tokens_details": {"cached_tokens": say.cached},
        **say.usage_extra,
    }
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    last = [{"choices": [ending | {"delta": {}}]}, {"choices": [], "usage": usage}, "[DONE]"]
    return {"choices": [ending | {"message": message}], "usage": usage}, chunks + last


def _responses(say):
    items = list(say.blocks)
    if say.thinking is not None:
        items.append({"id": "rs_0", "type": "reasoning", "summary": [{"type": "summary_text", "text": say.thinking}]})
    if say.text:
        said = {"type": "output_text", "text": say.text, "annotations": []}
        if say.logprobs:
            said["logprobs"] = [_first_token(say)]
        content = {"type": "refusal", "refusal": say.text} if say.stop == "refusal" else said
        items.append({"id": "msg_0", "type": "message", "role": "assistant", "content": [content]})
    for number, (name, arguments) in enumerate(say.calls):
        ids = {"id": f"fc_{number}", "call_id": f"call_{number}{say.serial}"}
        items.append({"type": "function_call", "name": name, "arguments": arguments, **ids})
    usage = say.tokens and {
        "input_tokens": say.tokens[0],
        "output_tokens": say.tokens[1],
        "total_tokens": sum(say.tokens),
        "input_tokens_details": {"cached_tokens": say.cached},
        **say.usage_extra,
    }
    status, details = ("incomplete", {"reason": "max_output_tokens"}) if say.stop == "length" else ("completed", None)
    begun = {"id": "resp_0", "object": "response", "status": "in_progress", "error": None, "output": []}
    whole = begun | {"status": status, "incomplete_details": details, "output": items, "usage": usage}
    return whole, [
        {"type": "response.created", "response": begun},
        {"type": "response.in_progress", "response": begun},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": f"response.{status}", "response": whole},
    ]


def _embeddings(say, texts):
    texts = [texts] if isinstance(texts, str) else texts
    data = [{"object": "embedding", "index": n, "embedding": [len(text), 0.5]} for n, text in enumerate(texts)]
    return {"object": "list", "data": data, "usage": {"prompt_tokens": say.tokens[0], "total_tokens": say.tokens[0]}}
