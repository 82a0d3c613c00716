import json
from urllib.parse import urlsplit

import pytest

from assay.files.documents import fetching

from support.researcher import claim, tools_of
from support.server import Raw, Say

ARTICLE = "<html><title>Trail study</title><body><p>Sketch maps saved ten minutes a walk.</p></body></html>"
SEARCH = ("web_search", {"query": "sketch maps"})


@pytest.fixture
def url(bench):
    """An article that the scripted SearXNG finds."""
    server = bench.server
    found = {"url": f"{server.url}/study", "title": "Trail study", "content": "A snippet about maps."}
    server.pages = {"/study": ("text/html", ARTICLE), "/search": ("application/json", json.dumps({"results": [found]}))}
    return found["url"]


def with_searxng(bench, *, private=True, more=""):
    settings = f'searxng_url = "{bench.server.url}"\nallow_private_addresses = {str(private).lower()}\n{more}'
    bench.project.research_settings(settings)


def citing(url, quote="saved ten minutes a walk"):
    return claim("Sketches save time.", evidence=[{"source": url, "quote": quote}])


def quotes_found(bench):
    return [link["quote_found"] for link in bench.show()["links"] if link["type"] == "cites"]


def test_what_is_cited_is_stored_and_what_was_only_read_is_not(bench, url):
    with_searxng(bench)
    bench.server.pages["/aside"] = ("text/plain", "Something else entirely, of no use here.")
    [results], opened, _ = bench.play(
        "web-research",
        [SEARCH],
        [("open_url", {"url": one}) for one in (url, f"{bench.server.url}/aside")],
        [citing(url)],
    )
    assert url in results and "saved ten minutes" in opened[0] and "Something else" in opened[1]
    [source] = bench.project.json("research list --type source")
    assert (source["location"], quotes_found(bench)) == (url, [True])


def test_no_results_is_no_evidence_and_no_source_can_be_invented(bench, url):
    with_searxng(bench)
    bench.server.pages["/search"] = ("application/json", '{"results": []}')
    [results], [refusal] = bench.play("web-research", [SEARCH], [citing(url)])
    assert "no evidence" in results and "cannot be cited" in refusal
    assert len(bench.show()["pages"]) == 1 and bench.project.json("research list --type source") == []


def test_a_search_that_fails_is_an_outage_and_not_an_empty_result(bench, url):
    with_searxng(bench)
    working, bench.server.pages = bench.server.pages, {}
    bench.server.play(Say(calls=(("web_search", '{"query": "maps"}'),)), "Done.")
    assert "SearXNG did not answer" in bench.dispatch("web-research", code=1)["runs"][0]["error"]
    bench.server.pages = working
    bench.dispatch("web-research")
    assert url.encode() in bench.server.requests[1].raw


def test_a_model_cannot_reach_a_private_address_unless_that_is_configured(bench, url):
    with_searxng(bench, private=False)
    port = urlsplit(url).port
    tries = [url, f"http://localhost:{port}/study", f"http://2130706433:{port}/study"]
    _, opened, _ = bench.play("web-research", [SEARCH], [("open_url", {"url": one}) for one in tries], [citing(url)])
    assert all("is a private address" in result for result in opened)
    [source] = bench.project.json("research list --type source")
    assert (source["headline"], quotes_found(bench)) == ("Trail study (search result only)", [False])
    assert bench.server.fetched == ["/search"]


def test_each_hop_of_a_redirect_is_checked(server, monkeypatch):
    server.pages = {"/hop": Raw(302, headers={"location": f"{server.url}/inner"}), "/inner": ("text/plain", "Private.")}
    verdicts = iter([True, False])
    monkeypatch.setattr(fetching, "is_public", lambda address: next(verdicts))
    with pytest.raises(fetching.UsageError, match="private address"):
        fetching.fetch(f"{server.url}/hop", public_only=True)
    assert server.fetched == ["/hop"]


def test_only_addresses_on_the_open_internet_are_public():
    private = ["127.0.0.1", "10.1.2.3", "192.168.0.9", "169.254.3.4", "100.64.0.1", "0.0.0.0", "224.0.0.1"]
    private += ["::1", "fd00::1", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert [one for one in private if fetching.is_public(one)] == []
    assert fetching.is_public("93.184.215.14") and fetching.is_public("2606:2800::1")


def test_other_schemes_and_other_domains_are_refused(bench, url):
    with_searxng(bench, more='allowed_domains = ["example.org"]')
    tries = [SEARCH, ("open_url", {"url": url}), ("open_url", {"url": f"file://{bench.project.root}/assay.toml"})]
    [[results, domain, scheme]] = bench.play("web-research", tries)
    assert "No results" in results and "only these domains" in domain and "not a plain http" in scheme


def test_claude_searches_for_itself_and_a_paused_turn_is_sent_back(bench, url):
    bench.project.research_settings("allow_private_addresses = true")
    use = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "maps"}}
    hit = {"type": "web_search_result", "url": url, "title": "Trail study", "encrypted_content": "opaque"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [hit]}
    paused = Say(stop="pause_turn", blocks=(use, found), usage_extra={"server_tool_use": {"web_search_requests": 1}})
    bench.play("web-research", paused, [citing(url)], model="haiku")
    first, second, *_ = bench.server.requests
    assert tools_of(first)["web_search"] == {"type": "web_search_20250305", "name": "web_search", "max_uses": 5}
    assert second.body["messages"][-1] == {"role": "assistant", "content": [use, found]}
    assert quotes_found(bench) == [True] and 0.01 < bench.last["cost_usd"] < 0.02  # One search, and tokens.


def test_a_search_whose_engines_are_down_is_not_taken_for_no_evidence(bench, url):
    with_searxng(bench)
    bench.server.pages["/search"] = ("application/json", '{"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]}')
    [[result]] = bench.play("web-research", [SEARCH])
    assert "A web search failed" in result and "CAPTCHA" in result


def test_a_hosted_search_that_fails_is_reported(bench):
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    bench.server.play(Say("None.", blocks=({"type": "web_search_tool_result", "content": failure},)))
    assert "A web search failed (unavailable)" in bench.project.assay(f"research dispatch web-research {bench.id}").out
