"""Reading the web pages in tests, with a browser or without."""

import lxml.html


def opened(site, address):
    response = site.get(address)
    assert response.status_code == 200, response.text
    return lxml.html.fromstring(response.text)


def words_of(element):
    """As a reader sees them, with the backticks that a message has around a command."""
    marked = lxml.html.tostring(element, encoding="unicode", with_tail=False)
    return " ".join(lxml.html.fromstring(marked.replace("<code>", "`").replace("</code>", "`")).text_content().split())


def assert_shows(page, *, answer, caveats, rows):
    """Holds a page to what a command's JSON says.

    The page must open with just this answer, and give just these caveats. Each of `rows` is a list of cells, formatted
    by the test from the JSON, which one row of a table must have in that order.
    """
    assert [words_of(one) for one in page.find_class("verdict")] == [" ".join(answer.split())]
    assert not page.xpath("//*[contains(@class, 'verdict')]/preceding::table"), "the answer must come first"
    assert sorted(map(words_of, page.find_class("notice"))) == sorted(" ".join(one.split()) for one in caveats)
    shown = [list(map(words_of, row)) for row in page.xpath("//tbody/tr | //summary[@class='step']")]
    assert rows, "no figure was compared"
    assert [row for row in rows if not any(_in_order(row, cells) for cells in shown)] == [], shown


def _in_order(wanted, cells):
    remaining = iter(cells)
    return all(str(one) in remaining for one in wanted)


def press(page, *keys):
    """Call this once the page that should take the keys has shown something of its own."""
    page.wait_for_load_state()
    for key in keys:
        page.keyboard.press(key)
