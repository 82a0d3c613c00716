"""Someone who types the manual's commands in order, and fills in ids from what came before."""

import re
import shlex
import sys
from pathlib import Path

from support.project import essay
from support.researcher import researcher

ROOT = Path(__file__).parents[2]

SCRIPT = """import anthropic
anthropic.Anthropic().messages.create(model="sonnet", max_tokens=99, messages=[{"role": "user", "content": "Hi"}])
"""
FILES = {
    "my_script.py": SCRIPT,
    "what-if.yaml": "system_prompt: Be brief.",
    "study.md": "# Study\n\nCongestion fell after the charge began.",
    "gold.csv": "input,output_1,output_2,gold\nSay it.,Well said.,Badly said.,1\n",
    "essays/debt.md": essay(9),
    "more.md": essay(8),
}


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands_in(page):
    lines = (line for example in examples(page, "sh") for line in example.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("assay ")]


class Reader:
    def __init__(self, project, server, page):
        self.project = project
        self.stand_ins = {"python": sys.executable, "study.pdf": "study.md", "https://example.org/feed.xml": "more.md"}
        server.script = researcher
        project.configure('[aliases]\nlocal = "lab/small"')
        for name, text in FILES.items():
            project.write(name, text)
        if page in {"iterate", "research", "runs", "store", "variants"}:
            project.add_essays()
            self.type(["versus", "complete", "--model", "sonnet"])
        if page == "studies":
            study = examples(ROOT / "docs/studies.md", "yaml")[0]
            project.write("research/1-critics/README.md", study.replace("min_replicates: 10", "min_replicates: 1"))

    def type(self, words):
        words = [self.stand_ins.get(word, word) for word in words]
        agreeing = ["--yes"] * (words[:2] == ["study", "advance"])
        at = words.index("--") if "--" in words else len(words)
        as_json = ["--json"] * ("--format" not in words)
        result = self.project.assay("", *words[:at], *agreeing, *as_json, *words[at:])
        if words[0] == "adopt":  # A scripted model proposes nothing; tests/versus/iterate adopts a real item.
            assert (result.code, "9cd2b0c1" in result.err) == (2, True), result.text
            return
        assert result.code == 0, (words, result.text)
        self._note_ids(words, result.json if as_json else {})

    def _note_ids(self, words, said):
        if words[:2] == ["research", "ask"]:
            self.stand_ins["ID"] = said["id"]
        elif words[:2] == ["fork", "fire"]:
            self.stand_ins["FORK"] = said["forks"][0]["id"]
        elif words[:2] == ["fork", "continue"]:
            self.stand_ins["BRANCH"] = said["runs"][0]["id"]
        elif words[0] in {"versus", "research", "record"} and "done" in said and said["done"]:
            run = said["runs"][0]["id"]
            exchanges = self.project.json("trace", run)["exchanges"]
            self.stand_ins |= {"RUN": run, "3f9a1c2e": run, "EXCHANGE": exchanges[min(1, len(exchanges) - 1)]["id"]}
