"""The `openai` SDK on aiohttp, recording nothing. The argument is how many requests go at once."""

import asyncio
import json
import os
import sys
from pathlib import Path

import openai


async def main(at_once: int) -> None:
    prompts = (json.loads(line)["input"] for line in Path("rows.jsonl").read_text(encoding="utf-8").splitlines())
    settings = {"base_url": os.environ["LOOP_BASE_URL"], "api_key": "none"}
    async with openai.AsyncOpenAI(**settings, http_client=openai.DefaultAioHttpClient()) as client:

        async def work() -> None:
            for prompt in prompts:
                await client.chat.completions.create(model="small", messages=[{"role": "user", "content": prompt}])

        await asyncio.gather(*(work() for _ in range(at_once)))


asyncio.run(main(int(sys.argv[1])))
