import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import httpx2
import pytest
from cast import Cast, editing, write_essays

from assay import Lab
from assay.versus.reporting.user_labels import UserLabels
from assay.web.app import make_app
from assay.web.guard import Guard
from assay.web.serving import serving

from support.project import wait_until
from support.quiz import BOTH, pupil, rows, write_quiz, write_rows
from support.researcher import researcher
from support.server import error, essayist, prose
from support.site import in_its_own_process

pytestmark = pytest.mark.slow

MARKUP = '<script>alert(1)</script><img src=x onerror="alert(2)">{{ 7 * 7 }}'
DRAFTING = "versus complete -m lab/small --orch draft_and_edit --budget 2"


def first_exchange(project):
    project.add_essays()
    return project.json(f"trace {project.json(DRAFTING)['runs'][0]['id']}")["exchanges"][0]["id"]


def crawl(site):
    """Every page that can be reached by links, by its address."""
    pages, pending = {}, ["/runs", "/versus/judge"]
    while pending:
        response = site.get(address := pending.pop(), follow_redirects=True)
        assert response.status_code == 200, (address, response.text)
        pages[address] = response.text
        for written in re.findall(r'(?:href|data-load)="([^"#]+)', response.text):
            link = address.partition("?")[0] * written.startswith("?") + written.replace("&amp;", "&")
            pending += [link] * (link not in pages and link not in pending and not link.startswith("/static"))
    return pages


def test_with_nothing_stored_each_page_says_what_to_run(site):
    pages = crawl(site)
    assert all(
        "<pre>assay " in pages[path] for path in ("/evals", "/runs", "/versus", "/research", "/studies", "/iterate")
    )


def test_every_link_leads_somewhere_and_no_text_is_markup(project, server, site):
    project.write("essays/one.md", f"# T\n\nOne.\n\nTwo `{MARKUP}`.\n\nThree.\n\n{prose('Rest')}")
    project.json("versus add essays")
    server.script = lambda request: essayist(request).replace("word", MARKUP, 1).replace("merit", MARKUP)
    run = project.json(DRAFTING)["runs"][0]["id"]
    project.json("versus judge -m lab/small")
    exchange = project.json(f"trace {run}")["exchanges"][0]["id"]
    project.json(f"fork continue {project.json(f'fork fire {exchange} --system-prompt', MARKUP)['forks'][0]['id']}")
    server.script = researcher
    asked = project.json("research ask", f"Is {MARKUP} safe?")["id"]
    project.json(f"research dispatch assess {asked} -m lab/small")
    project.json(f"research dispatch scout-estimates {asked} -m lab/small --no-staged --budget 1")
    frontmatter = "id: RQ-1\nquestion: Q?\ntask: completion\nfactors: {model: [lab/small, lab/big]}\n"
    frontmatter += "controls: {essay: any}\noutcomes: [cost_usd]"
    project.write("research/one/README.md", f"---\n{frontmatter}\nmin_replicates: 2\n---\n")
    project.write("research/one/findings.md", f"# Found\n\n{MARKUP}\n\n[x](javascript:alert(3))")

    pages = crawl(site)
    kinds = {re.sub(r"[0-9a-f]{32}", "ID", address.partition("?")[0]) for address in pages}
    assert kinds >= {"/runs/ID/compare", "/runs/ID/changes", "/research/default/ID", "/versus/pairs", "/studies/RQ-1"}
    assert not [address for address, html in pages.items() if re.search(r'<script>|<img src=x|href="javascript', html)]
    assert "writer-1 &lt;script&gt;" in pages[f"/runs/{run}"] and "{{ 7 * 7 }}" in pages[f"/runs/{run}"]
    assert "<del>writer-1</del>" in pages[f"/runs/{run}/insights"]


def test_an_evals_page_holds_its_verdict_and_leads_to_its_runs(project, server, site):
    write_quiz(project, server, count=2)
    write_rows(project, [row | {"input": f"{row['input']} {MARKUP}"} for row in rows(2)])
    server.script = lambda request: f"{MARKUP} {pupil(request.text)}"
    found = project.json(BOTH)
    pages = crawl(site)
    page = unescape(pages["/evals/quiz"])
    assert found["verdict"] in page and f"{MARKUP} It is 1002." in page
    assert all(f"/runs/{run['id']}" in pages["/evals/quiz"] for run in found["runs"])
    assert not [address for address, text in pages.items() if re.search("<script>|<img src=x", text)]
    assert site.get("/evals/quizz").status_code == 404


