"""Pictures in requests: sent in every format, stored once, reserved for, and forkable."""

import asyncio
import io
import random
from decimal import Decimal

import PIL.Image
import pytest
from sqlalchemy import func, select

from assay import Lab, Message, Model, Prompt, Request, UsageError, Workflow
from assay.llm.messages import Image
from assay.llm.wire import WireRequest
from assay.store.blobs import blobs

from support.project import KEY

MODELS = ["sonnet", "lab/small", "gpt-5"]


def picture(seed=0, side=200, kind="PNG"):
    file = io.BytesIO()
    PIL.Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(3 * side * side)).save(file, kind)
    return file.getvalue()


class Describe(Workflow[Image, str]):
    model: Model

    async def execute(self, run, image):
        return await run.ask("look", self.model, Prompt("Here is one:\n{{ image }}\nWhat is it?"), image=image)


@pytest.fixture(autouse=True)
def openai_is_the_scripted_server(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    server.play("Noise.")


def blocks(request):
    return (request.body.get("input") or request.body["messages"])[-1]["content"]


async def test_a_picture_goes_at_its_place_in_every_format_and_is_stored_once(lab, server):
    image = Image.from_bytes(picture())
    for model in MODELS * 2:
        assert await lab.run(Describe(model=model), image) == "Noise."
    assert [blocks(request)[1] for request in server.requests] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image.data}},
        {"type": "image_url", "image_url": {"url": image.url}},
        {"type": "input_image", "image_url": image.url, "detail": "auto"},
    ]
    with lab.database.read() as connection:
        assert connection.scalar(select(func.sum(func.length(blobs.c.text)))) < 1.1 * len(image.data)


async def test_another_picture_is_another_request(lab, server):
    for seed in (1, 2):
        await lab.run(Describe(model="lab/small"), Image.from_bytes(picture(seed, 8)))
    assert len(server.requests) == 2


def test_a_picture_reserves_its_tokens_and_not_its_bytes(lab):
    def worst(*parts):
        return WireRequest.of(
            lab.catalog.resolve(Model("lab/small")), Request((Message.user("Go", *parts),))
        ).worst_case

    small, large = (Image.from_bytes(picture(side=side)) for side in (8, 600))
    assert worst(small) == worst(large) > worst() + Decimal("0.048")


@pytest.mark.parametrize(("first", "second"), list(zip(MODELS, MODELS[1:] + MODELS[:1], strict=True)))
async def test_a_fork_takes_the_picture_to_another_model(project, server, first, second):
    image = Image.from_bytes(picture(side=30))
    with Lab() as lab:
        await lab.run(Describe(model=first), image)
        run_id = lab.runs()[0].run.id
    result = await asyncio.to_thread(project.assay, f"fork fire {run_id} --model {second} --find What --replace Who")
    assert (result.code, "Dropped 1 image" in result.text) == (0, False)
    assert image.data in str(blocks(server.requests[1])[1]) and "Who is it?" in blocks(server.requests[1])[2]["text"]
    shown = (await asyncio.to_thread(project.assay, f"trace {run_id}")).out
    assert "bytes)" in shown and image.data[:80] not in shown


async def test_a_fork_can_show_another_picture(project, server):
    with Lab() as lab:
        await lab.run(Describe(model="lab/small"), Image.from_bytes(picture(side=8)))
        run_id = lab.runs()[0].run.id
    other = project.write("what-if/other.png", picture(1, 8, "JPEG"))
    project.write("what-if/fork.yaml", "user_messages:\n- role: user\n  content: [{type: image, path: other.png}]")
    await asyncio.to_thread(project.json, f"fork fire {run_id} --overrides what-if/fork.yaml")
    assert blocks(server.requests[1]) == [{"type": "image_url", "image_url": {"url": Image.open(other).url}}]
    assert Image.open(other).media_type == "image/jpeg"


@pytest.mark.parametrize("content", [b"", b"not a picture", picture(side=4, kind="BMP")])
def test_a_file_that_models_cannot_read_is_refused(project, content):
    with pytest.raises(UsageError, match=r"scan\.png is not a PNG, JPEG, GIF or WebP"):
        Image.open(project.write("scan.png", content))
