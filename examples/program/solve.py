"""Knows nothing of assay: it only honours OPENAI_BASE_URL and OPENAI_API_KEY, as OpenAI's own SDKs do."""

import json
import os
import sys
from urllib.request import Request, urlopen

question = json.load(sys.stdin)["input"]
body = {
    "model": sys.argv[1],
    "max_tokens": 400,
    "messages": [{"role": "user", "content": f"{question}\n\nWork it out, and end on the number."}],
}
headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", json.dumps(body).encode(), headers)) as reply:
    print(json.load(reply)["choices"][0]["message"]["content"])
