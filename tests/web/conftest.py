import httpx2
import pytest

from assay import Lab
from assay.web.serving import serving


@pytest.fixture
def site(project):
    with Lab() as lab, serving(lab, port=0) as served, httpx2.Client(base_url=served.url, timeout=60) as client:
        client.token = {"Authorization": f"Bearer {served.token}"}
        yield client
