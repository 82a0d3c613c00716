"""The tools that search and read the web.

A claim can cite only a URL that a search gave or that was opened. So no source can be invented.
"""

import asyncio
import json
import re
from collections.abc import Sequence
from functools import partial
from urllib.parse import urldefrag, urlencode, urlsplit

from assay.config import ResearchSettings
from assay.engine.lab import Lab
from assay.engine.workflows.tools import ToolError
from assay.errors import AssayError, UsageError
from assay.llm.messages import Json, ProviderBlock, Reply, Tool
from assay.research.calls.call import ResearchCall, Text, Words, research_tool
from assay.research.context import body
from assay.research.graph import Page
from assay.research.workspace import source_page, text_of
from assay.text import one_line, storable

_SEARCHES_PER_REQUEST = 5
_RESULTS = 8
_MOST_CHARACTERS_KEPT = 200_000


@research_tool("Search the web. The results are leads: open one before you rely on it.")
async def web_search(call: ResearchCall, /, query: Words) -> str:
    ask = partial(asyncio.to_thread, _ask_searxng, _settings(call), query)
    answer = await call.run.step(call.next_step("web-search"), ask)
    if not (results := answer["results"]) and answer["engines_down"]:
        raise ToolError(_failed(call, f"these engines did not answer: {answer['engines_down']}"))
    call.search_results |= {result["url"]: (result["title"], result["snippet"]) for result in results}
    listed = (f"{result['title']}\n{result['url']}\n{result['snippet']}" for result in results)
    return "\n\n".join(listed) or "No results. That is no evidence either way: try other words, or report none."


@research_tool("Read a web page. Of a long one you get the passage that best fits `looking_for`.")
async def open_url(call: ResearchCall, /, url: Words, looking_for: Text = "") -> str:
    source = await _fetched(call, urldefrag(url).url if _host(url) else url)
    text = body(call.graph, source, looking_for or call.query, call.room_for_a_result)
    return f"{source.headline}\n{source.location}\n\n{text}"


def hosted_search(call: ResearchCall) -> Tool:
    domains = list(_settings(call).allowed_domains)
    definition = {"type": "web_search_20250305", "name": "web_search", "max_uses": _SEARCHES_PER_REQUEST}
    return Tool("web_search", "", {}, definition=definition | ({"allowed_domains": domains} if domains else {}))


def note_hosted_results(call: ResearchCall, reply: Reply) -> None:
    for part in reply.message.parts:
        if isinstance(part, ProviderBlock) and part.data.get("type") == "web_search_tool_result":
            results = part.data.get("content")
            if isinstance(results, dict) and results.get("error_code") != "max_uses_exceeded":
                _failed(call, str(results.get("error_code")))
            for result in results if isinstance(results, list) else ():
                call.search_results.setdefault(urldefrag(result["url"]).url, (result.get("title") or "", ""))


async def source_at(call: ResearchCall, given: str) -> Page:
    """The source that an id or a URL names. One from the web is not yet in the graph."""
    if not _host(given):
        return call.page(given, "source")
    url = urldefrag(given).url
    if url not in call.search_results and url not in call.opened:
        if stored := next((page for page in call.graph.pages.values() if page.location == url), None):
            return call.page(stored.id, "source")
        raise ToolError(f"{url} is not among your search results or the pages that you opened, so it cannot be cited.")
    try:
        return await _fetched(call, url)
    except ToolError:
        if url not in call.search_results:
            raise
        title, snippet = call.search_results[url]
        return source_page(call.state.workspace, f"{title or url} (search result only)", snippet, url)


async def _fetched(call: ResearchCall, url: str) -> Page:
    if url not in call.opened:
        result = await call.run.step(call.next_step("fetch"), partial(asyncio.to_thread, _read, _settings(call), url))
        if "error" in result:
            raise ToolError(result["error"])
        call.opened[url] = source_page(call.state.workspace, result["title"], result["text"], url)
    return call.opened[url]


def _failed(call: ResearchCall, why: str) -> str:
    message = f"A web search failed ({why}), so it is no sign that there is nothing to find."
    call.run.notify(message)
    return message


def _settings(call: ResearchCall) -> ResearchSettings:
    return Lab.of(call.run).project.settings.research


def _read(settings: ResearchSettings, url: str) -> Json:
    from assay.files.documents.sources import read_url

    if not _host(url) or urlsplit(url).username:
        return {"error": f"'{url}' is not a plain http or https URL."}
    if not _is_allowed(url, settings.allowed_domains):
        return {"error": f"only these domains may be read: {', '.join(settings.allowed_domains)}."}
    try:
        document = read_url(url, public_only=not settings.allow_private_addresses)
    except UsageError as error:
        return {"error": str(error)}
    text = text_of(document)[:_MOST_CHARACTERS_KEPT]
    return {"title": document.title or url, "text": text} if text else {"error": f"{url} has no readable text."}


def _ask_searxng(settings: ResearchSettings, query: str) -> Json:
    """A search that fails is an outage, and must never pass for one that found nothing."""
    from assay.files.documents.fetching import fetch

    if settings.searxng_url is None:
        raise AssayError("searxng_url is no longer set under [research]")
    address = settings.searxng_url.rstrip("/").removesuffix("/search")
    try:
        answer = json.loads(fetch(f"{address}/search?{urlencode({'q': query, 'format': 'json'})}").data)
        results = [one for one in answer["results"] if _is_allowed(str(one.get("url")), settings.allowed_domains)]
    except (UsageError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise AssayError(f"SearXNG did not answer with results. Is its JSON format enabled? {error}") from error
    found = [
        {
            "url": urldefrag(storable(one["url"])).url,
            "title": one_line(storable(str(one.get("title") or ""))),
            "snippet": one_line(storable(str(one.get("content") or "")), 500),
        }
        for one in results[:_RESULTS]
    ]
    down = [] if answer["results"] else answer.get("unresponsive_engines")
    return {"results": found, "engines_down": one_line(json.dumps(down)) if down else None}


def _is_allowed(url: str, domains: Sequence[str]) -> bool:
    host = _host(url)
    return bool(host) and (not domains or any(f".{host}".endswith(f".{domain.lower()}") for domain in domains))


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname if re.match("https?://", url, re.IGNORECASE) else None
    except ValueError:
        return None
