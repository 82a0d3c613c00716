"""A chat completions server on loopback that does as little as it can. It prints its port.

Each reply comes after the latency given in seconds. `GET /count` says how many requests it has answered.
It counts anything else as a stray, so that it can stand in as a proxy and show what tried to leave the machine.
"""

import asyncio
import json
import sys
from collections import Counter

REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "small",
    "choices": [
        {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": f"<continuation>{'And so it went on. ' * 60}</continuation>"},
        }
    ],
}


def response(body: object, status: str = "200 OK") -> bytes:
    text = json.dumps(body)
    return f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode()


async def serve(latency: float) -> None:
    counts: Counter[str] = Counter()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                if head.startswith(b"post /v1/chat/completions "):
                    size = int(head.partition(b"content-length:")[2].split()[0])
                    await reader.readexactly(size)
                    await asyncio.sleep(latency)
                    counts["answered"] += 1
                    usage = {"prompt_tokens": size // 4, "completion_tokens": 400, "total_tokens": size // 4 + 400}
                    writer.write(response(REPLY | {"usage": usage}))
                elif head.startswith(b"get /count "):
                    writer.write(response({"answered": counts["answered"], "strays": counts["strays"]}))
                else:
                    counts["strays"] += 1
                    writer.write(response({}, "403 Forbidden"))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1_024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
