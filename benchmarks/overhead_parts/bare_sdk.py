"""The `openai` SDK on aiohttp, recording nothing. Arguments: replicates, and requests at once."""

import asyncio
import json
import os
import sys
from pathlib import Path

import openai


async def main(replicates: int, at_once: int) -> None:
    prompts = iter(json.loads(Path("prompts.json").read_text(encoding="utf-8")) * replicates)
    settings = {"base_url": os.environ["LOOP_BASE_URL"], "api_key": "none"}
    async with openai.AsyncOpenAI(**settings, http_client=openai.DefaultAioHttpClient()) as client:

        async def work() -> None:
            for prompt in prompts:
                await client.chat.completions.create(model="small", messages=[{"role": "user", "content": prompt}])

        await asyncio.gather(*(work() for _ in range(at_once)))


asyncio.run(main(*map(int, sys.argv[1:])))
