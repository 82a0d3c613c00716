"""One research call in progress, the engine's tool loop as it uses it, and how its tools are defined."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from assay.engine.workflows.tools import FunctionTool, ToolError, ToolLoop, tool
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Message, Reply, Request, Tool, ToolCall, ToolResult
from assay.research import context
from assay.research.citations import citation_links, cited_ids, mentioned_ids
from assay.research.context import ContextItem, Packed
from assay.research.graph import SHORT_ID, CallRecord, GraphChange, Link, Page, PageType
from assay.research.matching import normalised, size
from assay.research.search import Hit
from assay.research.state import ResearchState
from assay.text import storable

Text = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(storable)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(storable)]
ScopeOrId = Annotated[Text, Field(description="A page's id. Leave it out to mean your scope.")]

_MOST_CALLS_PER_TURN = 24
_FEW_TURNS = 2
_READS = {"load_page", "search_workspace", "explore", "web_search", "open_url"}
_ONE_SENTENCE = r'^[A-Z][^\[\]"\\\n.?]{15,250}[.?]$'
_RESULTS_THAT_SHOULD_FIT = 3


class ResearchCall:
    """One round of a call, which its tools read and add to. It has its own copy of the graph until it is closed.

    Its scope is the question or claim that it is about.
    """

    def __init__(self, state: ResearchState, name: str, scope: Page, source_id: str | None = None) -> None:
        self.state, self.name, self.scope = state, name, scope
        self.run, self.graph, self.limits = state.run.scope(name), state.graph, state.limits
        self.room_for_a_result = self.limits.room_for_pages(0) // _RESULTS_THAT_SHOULD_FIT
        self.source = self.graph.pages[source_id] if source_id else None  # The one that an ingest reads.
        self.query = f"{self.scope.headline} {self.scope.content[:300]}"
        self.made = GraphChange()
        self.search_results: dict[str, tuple[str, str]] = {}  # By URL: the title and snippet that a web search gave.
        self.opened: dict[str, Page] = {}  # By URL: the web pages that it has read. Only those that it cites are kept.
        self.loaded: list[Page] = []
        self.finished = False
        self.misquoted = False  # In the turn that is being carried out.
        self.review: dict[str, Any] = {}  # What it says of its own work, as fields of its record.
        self._seen = {self.scope.short_id: self.scope}
        self._numbers = count(1)

    @property
    def may_end(self) -> bool:
        """Whether the model has said all that it must. The call then ends, unless it has a result to read."""
        return "fruit" in self.review

    def next_step(self, kind: str) -> str:
        return f"{kind}-{next(self._numbers)}"

    @property
    def root(self) -> Page:
        """The question or claim that the whole run is about."""
        return self.graph.current(self.state.root_id)

    def brief(self) -> str:
        """The text of the root and then of the scope, each under its heading."""
        headings = {self.root.id: "The wider inquiry", self.scope.id: "Your scope"}
        return "\n\n".join(f"## {title}\n\n{self.in_full(self.graph.pages[one])}" for one, title in headings.items())

    def in_full(self, page: Page, query: str = "", room: int = context.PASSAGE_BYTES) -> str:
        self.see(page)
        rest = context.body(self.graph, page, query or self.query, room)
        return f"{context.headline(self.graph, page)}\n{rest}".rstrip()

    def pack(self, items: Iterable[ContextItem], room: int, query: str = "") -> Packed:
        packed = context.pack(self.graph, (i for i in items if i.page.id != self.scope.id), room, query or self.query)
        self.see(*packed.shown)
        return packed

    def room_beside(self, *texts: str) -> int:
        """The bytes for pages in a request that also holds these texts."""
        return self.limits.room_for_pages(sum(map(size, texts)))

    def see(self, *pages: Page | None) -> None:
        """Note that the model has been shown these."""
        self._seen.update((page.short_id, page) for page in pages if page)

    async def search(self, query: str, limit: int, *types: PageType, besides: Iterable[str] = ()) -> list[Hit]:
        """Search the graph. The result is journaled, as embeddings differ from one machine to the next."""
        known = {self.scope.id, self.state.root_id, *besides}

        def wanted(page: Page) -> bool:
            return page.id not in known and (not types or page.type in types)

        async def look() -> list[tuple[str, float | None]]:
            hits = await asyncio.to_thread(self.state.index.search, self.graph, query, limit, wanted)
            return [(hit.page.id, hit.similarity and round(hit.similarity, 3)) for hit in hits]

        found = await self.run.step(self.next_step("search"), look)
        return [Hit(self.graph.pages[page_id], similarity) for page_id, similarity in found]

    def page(self, given: str, *types: PageType) -> Page:
        """The current page for an id that the model wrote. With no id, the scope."""
        wanted = given.strip().strip("[]").lower()
        try:
            known = self._seen.get(wanted) or (self.graph.find(wanted) if wanted else self.scope)
        except UsageError:
            advice = f"Use the {SHORT_ID} characters in square brackets."
            raise ToolError(f"no page has the id '{given}'. {advice}") from None
        self.see(page := self.graph.current(known.id))
        if types and page.type not in types:
            raise ToolError(f"[{page.short_id}] is a {page.type}, and this needs a {' or '.join(types)}.")
        return page

    def new_id(self, *identity: Any) -> str:
        """A page's id, computed so that the same page made twice is one page."""
        return digest(self.state.workspace, *identity)

    def citations(self, page: Page, *, strict: bool = True) -> list[Link]:
        """The links that a page's text implies. A question stands for its judgement."""
        cited, bracketed = {}, cited_ids(page.full_text)
        for given in mentioned_ids(page.full_text):
            try:
                found = self.page(given)
            except ToolError:
                if strict and given in bracketed:
                    raise
                continue
            if evidence := self.graph.judgement(found.id) if found.type == "question" else found:
                cited[given] = evidence
        return list(citation_links(page, cited))

    def add(self, *things: Page | Link) -> None:
        pages = tuple(one for one in things if isinstance(one, Page))
        links = tuple(one for one in things if isinstance(one, Link))
        self.graph = self.graph.plus(GraphChange(pages, links))
        self.made = replace(self.made, pages=self.made.pages + pages, links=self.made.links + links)
        self.see(*pages)

    def rescore(self, page: Page) -> None:
        self.graph = self.graph.plus(GraphChange(rescored=(page,)))
        self.made = replace(self.made, rescored=(*self.made.rescored, page))

    def with_headline(self, headline: str, among: Iterable[Page]) -> Page | None:
        """The first page that has the same words as its headline."""
        wanted = normalised(headline)
        self.see(found := next((page for page in among if normalised(page.headline) == wanted), None))
        return found

    async def close(self, call_type: str, **facts: Any) -> CallRecord:
        """Store what it made, as one change. `facts` are fields of the record."""
        saw = tuple(sorted(page.id for page in self._seen.values()))
        record = CallRecord(call_type, self.scope.id, self.state.path + self.name, self.limits.name, saw=saw)
        record = replace(record, **self.review | facts)
        await self.state.store(replace(self.made, note=record))
        return record


