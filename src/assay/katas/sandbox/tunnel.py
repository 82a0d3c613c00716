"""The tunnel's outer end, which joins each of the relay's channels to the gateway and to nothing else."""

import asyncio
from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from assay.katas.sandbox.relay import HEADER, LARGEST_FRAME, STDOUT

RELAY = Path(__file__).with_name("relay.py")

_MOST_CONNECTIONS = 256


async def carry_frames(process: Process, port: int, stdout: Callable[[bytes], object]) -> None:
    """Carries frames both ways until the command ends."""
    frames, answers = process.stdout, process.stdin
    assert frames and answers
    connections: dict[int, asyncio.StreamWriter] = {}
    answering: set[asyncio.Task[None]] = set()

    async def answer(channel: int, gateway: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            while chunk := await gateway.read(LARGEST_FRAME):
                answers.write(HEADER.pack(channel, len(chunk)) + chunk)
                await answers.drain()
        if not answers.is_closing():
            answers.write(HEADER.pack(channel, 0))

    async def pass_on(channel: int, chunk: bytes) -> None:
        if chunk and channel not in connections and len(connections) < _MOST_CONNECTIONS:
            gateway, connections[channel] = await asyncio.open_connection("127.0.0.1", port)
            answering.add(task := asyncio.create_task(answer(channel, gateway)))
            task.add_done_callback(answering.discard)
        if channel in connections and not chunk:
            connections.pop(channel).close()
        elif channel in connections:
            connections[channel].write(chunk)
            await connections[channel].drain()

    try:
        with suppress(asyncio.IncompleteReadError):
            while True:
                channel, length = HEADER.unpack(await frames.readexactly(HEADER.size))
                chunk = await frames.readexactly(min(length, LARGEST_FRAME))
                if channel == STDOUT:
                    stdout(chunk)
                    continue
                with suppress(ConnectionError):
                    await pass_on(channel, chunk)
    finally:
        for task in answering:
            task.cancel()
        for connection in (*connections.values(), answers):
            connection.close()
