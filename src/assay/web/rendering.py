"""Templates, which escape everything, and what all routes need."""

import base64
import copy
import json
import threading
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from assay.config import Project
from assay.engine.errands import cost_with_errands, errands_of
from assay.engine.lab import Lab
from assay.llm.catalog import Catalog
from assay.money import dollars
from assay.publishing.page import Chart
from assay.text import counted, one_line, printable
from assay.views.bills import paid
from assay.views.output import Output, as_json, percent
from assay.views.pages import share_range

_ONE_CHART_AT_A_TIME = threading.Lock()  # Matplotlib's style is global.


def _lab(request: Request) -> Lab:
    """The server's database, with assay.toml and .env as they read now."""
    lab: Lab = copy.copy(request.app.state.lab)
    lab.project = Project.find()
    lab.catalog = Catalog(lab.project)
    return lab


OpenLab = Annotated[Lab, Depends(_lab)]


def render(request: Request, template: str, /, *, status: int = 200, **values: Any) -> Response:
    shared = {"request": request, "project": request.app.state.lab.project.root.name, "prod": request.app.state.prod}
    return HTMLResponse(_environment().get_template(f"{template}.html").render(shared | values), status)


def as_response(value: Any) -> Response:
    return Response(json.dumps(value, default=as_json), media_type="application/json")


def documented(show: Callable[..., None], *arguments: Any, **options: Any) -> Response:
    """The document that a command's view prints under `--json`."""
    show(output := _Capture(json=True), *arguments, **options)
    return as_response(output.value)


class _Capture(Output):
    value: Any = None

    def document(self, value: Any) -> None:
        self.value = value

    def _print(self, *text: Any, **how: Any) -> None: ...


def svg_address(svg: bytes | str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg if isinstance(svg, bytes) else svg.encode()).decode()}"


def _chart(chart: Chart) -> str:
    from assay.publishing.charts import as_svg

    with _ONE_CHART_AT_A_TIME:
        return svg_address(as_svg(chart))


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%d %b %H:%M}" if moment else ""


class _Editable(str):
    """Text that will be sent back, so it must not be altered on its way out. It is still escaped."""


def _visible(value: Any) -> Any:
    """Characters that reorder or hide text are spelt out, as in the terminal."""
    return printable(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
        auto_reload=False,
    )
    environment.filters |= {
        "as_text": partial(json.dumps, indent=1, ensure_ascii=False),
        "editable": _Editable,
        "errands": errands_of,
        "whole_cost": cost_with_errands,
        "chart": _chart,
        "counted": counted,
        "dollars": dollars,
        "paid": paid,
        "percent": percent,
        "range": share_range,
        "start": one_line,
        "when": _when,
    }
    return environment
