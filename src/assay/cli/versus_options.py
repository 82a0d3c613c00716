"""The options that several `assay versus` commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Paths = Annotated[
    list[str], Argument(metavar="PATH...", help="Markdown, text, HTML, Word or PDF files, folders, URLs or feeds.")
]
AllowGarbled = Annotated[bool, Option("--allow-garbled", help="Store a PDF even if its text reads as garbled.")]
Source = Annotated[str, Option(metavar="NAME", help="The first part of each essay's id.")]
Models = Annotated[
    list[str],
    Option("--model", "-m", metavar="MODEL", help="opus, sonnet, haiku, local or <provider>/<model>. Repeatable."),
]
Orch = Annotated[
    str | None,
    Option(
        metavar="WORKFLOW",
        help="draft_and_edit, two_phase, experimental, claim_investigation, or your own as my_flow.py:Class.",
    ),
]
Budget = Annotated[
    int | None, Option(min=1, metavar="N", help="The workflow's rounds or research calls. By default 4.")
]
Knobs = Annotated[
    list[str] | None, Option("--workflow-arg", metavar="KEY=VALUE", help="Set a knob of the workflow. Repeatable.")
]
Replicates = Annotated[int, Option(min=1, metavar="N", help="Independent samples of each continuation.")]
Dimensions = Annotated[
    list[str] | None,
    Option(
        "--dimension",
        metavar="NAME",
        help="general_quality (the default), grounding, would_recommend, or your rubrics/NAME.md. Repeatable.",
    ),
]
VsHuman = Annotated[bool, Option("--vs-human", help="Only pairs that include the original.")]
Logprobs = Annotated[
    bool | None,
    Option("--logprobs/--no-logprobs", help="Read the preference from log-probabilities. The default for local."),
]
Workspace = Annotated[str | None, Option(metavar="NAME", help="The workspace that research reads. By default, versus.")]
Persist = Annotated[bool, Option("--persist", help="Keep the research in the workspace, and do not stage it.")]
Contestants = Annotated[
    str | None, Option(metavar="A,B,…", help="Only pairs with both sides among these source ids or variant names.")
]
JudgeVariant = Annotated[
    str | None,
    Option(
        "--variant", metavar="JUDGE", help="blind (the default), reflective, orch, or your own as my_judge.py:Class."
    ),
]
ReportFile = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write the report here: .md, or .html with charts.")
]


def listed(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def knobs_from(assignments: list[str] | None, **flags: Any) -> dict[str, str]:
    from assay.engine.workflows.workflow import parse_knobs

    return parse_knobs(
        [*(assignments or ()), *(f"{knob}={value}" for knob, value in flags.items() if value is not None)]
    )
