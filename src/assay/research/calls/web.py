"""Searching the web, and keeping what is cited from it.

A claim can cite only a URL that a search gave or that was opened. So no source can be invented.
"""

import asyncio
import json
import re
from collections.abc import Sequence
from functools import partial
from urllib.parse import urldefrag, urlencode, urlsplit

from assay.config import ResearchSettings
from assay.errors import AssayError, UsageError
from assay.llm.messages import Json, ProviderBlock, Reply, Tool
from assay.research.calls.arguments import Arguments, Text, Words
from assay.research.calls.desk import BadMove, Desk
from assay.research.calls.looking import Search, room_for_a_result
from assay.research.calls.tools import move
from assay.research.context import body
from assay.research.pages import Page
from assay.research.sources import source_page, text_of
from assay.text import one_line, storable

_SEARCHES_PER_REQUEST = 5
_RESULTS = 8
_MOST_CHARACTERS_KEPT = 200_000


class Opening(Arguments):
    url: Words
    looking_for: Text = ""


@move("Search the web. The results are leads: open one before you rely on it.")
async def web_search(desk: Desk, given: Search) -> str:
    ask = partial(asyncio.to_thread, _ask_searxng, _settings(desk), given.query)
    answer = await desk.run.step(desk.step("web-search"), ask)
    if not (results := answer["results"]) and answer["engines_down"]:
        raise BadMove(_failed(desk, f"these engines did not answer: {answer['engines_down']}"))
    desk.found_on_web |= {result["url"]: (result["title"], result["snippet"]) for result in results}
    listed = (f"{result['title']}\n{result['url']}\n{result['snippet']}" for result in results)
    return "\n\n".join(listed) or "No results. That is no evidence either way: try other words, or report none."


@move("Read a web page. Of a long one you get the passage that best fits `looking_for`.")
async def open_url(desk: Desk, given: Opening) -> str:
    source = await _fetched(desk, urldefrag(given.url).url if _host(given.url) else given.url)
    text = body(desk.graph, source, given.looking_for or desk.query, room_for_a_result(desk))
    return f"{source.headline}\n{source.location}\n\n{text}"


def hosted_search(desk: Desk) -> Tool:
    domains = list(_settings(desk).allowed_domains)
    definition = {"type": "web_search_20250305", "name": "web_search", "max_uses": _SEARCHES_PER_REQUEST}
    return Tool("web_search", "", {}, definition=definition | ({"allowed_domains": domains} if domains else {}))


def note_hosted_results(desk: Desk, reply: Reply) -> None:
    for part in reply.message.parts:
        if isinstance(part, ProviderBlock) and part.data.get("type") == "web_search_tool_result":
            results = part.data.get("content")
            if isinstance(results, dict) and results.get("error_code") != "max_uses_exceeded":
                _failed(desk, str(results.get("error_code")))
            for result in results if isinstance(results, list) else ():
                desk.found_on_web.setdefault(urldefrag(result["url"]).url, (result.get("title") or "", ""))


async def source_at(desk: Desk, given: str) -> Page:
    """The source that an id or a URL names. One from the web is not yet in the graph."""
    if not _host(given):
        return desk.page(given, "source")
    url = urldefrag(given).url
    if url not in desk.found_on_web and url not in desk.opened:
        if stored := next((page for page in desk.graph.pages.values() if page.location == url), None):
            return desk.page(stored.id, "source")
        raise BadMove(f"{url} is not among your search results or the pages that you opened, so it cannot be cited.")
    try:
        return await _fetched(desk, url)
    except BadMove:
        if url not in desk.found_on_web:
            raise
        title, snippet = desk.found_on_web[url]
        return source_page(desk.inquiry.setting.workspace, f"{title or url} (search result only)", snippet, url)


async def _fetched(desk: Desk, url: str) -> Page:
    if url not in desk.opened:
        result = await desk.run.step(desk.step("fetch"), partial(asyncio.to_thread, _read, _settings(desk), url))
        if "error" in result:
            raise BadMove(result["error"])
        desk.opened[url] = source_page(desk.inquiry.setting.workspace, result["title"], result["text"], url)
    return desk.opened[url]


def _failed(desk: Desk, why: str) -> str:
    message = f"A web search failed ({why}), so it is no sign that there is nothing to find."
    desk.inquiry.setting.notify(message)
    return message


def _settings(desk: Desk) -> ResearchSettings:
    return desk.inquiry.setting.lab.project.settings.research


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
