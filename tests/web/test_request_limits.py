import httpx2
import pytest

from assay import Lab, limits
from assay.web.serving import serving


@pytest.fixture
def post(project):
    with Lab() as lab, serving(lab, port=0) as served, httpx2.Client(base_url=served.url, timeout=60) as client:
        paths = client.get("/api/openapi.json").json()["paths"]
        address = next(path for path, methods in paths.items() if "requestBody" in methods.get("post", {}))
        headers = {"Authorization": f"Bearer {served.token}", "Content-Type": "application/json"}
        yield lambda content: client.post(address, content=content, headers=headers)


def test_a_body_that_is_too_large_or_of_unknown_size_is_refused(post):
    for content in (bytes(limits.REQUEST_BYTES + 1), iter([b"{}"])):
        response = post(content)
        assert (response.status_code, "at most 20 MB" in response.json()["error"]) == (413, True)


def test_a_body_that_is_nested_without_end_is_a_bad_request(post):
    response = post(b"[" * 1_000_000)
    assert (response.status_code, "body" in response.json()["error"]) == (400, True)