def test_a_punch_list_links_to_its_evidence(project, server, site):
    write_essays(project.root / "essays", range(1))
    project.json("versus add essays")
    cast = Cast([editing("editor", "Be brief.")])
    server.script = lambda request: cast.reply(request.text)
    found = project.json("iterate -m lab/small --variant baseline --budget 2 --scope completion")
    evidence = found["items"][0]["evidence"]
    page = site.get(f"/iterate/{found['id']}").text
    tested_by = [run_id for item in found["items"] for run_id in item["evidence"]["runs"]]
    assert tested_by and all(f'href="/runs/{run_id}"' in page for run_id in tested_by)
    assert f"/runs/{evidence['citations'][0]['exchange_id']}" in page and f"/runs/{evidence['forks'][0]}" in page
    assert "The edit to system_prompt" in site.get(f"/runs/{evidence['forks'][0]}", follow_redirects=True).text
    assert f"/iterate/{found['id']}" in crawl(site)
    served = site.get(f"/api/iterate/{found['id']}").json()
    assert (served["items"], served["total_cost_usd"]) == (found["items"], found["cost_usd"])


def test_runs_are_filtered_searched_and_paged(each_database, project, server, site):
    project.add_essays(3)
    server.script = lambda request: error(400, "100% broken") if "Title 2" in request.text else essayist(request)
    project.json("versus complete -m lab/small", code=1)
    project.json(f"{DRAFTING} --essay local__essay-1")

    def found(query):
        return site.get(f"/api/runs?{query}").json()

    queries = (
        "",
        "status=failed",
        "status=running",
        "workflow=draft_and_edit",
        "q=ESSAY-1+small",
        "q=100%25",
        "q=%25_",
    )
    assert [found(query)["total"] for query in queries] == [4, 1, 0, 1, 2, 1, 0]
    assert found("offset=1&limit=2")["runs"] == found("")["runs"][1:3]
    assert site.get("/runs?status=faild").status_code == 404 and site.get("/api/runs?limit=0").status_code == 400


def test_the_api_gives_what_the_commands_give(project, server, site):
    exchange = first_exchange(project)
    project.json("versus judge -m lab/small")
    project.json(f"fork fire {exchange}")
    run, asked = project.json("runs")[-1]["id"], project.json("research ask Why?")["id"]
    same = {
        f"runs/{run[:8]}": f"trace {run}",
        f"runs/{run}/diagnosis": f"trace {run} --diagnose",
        f"exchanges/{exchange}": f"fork show {exchange}",
        f"exchanges/{exchange}/forks": f"fork list {exchange}",
        "versus/report": "versus report",
        "versus/judgments": "versus export judgments",
        "research/default": "research list",
        f"research/default/{asked}": f"research show {asked}",
        "studies": "study status",
    }
    for path, command in same.items():
        assert site.get(f"/api/{path}").json() == project.json(command), path
    assert "No run or exchange" in site.get("/api/runs/0123456789").json()["error"]


def test_spending_needs_the_token_our_own_origin_and_a_cap(project, server, site):
    path = f"/api/exchanges/{first_exchange(project)}/forks"
    sent, order = len(server.requests), {"max_cost": 1}
    refused = [
        site.post(path, json=order),
        site.post(path, json=order, headers={"Authorization": "Bearer wrong"}),
        site.post(path, json=order, headers=site.token | {"Origin": "http://localhost:1"}),
        site.post(path, json=order, headers=site.token | {"Origin": "null"}),
        site.post(path, json={}, headers=site.token),
        site.post(path, json=order | {"overrides": {"temprature": 1}}, headers=site.token),
        *(
            site.post(
                path,
                json=order | {"overrides": {"user_messages": [{"role": "user", "content": [block]}]}},
                headers=site.token,
            )
            for block in ({"type": "text", "text": 5}, {"type": "tool_result", "tool_use_id": "1", "content": 5})
        ),
        site.post(path, json={"max_cost": 0.000001}, headers=site.token),
    ]
    assert [one.status_code for one in refused] == [401, 401, 403, 403, 400, 400, 400, 400, 402] and len(
        server.requests
    ) == sent
    assert site.post(path, json={"dry_run": True}, headers=site.token).json()["estimate_usd"] > 0
    [fork] = site.post(path, json=order, headers=site.token).json()["forks"]

    branch = site.post(f"/api/forks/{fork['id']}/continue", json=order, headers=site.token).json()["run_id"]
    wait_until(lambda: site.get(f"/api/runs/{branch}?brief=1").json()["status"] == "done")
    assert site.post(f"/api/forks/{fork['id']}/continue", json=order, headers=site.token).json()["planned"] == 0


