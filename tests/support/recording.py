"""Programs to put under `assay record`."""

import json
import sys

POSTS = """
import json, os, urllib.error, urllib.request
seen = []
for path, body, headers in json.load(open("posts.json")):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], **headers}
    data = (body if isinstance(body, str) else json.dumps(body)).encode()
    try:
        reply = urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, data, headers))
    except urllib.error.HTTPError as error:
        reply = error
    seen.append([reply.status, reply.read().decode()])
json.dump(seen, open("seen.json", "w"))
"""

HELLO = {"model": "lab/small", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


def chat(headers=None, **changes):
    return ["/chat/completions", HELLO | changes, headers or {}]


def record(project, program, *flags):
    project.write("program.py", program)
    return project.assay("record --json", *flags, "--", sys.executable, "program.py")


def post(project, *posts, flags=()):
    project.write("posts.json", json.dumps(posts))
    return record(project, POSTS, *flags), json.loads((project.root / "seen.json").read_text())


def exchanges(project, result):
    return project.json("trace", result.json["runs"][0]["id"])["exchanges"]