def research_tool(description: str) -> Callable[[Callable[..., Any]], FunctionTool]:
    """`tool`, for a function that takes the `ResearchCall` first. A replay carries it out again on the same graph."""

    def define(function: Callable[..., Any]) -> FunctionTool:
        made = tool(description)(function)
        return replace(with_schema(made, _untitled(made.definition.input_schema)), journaled=False)

    return define


def with_schema(original: FunctionTool, schema: Any) -> FunctionTool:
    return replace(original, definition=replace(original.definition, input_schema=schema))


class ResearchLoop(ToolLoop):
    """Ends when the call has finished, the model repeats itself, or the turns or the room run out.

    No request is sent only to hear the model say that it is done.

    If the model stops, `reminder` may give one message that asks it to go on. `expects_more_turns` says whether the
    conversation is worth caching. `shared_tools` are listed in place of `tools`, which alone can be called.
    """

    def __init__(
        self,
        call: ResearchCall,
        tools: Sequence[FunctionTool],
        turns: int,
        *,
        shared_tools: Sequence[FunctionTool] = (),
        expects_more_turns: Callable[[], bool] = lambda: False,
        reminder: Callable[[], str | None] = lambda: None,
        on_reply: Callable[[Reply], None] = lambda reply: None,
    ) -> None:
        if call.limits.tiny:
            tools = [replace(tools[0], definition=_simplified(tools[0].definition))]
        turns = _FEW_TURNS if call.limits.tiny or call.state.knobs.smoke_test else turns
        super().__init__(call.run, call.state.model, [one.bind(call) for one in tools], max_turns=turns)
        self._call, self._listed = call, tuple(one.definition for one in shared_tools)
        self._expects_more_turns, self._reminder, self._on_reply = expects_more_turns, reminder, on_reply
        self._last_words, self._bytes_used, self._reminded = "", 0, False
        self._awaits_results = False
        self._asked_before: list[object] = []

    async def converse(self, opening: Request) -> str | None:
        """Returns any prose that the model ended with, or None after a bad reply. Pages made before that stay."""
        opening = replace(opening, system=self._call.state.prompts.get("method", opening.system))
        if self._call.limits.tiny:  # It would copy its instructions into its pages.
            opening = replace(opening, system="", must_call=True)
        return self._last_words if await self.run.optional(self.ask(opening)) else None

    async def send(self, request: Request) -> Reply:
        request = replace(request, tools=self._listed or request.tools)
        self._bytes_used = self._bytes_used or size(request.text) + size(repr(request.tools))
        return await super().send(replace(request, cache=self.turn < self.max_turns and self._expects_more_turns()))

    async def respond(self, request: Request, reply: Reply) -> Request | None:
        self._on_reply(reply)
        self._last_words = "" if reply.tool_calls else reply.text.strip()
        asked = [(call.name, call.raw_arguments) for call in reply.tool_calls]
        if asked and asked in self._asked_before:
            return None
        self._asked_before.append(asked)
        self._awaits_results = False
        following = await super().respond(request, reply)
        if self._call.may_end and not (self._awaits_results or reply.paused):
            return None
        if following is None:
            if self._reminded or not (message := self._reminder()):
                return None
            self._reminded = True
            following = replace(request, messages=(*request.messages, reply.message, Message.user(message)))
        self._bytes_used += size(repr(list(following.messages[len(request.messages) :])))
        is_full = self._bytes_used > self._call.limits.room and not reply.paused
        return None if self._call.finished or is_full else following

    def out_of_turns(self, reply: Reply) -> Reply:
        return reply

    async def results(self, reply: Reply) -> list[ToolResult]:
        self._call.misquoted = False
        results = await super().results(reply)
        reads = any(call.name in _READS for call in reply.tool_calls)
        self._awaits_results = reads or self._call.misquoted or any(result.is_error for result in results)
        return results

    async def call(self, call: ToolCall, number: int) -> str:
        if number > _MOST_CALLS_PER_TURN and call.name != "finish":
            raise ToolError(f"a turn may have at most {_MOST_CALLS_PER_TURN} tool calls.")
        if call.name not in self.tools and any(one.name == call.name for one in self._listed):
            raise ToolError(f"{call.name} is for another kind of call. Yours are {', '.join(self.tools)}.")
        return await super().call(call, number)


def _simplified(definition: Tool) -> Tool:
    """Only the required fields, with each text held to one sentence. A tiny model fills any other with nonsense."""

    def in_sentences(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if node.get("type") == "string" and "enum" not in node:
            return {"type": "string", "pattern": _ONE_SENTENCE}
        return {key: in_sentences(value) for key, value in node.items()}

    schema = in_sentences(definition.input_schema)
    properties = {name: schema["properties"][name] for name in schema.get("required", ())}
    needed = {key: value for key, value in schema.items() if key != "$defs" or "$ref" in repr(properties)}
    return replace(definition, description="", input_schema=needed | {"properties": properties})


def _untitled(schema: Any) -> Any:
    """Without pydantic's titles and defaults, which tell the model nothing and are paid for on every turn."""
    if not isinstance(schema, dict):
        return schema
    noise = {"title", "default"} if "type" in schema or "$ref" in schema else set()
    return {key: _untitled(value) for key, value in schema.items() if key not in noise}
