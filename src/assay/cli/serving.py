"""`ui`, `mcp` and `skills`: using assay from a browser or a coding assistant."""

import shlex
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from assay.cli.options import Common, refuse
from assay.text import joined


def ui(
    common: Common,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="By default 8765, or the next that is free.")
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Beyond loopback, reading needs the token too.")] = "127.0.0.1",
) -> None:
    """Serve the web pages and the JSON API, until interrupted."""
    from assay.web.serving import serving

    with serving(common.open_lab(), host, port, prod=common.prod) as served:
        common.output.say(f"Open {served.sign_in_url}", "bold")
        common.output.say("The token in that address lets a browser spend. Ctrl-C stops the server.", "dim")
        common.output.document({"url": served.url, "token": served.token})
        served.wait()
        common.output.say("Stopping, once any fork in flight has landed. Ctrl-C again abandons it.", "dim")


def mcp(
    common: Common,
    max_cost: Annotated[
        float | None, Option(min=0, metavar="USD", help="A ceiling on what all the assistant's calls pay together.")
    ] = None,
) -> None:
    """Serve the commands as tools for a coding assistant, over stdio."""
    import asyncio

    from assay.config import Project
    from assay.mcp.server import Toolbox, serve

    refuse({"--json": common.json}, "does not apply: stdout carries the protocol")
    project = Project.find()
    project.database_url(prod=common.prod)  # So that a missing one is refused now.
    asyncio.run(serve(Toolbox(common.context.find_root().command, project, prod=common.prod, max_cost=max_cost)))


def install_skills(
    common: Common,
    folder: Annotated[
        Path | None, Option("--to", metavar="FOLDER", help="By default .claude/skills in the project.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace skills that differ, such as ones you have edited.")] = False,
) -> None:
    """Write short skills that teach a coding assistant to use assay."""
    from assay.config import Project
    from assay.project.starter import install_skills

    output = common.output
    states = install_skills(folder or Project.find().root / ".claude" / "skills", force=force)
    for path, state in states.items():
        note = " (it differs; --force replaces it)" if state == "kept" else ""
        output.say(f"{state:<9} {output.path(path)}{note}")
    counts = joined([f"{count} {state}" for state, count in Counter(states.values()).items()])
    output.show_answer = partial(output.say, f"\nSkills: {counts}. An assistant reads them when it starts.", "bold")
    output.next_step = "To see which models it can use: assay doctor"
    if "kept" in states.values():
        to = f" --to {shlex.quote(str(folder))}" if folder else ""
        output.next_step = f"To replace those that differ, and lose any edits: assay skills install --force{to}"
    output.document({"skills": [{"path": path, "state": state} for path, state in states.items()]})
