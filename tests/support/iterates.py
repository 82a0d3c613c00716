"""A small iterate on an eval, in which one change to a prompt helps and one to a knob does not."""

import json
import re

WORKFLOW = """
from typing import Literal

from assay import Model, Prompt, Workflow

class Sums(Workflow[str, str]):
    model: Model
    prompt: str = "Add these up."
    style: Literal["words", "verse"] = "words"

    async def execute(self, run, question):
        prompt = Prompt("{{ question }} Think in {{ style }}.", system=self.prompt)
        return await run.ask("answer", self.model, prompt, question=question, style=self.style)
"""
FINDINGS = [
    {"row": 1, "problem": "Vague.", "fix": "Digits.", "prompt_edit": {"stage": "prompt", "add": "Answer in digits."}},
    {"row": 2, "problem": "Dull.", "fix": "Verse.", "knobs": [{"name": "style", "value": "verse"}]},
]


def iterate_on_sums(project, server, rounds=1):
    def script(request):
        if "You examine how a workflow did" in request.text:
            return json.dumps({"findings": FINDINGS})
        return str(int(re.search(r"(\d+) \+", request.text)[1]) + 1000) if "in digits" in request.text else "lots"

    server.script = script
    project.write("sums.py", WORKFLOW)
    project.write("sums.csv", "input,target\n" + "".join(f"{n} + 1000,{n + 1000}\n" for n in range(20)))
    candidate = "{model: lab/small, workflow: 'sums.py:Sums'}"
    project.write("evals/sums.yaml", f"data: sums.csv\ncandidates: [{candidate}]\nscorers: [exact]")
    return project.json(f"iterate --eval sums --rounds {rounds}")
