import re

import pytest

from support.project import essay

BODY = "".join(f"<p>Paragraph {n} makes a point, and then says enough about it to be prose.</p>" for n in range(5))


def feed(url, *slugs, kind="rss"):
    if kind == "atom":
        entries = "".join(
            f'<entry><title>On {s}</title><link href="/p/{s}"/>'
            f'<content type="html"><![CDATA[{BODY}]]></content></entry>'
            for s in slugs
        )
        return "application/atom+xml", f'<feed xmlns="http://www.w3.org/2005/Atom">{entries}</feed>'
    items = "".join(
        f"<item><title>On {s}</title><link>{url}/p/{s}</link><description>Teaser…</description></item>" for s in slugs
    )
    return "text/xml", f'<?xml version="1.0"?><rss version="2.0"><channel>{items}</channel></rss>'


def states(project):
    return {one["id"]: one["state"] for one in project.json("versus essays")}


def test_ids_and_adding_again(each_database, project):
    project.write("in/Café Notes (v2).MD", essay(1))
    project.write("in/deep/猫.txt", essay(2))
    project.write("in/photo.png", b"\x89PNG")
    project.write("in/.hidden/skip.md", essay(3))
    first = project.json("versus add in --source blog")
    assert (sorted(first["added"]), len(first["warnings"])) == (["blog__cafe-notes-v2", "blog__猫"], 1)
    assert len(project.json("versus add in --source blog")["unchanged"]) == 2


def test_a_bad_file_is_named_and_the_rest_are_added(project):
    project.write("in/good.md", essay(1))
    project.write("in/empty.md", "\n")
    project.write("in/broken.md", "---\ntitle: ok\nlist: [1\n---\nText")
    project.write("in/other/good.md", essay(2))
    result = project.json("versus add in missing.md", code=2)
    assert result["added"] == ["local__good"]
    expected = ["broken.md, line 4", "empty.md has no text", "would both be local__good", "Cannot read missing.md"]
    assert all(part in error for part, error in zip(expected, result["errors"], strict=True))


def test_a_file_name_never_becomes_a_title(project):
    project.write("by-a-human.md", "One.\n\nTwo.\n\nThree.\n\nFour.")
    assert project.json("versus add by-a-human.md")["essays"][0]["title"] == "Untitled"


def test_a_url(project, server):
    page = f"<html><title>Łódź</title><body><nav>Home</nav><article>{BODY}</article></body></html>"
    server.pages["/2026/a-city/index.html"] = ("text/html; charset=iso-8859-2", page.encode("iso-8859-2"))
    [one] = project.json(f"versus add {server.url}/2026/a-city/index.html")["essays"]
    assert (one["id"], one["title"], one["words"]) == ("local__a-city", "Łódź", 70)
    assert "HTTP 404" in project.json(f"versus add {server.url}/gone", code=2)["errors"][0]


@pytest.mark.parametrize("kind", ["rss", "atom"])
@pytest.mark.slow
def test_an_essay_dropped_from_its_feed_leaves_the_active_set_until_it_returns(project, server, kind):
    for slug in "ab":
        server.pages[f"/p/{slug}"] = ("text/html", f"<article>{BODY}</article>")
    for slugs, b_state in (("ab", "active"), ("a", "dropped"), ("ab", "active")):
        server.pages["/feed"] = feed(server.url, *slugs, kind=kind)
        result = project.json(f"versus add {server.url}/feed --source blog")
        assert (result["essays"][0]["title"], result["essays"][0]["words"]) == ("On a", 70)
        assert states(project) == {"blog__a": "active", "blog__b": b_state}
        assert project.json("versus complete --model lab/small --dry-run")["planned"] == len(slugs)


@pytest.mark.slow
def test_a_feed_that_fails_drops_nothing(project, server):
    server.pages = {"/p/a": ("text/html", BODY), "/p/b": ("text/html", BODY), "/feed": feed(server.url, "a", "b")}
    project.json(f"versus add {server.url}/feed")
    del server.pages["/p/b"]
    kind, whole = server.pages["/feed"]
    for broken in (whole, whole[: whole.rindex("<item>")], feed(server.url)[1]):
        server.pages["/feed"] = (kind, broken)
        project.json(f"versus add {server.url}/feed", code=2)
        assert set(states(project).values()) == {"active"}


@pytest.mark.slow
def test_entries_with_one_slug_keep_their_own_ids_and_teasers_are_fetched(project, server):
    for year in (2025, 2026):
        server.pages[f"/p/{year}/review"] = ("text/html", f"<article>{BODY}<p>That was {year}.</p></article>")
    ids = []
    for slugs in (["2025/review", "2026/review"], ["2026/review"]):
        kind, text = feed(server.url, *slugs, kind="atom")
        server.pages["/feed"] = (kind, text.replace(BODY, '<p>It began well. <a href="/">Read more</a></p>'))
        ids.append([(one["id"], one["words"]) for one in project.json(f"versus add {server.url}/feed")["essays"]])
    assert (ids[0][0], ids[0][1:]) == (("local__review", 73), ids[1])


def test_a_long_cut_from_the_end_is_reported(project):
    project.write("a.md", essay(1) + "\n## Notes\n\n" + "word " * 99)
    assert project.json("versus add a.md")["warnings"] == ["local__a: left out its last 100 words, from 'Notes' on."]


REAL_ESSAYS = {
    "github-best-practices-for-maintainers": (
        "Best Practices",
        "## What does it mean",
        "refreshed, and productive.",
        17,
    ),
    "hamilton-federalist-84": ("Certain General", "To the People", "the purposes of the Union.", 0),
    "irving-askell-social-scientists": ("AI Safety Needs", "The goal of long-term", "find someone who does.", 29),
    "james-what-pragmatism-means": ("What Pragmatism Means", "Some years ago", "of mother nature.", 0),
    "madison-federalist-10": ("The Same Subject", "To the People", "character of Federalists.", 0),
    "mill-of-individuality": ("Of Individuality", "Such being the reasons", "unaccustomed to see it.", 0),
    "olah-carter-research-debt": ("Research Debt", "Achieving a research-level", "progress in CS more.", 7),
    "russell-on-induction": ("On Induction", "In almost all", "degree of certainty.", 0),
    "thoreau-civil-disobedience": ("On the Duty", "I heartily accept", "anywhere seen.", 0),
}


@pytest.mark.slow
def test_the_real_essays_import_clean(project, shared_data):
    assert len(project.json("versus add", shared_data / "essays")["added"]) == len(REAL_ESSAYS)
    for slug, (title, start, end, headings) in REAL_ESSAYS.items():
        one = project.json("versus essays", f"local__{slug}")
        text = one["text"]
        assert (one["title"][: len(title)], text[: len(start)], text[-len(end) :]) == (title, start, end)
        assert len(re.findall(r"^#", text, re.MULTILINE)) == headings
        assert not re.search(r"<|\]\(|↩|\u2060|Acknowledg|Publius|navigate to|[a-z][.,;”]\d+\s", text)