def test_stopping_the_server_lets_a_fork_in_flight_land(project, server):
    exchange, stopping = first_exchange(project), threading.Event()

    async def late(request):
        await asyncio.to_thread(stopping.wait)
        await asyncio.sleep(3)
        return essayist(request)

    server.script, sent = late, len(server.requests)
    with ThreadPoolExecutor() as pool, in_its_own_process(project) as site:
        path, token = f"{site.url}/api/exchanges/{exchange}/forks", {"Authorization": f"Bearer {site.token}"}
        pool.submit(httpx2.post, path, json={"max_cost": 1}, headers=token, timeout=60)
        wait_until(lambda: len(server.requests) > sent)
        stopping.set()
    assert project.json(f"fork list {exchange}")["variants"][0]["samples"] == 1


def test_another_host_name_is_refused_and_the_policy_is_strict(site):
    assert site.get("/runs", headers={"Host": "rebound.example"}).status_code == 403
    policy = site.get("/runs", headers={"Host": "localhost:1"}).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


async def test_beyond_loopback_reading_needs_the_token_which_moves_to_a_cookie(lab):
    transport = httpx2.ASGITransport(make_app(lab, Guard("secret-token", exposed=True), prod=False))
    async with httpx2.AsyncClient(transport=transport, base_url="http://lab.example") as client:
        assert [(await client.get(path)).status_code for path in ("/runs", "/api/runs", "/runs?token=no")] == [401] * 3
        locked = (await client.get("/runs?token=no")).text
        assert "That is not the token." in locked and lab.project.root.name not in locked
        assert (await client.get("/static/forms.js")).status_code == 200
        assert (await client.get("/runs?q=a&token=secret-token")).headers["location"] == "/runs?q=a"
        assert (await client.get("/api/runs")).status_code == 200


def test_a_users_verdicts_are_blind_and_feed_calibration(project, server, site):
    project.add_essays(2)
    project.json("versus complete -m lab/small")
    server.script = lambda r: (
        f"{'A' if r.text.index('ORIGINAL') < r.text.index('Continuation B') else 'B'} slightly preferred"
    )
    project.json("versus judge -m lab/small")
    for agreeing in (True, False):
        page = site.get("/versus/judge").text
        pair, shown = re.search(r'data-label="/versus/labels/(\w+)"', page)[1], page.partition("How far the judges")[0]
        assert not re.search("lab/small|human|local__", shown)
        choice = "1" if (page.index("ORIGINAL") < page.index("Continuation B")) == agreeing else "2"
        for one in ("tie", choice):
            site.post(f"/api/versus/labels/{pair}", json={"choice": one}, headers=site.token).raise_for_status()
    assert '<td class="right">50.0%</td>' in site.get("/versus/judge").text
    calibrated = project.json("versus calibrate --pairs labels/general_quality.jsonl -m lab/small")
    assert (calibrated["judges"][0]["n"], calibrated["judges"][0]["accuracy"], calibrated["requests"]) == (2, 0.5, 0)


def test_many_labels_on_one_essay_are_one_essays_evidence_and_cost_nothing_again(project, lab):
    project.add_essays()
    project.json("versus complete -m lab/a -m lab/b -m lab/c -m lab/d --yes")
    project.json("versus judge -m lab/small")
    labelling = UserLabels(lab, "general_quality")
    for pair in labelling.pairs:
        labelling.label(pair, "1")
    calibrated = project.json("versus calibrate --pairs labels/general_quality.jsonl -m lab/small")
    [agreement], [score] = labelling.calibration().judges, calibrated["judges"]
    assert (score["n"], calibrated["requests"]) == (10, 0)
    assert score["accuracy_ci"] == pytest.approx(list(agreement.accuracy_ci))


def test_a_printed_trace_address_leads_somewhere(project, server):
    project.add_essays(3)
    command = "versus complete -m lab/small --limit 1"
    assert "start `assay ui`" in project.assay(command).out
    with Lab() as lab, serving(lab, port=0) as served:
        with serving(lab, port=0):
            pass
        printed = project.assay(command).out
        assert f"[run] {served.url}/runs/" in printed and "start `assay ui`" not in printed
        assert "is in use" in project.assay(f"ui --port {served.url.rpartition(':')[2]}").err

    def looking(request):
        [announcement] = (project.root / ".assay").glob("ui/*/*.json")
        seen.append(httpx2.get(f"{json.loads(announcement.read_text())[0]}/api/runs?status=running").json()["total"])
        return essayist(request)

    seen, server.script = [], looking
    assert "Serving http://127.0.0.1:" in project.assay(f"{command} --ui").out and seen == [1]
    assert not list((project.root / ".assay").glob("ui/*/*.json"))
