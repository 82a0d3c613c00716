"""The options that many commands share, each group declared once as a dataclass."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option
from typer.core import TyperCommand

from assay.errors import UsageError
from assay.views.output import Output

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.views.page import ResultPage


FLAG_ORDER = "assay.flag_order"


class OrderedCommand(TyperCommand):
    """Notes the order in which its flags were given, which their values alone do not tell."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[FLAG_ORDER] = [parameter.name for parameter in self.make_parser(ctx).parse_args(list(args))[2]]
        return super().parse_args(ctx, args)


@dataclass(frozen=True)
class Common:
    context: typer.Context
    json: Annotated[bool, Option("--json", help="Print one JSON document; progress goes to stderr.")] = False
    prod: Annotated[bool, Option("--prod", help="Use the database named prod in assay.toml.")] = False
    debug: Annotated[bool, Option("--debug", help="Show tracebacks.")] = False

    @property
    def output(self) -> Output:
        output: Output = self.context.obj
        return output

    def show(self, page: "ResultPage", document: Any = None, file: Path | None = None) -> None:
        """Prints the page, or writes it to `file`. With `--json` the document, if there is one, is printed instead."""
        from assay.views.formats import show_page

        show_page(self.output, page, file)
        if document is not None:
            self.output.document(document)

    def open_lab(self) -> "Lab":
        """It is closed when the command ends."""
        from assay.engine.lab import Lab

        return self.context.with_resource(Lab(prod=self.prod))


@dataclass(frozen=True)
class Spending:
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and its estimate; send nothing.")] = False
    max_cost: Annotated[
        float | None,
        Option(min=0, metavar="USD", help="A ceiling on what this command pays."),
    ] = None
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before spending over $10.")] = False
    limit: Annotated[int | None, Option(min=0, metavar="N", help="Do at most this many runs.")] = None
    concurrency: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Runs at once, and requests at once to each provider."),
    ] = None
    retry_failed: Annotated[
        bool,
        Option("--retry-failed", help="Ask again for refused, truncated and malformed replies."),
    ] = False
    batch: Annotated[bool, Option("--batch", help="Use the providers' batch APIs: half price, within a day.")] = False
    executor: Annotated[
        Literal["local", "ray"] | None, Option(help="Where runs are done: here, as by default, or on a Ray cluster.")
    ] = None
    ui: Annotated[bool, Option("--ui", help="Serve the web pages meanwhile, so that trace addresses open.")] = False

    def __post_init__(self) -> None:
        refuse({"--concurrency": self.batch and self.concurrency}, "does not apply with --batch, which sends in waves")


@dataclass(frozen=True)
class Choosing:
    essay: Annotated[list[str] | None, Option(metavar="ID", help="Only this essay. Repeatable.")] = None
    prefix_label: Annotated[list[str] | None, Option(metavar="LABEL", help="Where essays are cut. Repeatable.")] = None
    include_stale: Annotated[bool, Option("--include-stale", help="Excluded and dropped essays too.")] = False

    @property
    def arguments(self) -> dict[str, Any]:
        return {
            "essay_ids": self.essay or (),
            "prefix_labels": self.prefix_label or (),
            "include_stale": self.include_stale,
        }


def grouped(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = []
    groups: dict[str, Callable[..., object]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        else:
            own.append(parameter)
    fields = {name: list(inspect.signature(group).parameters.values()) for name, group in groups.items()}
    flat = own + [field for name in reversed(fields) for field in fields[name]]

    @functools.wraps(command)
    def ungrouped(**values: Any) -> int | None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields[name]})
        return command(**values)

    signature = inspect.Signature([parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat])
    vars(ungrouped)["__signature__"] = signature
    ungrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return ungrouped


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def refuse(flags: dict[str, Any], reason: str) -> None:
    """Raises for the first of these flags whose value is true, with `reason` after its name."""
    for flag, value in flags.items():
        if value:
            raise UsageError(f"{flag} {reason}.")
