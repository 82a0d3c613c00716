"""What an SDK would have seen to: addresses, headers, proxies, certificates and events."""

import json
import ssl
import subprocess

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from assay import Lab
from assay.llm.transport import event_data

from support.flows import Ask, run_all
from support.project import KEY
from support.server import Raw

STREAM = ': waiting\n\nevent: one\ndata: {"a":\ndata:"é\u2028🙂"}\n\n\nid: 7\ndata: [DONE]\n\ndata: cut off\n'


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sets(st.integers(1, 90)))
async def test_events_are_the_same_wherever_the_chunks_end(newline, cuts):
    stream = STREAM.replace("\n", newline).encode()

    async def chunks():
        ends = sorted(cuts)
        for start, end in zip([0, *ends], [*ends, None], strict=True):
            yield stream[start:end]

    assert [data async for data in event_data(chunks())] == ['{"a":\n"é\u2028🙂"}', "[DONE]"]


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.slow
async def test_a_request_is_what_the_official_sdk_sends(lab, server, model):
    import anthropic
    import openai

    await lab.run(Ask(model=model), "go")
    body = server.requests[0].body
    if model == "sonnet":
        async with anthropic.AsyncAnthropic(api_key=KEY, base_url=server.url) as client:
            await (await client.messages.create(**body)).close()
    else:
        async with openai.AsyncOpenAI(api_key=KEY, base_url=f"{server.url}/v1") as client:
            await client.chat.completions.create(**body)

    def essentials(request):
        incidental = ("x-stainless", "user-agent", "accept-encoding", "connection", "content-length")
        return request.wire, request.body, {k: v for k, v in request.headers.items() if not k.startswith(incidental)}

    ours, theirs = map(essentials, server.requests)
    assert ours == theirs


@pytest.mark.parametrize(("login", "shown"), [("", None), ("user:secret@", "Basic dXNlcjpzZWNyZXQ=")])
async def test_a_proxy_gets_its_own_login_and_is_not_used_for_this_machine(project, server, monkeypatch, login, shown):
    monkeypatch.setenv("http_proxy", server.url.replace("//", f"//{login}"))
    monkeypatch.setenv("no_proxy", "")
    project.configure('[providers.far]\nkind = "openai"\nbase_url = "http://models.invalid/v1"')
    with Lab() as lab:
        for model in ("far/small", "lab/small"):
            await lab.run(Ask(model=model), "go")
    assert [request.headers.get("proxy-authorization") for request in server.requests] == [shown, None]
    assert server.requests[0].headers["host"] == "models.invalid"


async def test_a_redirect_is_followed_with_its_body(lab, server):
    server.play(Raw(307, "moved", {"location": "/v1/chat/completions"}), "found")
    assert await lab.run(Ask(model="lab/small"), "go") == "found"
    assert server.requests[0].raw == server.requests[1].raw


async def test_a_certificate_must_be_trusted(project, monkeypatch):
    certificate, key = project.root / "certificate.pem", project.root / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    async def answer(request):
        return web.Response(text=json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": "safe"}}]}))

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    project.configure(f'[providers.tls]\nkind = "openai"\nbase_url = "{url}"\nmax_attempts = 1')
    with Lab() as lab:
        refused = await run_all(lab, Ask(model="tls/small"), ["go"])
        assert ("certificate verify failed" in refused.runs[0].error, refused.cost_usd) == (True, 0)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert await lab.run(Ask(model="tls/small"), "go") == "safe"
    await runner.cleanup()
