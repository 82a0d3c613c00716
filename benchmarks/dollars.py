"""What the prompt cache, batches and reuse save, by the bill of a scripted provider.

Each essay in the folder given that is long enough is cut to about 5,000 words. The commands run as a
user runs them, against the server of tests/support/billing.py, which bills by Anthropic's published
rules at Sonnet's prices. Its replies are random words from the essays, at the length asked for. They
take as long as a real model's would, on a clock that runs fast, so entries can expire.
The server counts four characters as a token, and does not imitate thinking. Its researcher always takes the
turn that is expected of it, so every token written to the cache is read again; a real one sometimes will not.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from assay.engine.dispatch import prompt_cache
from assay.files.documents.document import as_markdown
from assay.files.documents.sources import open_source

from support.billing import BillingServer
from support.long_form import LongForm
from support.project import ProjectFolder

WORDS = 5_000
CLOCK_SPEED = 20
TOKENS_PER_SECOND = 60
SECONDS_TO_BEGIN = 2

WRITE = "versus complete --model sonnet"
EDIT = f"{WRITE} --orch draft_and_edit"
RESEARCH = f"{WRITE} --orch two_phase"
JUDGE = "versus judge --model sonnet"
THREE_WRITERS = "versus complete --model sonnet --model opus --model fable"
THREE_RUBRICS = "--dimension general_quality --dimension grounding --dimension would_recommend"

CASES = [  # What it is, what comes before, the command, and whether research calls look around first.
    ("draft_and_edit, 4 rounds, 2 critics", None, EDIT, False),
    ("draft_and_edit, 4 rounds, 4 critics", None, f"{EDIT} --workflow-arg n_critics=4", False),
    ("blind judge, 1 pair an essay", WRITE, JUDGE, False),
    ("blind judge, 6 pairs an essay", THREE_WRITERS, JUDGE, False),
    ("blind judge, 6 pairs, 3 rubrics", THREE_WRITERS, f"{JUDGE} {THREE_RUBRICS}", False),
    ("reflective judge, 1 pair", WRITE, f"{JUDGE} --variant reflective", False),
    ("research writer, calls record at once", None, RESEARCH, False),
    ("research writer, calls search first", None, RESEARCH, True),
    ("research writer, record at once, budget 8", None, f"{RESEARCH} --budget 8", False),
    ("research judge, calls record at once", WRITE, f"{JUDGE} --variant orch", False),
    ("research judge, calls search first", WRITE, f"{JUDGE} --variant orch", True),
    ("draft_and_edit, 2 critics, --batch", None, f"{EDIT} --batch", False),
    ("draft_and_edit, a fifth round after four", EDIT, f"{EDIT} --budget 5", False),
]


def long_essays(folder: Path) -> Iterator[str]:
    for item in open_source(folder).items:
        document = item.read()
        for end in range(len(document.blocks)):
            if len((text := as_markdown(document.blocks[:end])).split()) >= WORDS:
                yield f"# {document.title}\n\n{text}\n"
                break


@contextmanager
def project_with(essays: list[str], looks_first: bool) -> Iterator[tuple[ProjectFolder, BillingServer]]:
    server = BillingServer()
    server.script = LongForm(" ".join(essays).replace("<", "").split(), WORDS, looks_first=looks_first)
    os.environ["ANTHROPIC_BASE_URL"] = server.url
    try:
        with TemporaryDirectory() as folder, chdir(folder):
            project = ProjectFolder(Path(folder), server.url)
            for number, essay in enumerate(essays):
                project.write(f"essays/{number}.md", essay)
            project.json("versus add essays")
            yield project, server
    finally:
        server.stop()


def main(folder: Path) -> None:
    essays = list(long_essays(folder))
    prompt_cache.LIFETIME_SECONDS //= CLOCK_SPEED
    print(f"{len(essays)} essays. Input is its cost as a share of the same tokens at the list price.")
    print(f"{'':44}requests  input  unread writes     paid   reuse  caching  batching")
    for name, before, command, looks_first in CASES:
        with project_with(essays, looks_first) as (project, server):
            if before:
                project.json(before, "--yes")
            server.charges.clear()
            server.forget_cache()
            server.speed, server.tokens_per_second = CLOCK_SPEED, TOKENS_PER_SECOND
            server.seconds_to_begin = SECONDS_TO_BEGIN
            said = project.json(command, "--yes")
        if Decimal(str(said["cost_usd"])) != server.bill:
            sys.exit(f"{name}: assay says that it paid {said['cost_usd']}, and the server billed {server.bill}.")
        written = sum(charge.written for charge in server.charges)
        unread = f"{server.tokens_never_read / written:.0%}" if written else "–"
        amounts = "".join(f"{amount:9.2f}" for amount in (said["cost_usd"], *said["saved_usd"].values()))
        print(f"{name:44}{len(server.charges):8}{server.input_share:7.0%}{unread:>15}{amounts}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared/data/essays").resolve())
