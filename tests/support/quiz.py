"""A file of sums, two prompts, and a scripted model that is better with one of them."""

import json
import re

BOTH = "eval run quiz.jsonl --model lab/small --prompt terse.md --prompt careful.md --score number"
PLAIN = "eval run quiz.jsonl --model lab/small --score number"


def rows(count):
    return [
        {"input": f"What is {n} + 1000?", "target": str(n + 1000), "topic": "odd" if n % 2 else "even"}
        for n in range(count)
    ]


def write_rows(project, records, name="quiz.jsonl"):
    project.write(name, "".join(json.dumps(row) + "\n" for row in records))


def write_quiz(project, server, count=40):
    write_rows(project, rows(count))
    project.write("terse.md", "Answer at once. {{ input }}")
    project.write("careful.md", "Think carefully. {{ input }}")
    server.script = lambda request: pupil(request.text)


def asked(text):
    return int(re.search(r"What is (\d+)", text)[1])


def pupil(text):
    """Always right when told to be careful, and otherwise right on even numbers alone."""
    n = asked(text)
    return f"It is {n + 1000 + (n % 2 and 'carefully' not in text)}."


def scores(document, scorer="number"):
    return [candidate["scores"][scorer] for candidate in document["candidates"]]
