"""The moves that only read."""

from typing import Annotated

from pydantic import Field

from assay.research.calls.arguments import Arguments, PageId, Text, Words
from assay.research.calls.desk import Desk
from assay.research.calls.tools import move
from assay.research.context import Item, surroundings

_SHARE_FOR_ONE_RESULT = 3
_RESULTS = 8


class Load(Arguments):
    page: PageId
    looking_for: Annotated[Text, Field(description="For a long source: words from the passage that you want.")] = ""


class Explore(Arguments):
    page: PageId


class Search(Arguments):
    query: Words


@move("Read one page in full.")
async def load_page(desk: Desk, given: Load) -> str:
    desk.loaded.append(page := desk.page(given.page))
    return desk.whole(page, given.looking_for, room_for_a_result(desk))


@move("See what is linked to a page: its judgement, subquestions, considerations and support.")
async def explore(desk: Desk, given: Explore) -> str:
    page = desk.page(given.page)
    items = surroundings(desk.graph, page, deep=False)
    return desk.pack(items, room_for_a_result(desk), page.headline).text or "Nothing is linked to it."


@move("Search the whole workspace, including the text of its sources.")
async def search_workspace(desk: Desk, given: Search) -> str:
    items = [Item("Results", hit.page) for hit in await desk.search(given.query, _RESULTS)]
    return desk.pack(items, room_for_a_result(desk), given.query).text or "Nothing in the workspace matches."


def room_for_a_result(desk: Desk) -> int:
    return desk.reader.room_for_pages(0) // _SHARE_FOR_ONE_RESULT


LOOKING = (load_page, search_workspace)
