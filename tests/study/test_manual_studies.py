"""The manual's studies are valid as printed."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_studies_in_the_manual(project):
    def examples(page, language):
        return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)

    essays, katas, own_eval = examples("studies.md", "yaml")
    [declarations] = examples("findings.md", "yaml")
    project.configure(*examples("studies.md", "toml"))
    project.add_essays()
    project.write("research/1-critics/README.md", essays)
    project.write("research/2-tdd/README.md", katas.replace("min_replicates", f"{declarations}min_replicates"))
    for folder in ("workflows/oneshot", "workflows/tdd"):
        project.write(f"experiments/{folder}/workflow.toml", "")
    for kata in ("game-of-life", "claim-office"):
        for prompt in ("prose", "user-story"):
            project.write(f"experiments/katas/{kata}-{prompt}/prompt.md", "Build it.")
    project.write("research/3-tickets/README.md", own_eval)
    project.write("tickets.csv", "input,target\nIt is broken.,bug\n")
    project.write("plain.md", "{{ input }}")
    project.write("examples.md", "A crash is a bug. {{ input }}")
    project.write("evals/tickets.yaml", "data: tickets.csv\ncandidates: [haiku]\nscorers: [exact]")
    checked = [project.json("study validate", rq) for rq in ("RQ-critics", "RQ-tdd", "RQ-tickets")]
    # The katas above are only prompts, and each is warned of for that.
    notes = [[problem["message"].partition(" ")[2] for problem in study["problems"]] for study in checked]
    assert notes == [[], ["has no hidden suite, so no run of it will be verified."] * 4, []]
    assert [study["target_runs"] for study in checked] == [40, 20, 160]
