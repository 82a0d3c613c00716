"""The same work as a task of Inspect AI: one call for each prompt, and no scorer."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate


@task
def continuations() -> Task:
    prompts = json.loads(Path("prompts.json").read_text(encoding="utf-8"))
    return Task(dataset=[Sample(input=prompt) for prompt in prompts], solver=generate())
