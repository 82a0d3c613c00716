"""Reading a stream of server-sent events."""

from collections.abc import AsyncIterable, AsyncIterator


async def event_data(chunks: AsyncIterable[bytes]) -> AsyncIterator[str]:
    """The data of each whole event. Comments and other fields are passed over."""
    data: list[bytes] = []
    unfinished, after_return = b"", False
    async for chunk in chunks:
        lines = (unfinished + (chunk.removeprefix(b"\n") if after_return else chunk)).splitlines(keepends=True)
        after_return = chunk.endswith(b"\r")
        unfinished = b"" if not lines or lines[-1].endswith((b"\n", b"\r")) else lines.pop()
        for ended in lines:
            line = ended.rstrip(b"\r\n")
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif data and not line:
                yield b"\n".join(data).decode(errors="replace")
                data = []
