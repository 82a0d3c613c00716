"""The options that several `assay research` commands take."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from assay.cli.options import Spending
from assay.cli.versus_options import knobs_from
from assay.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.research import Page, Workspace
    from assay.research.graph import Graph

PageId = Annotated[str, Argument(metavar="ID", help="A page's id, or its first 8 characters.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, or its first 8 characters.")]
WorkspaceName = Annotated[str | None, Option("--workspace", metavar="NAME", help="By default, the one in use.")]


@dataclass(frozen=True)
class Viewing:
    workspace: WorkspaceName = None
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="See the workspace as this run left it, staged or not.")
    ] = None

    def open(self, lab: "Lab") -> "Workspace":
        from assay.research import Workspace

        return Workspace(lab, self.workspace, run=self.run)

    def current(self, lab: "Lab", page_id: str) -> tuple["Graph", "Page"]:
        """The graph, and the page that now stands for this one."""
        place = self.open(lab)
        graph = place.graph()
        return graph, graph.current(place.page(page_id, graph).id)


@dataclass(frozen=True)
class Researching:
    model: Annotated[
        str | None, Option("--model", "-m", metavar="MODEL", help="By default opus, or haiku in a smoke test.")
    ] = None
    budget: Annotated[
        int | None, Option(min=1, metavar="N", help="The most research calls to make. Planning and reviews are free.")
    ] = None
    smoke_test: Annotated[bool, Option("--smoke-test", help="One round a call and two turns a round.")] = False
    workspace: WorkspaceName = None
    name: Annotated[str | None, Option(metavar="TEXT", help="The run's name. By default, the page's headline.")] = None
    settings: Annotated[
        list[str] | None, Option("--workflow-arg", metavar="KEY=VALUE", help="Change a research setting. Repeatable.")
    ] = None
    fresh: Annotated[bool, Option("--fresh", help="Start a new run, even if an earlier one could be picked up.")] = (
        False
    )

    def arguments(self, lab: "Lab", spending: Spending, **flags: Any) -> dict[str, Any]:
        from assay.config import Strategy

        for name in knobs_from(self.settings):
            if name in {"model", "budget"}:
                raise UsageError(f"Give the {name} with --{name}, not as a setting.")
            if name not in Strategy.model_fields:
                raise unknown_name("research setting", name, Strategy.model_fields)
        knobs = knobs_from(self.settings, model=self.model, budget=self.budget, **flags)
        origin = lab.project.variable("ASSAY_ORIGIN") or "cli"
        own = {"workspace": self.workspace, "name": self.name, "fresh": self.fresh, "smoke_test": self.smoke_test}
        return knobs | own | {"origin": origin, "retry_failed": spending.retry_failed}
