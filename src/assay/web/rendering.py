"""Templates, which escape everything, and what all routes need."""

import copy
import json
import re
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from assay.config import Project
from assay.engine.lab import Lab
from assay.llm.models import Catalog
from assay.money import dollars
from assay.text import counted, one_line
from assay.views.bills import paid, paid_briefly
from assay.views.differences import exchange_facts
from assay.views.formats import as_html, html_templates, percent, preview, share_range
from assay.views.output import as_json
from assay.views.page import ResultPage
from assay.views.traces import paid_for, state_of


def _lab(request: Request) -> Lab:
    """The server's database, with assay.toml and .env as they read now."""
    lab: Lab = copy.copy(request.app.state.lab)
    lab.project = Project.find()
    lab.catalog = Catalog(lab.project)
    return lab


OpenLab = Annotated[Lab, Depends(_lab)]


def render(request: Request, template: str, /, *, status: int = 200, **values: Any) -> Response:
    """A result that has a `page` can also be saved as one file, which opens with no server."""
    if isinstance(page := values.get("page"), ResultPage) and wants_a_file(request):
        name = re.sub(r"[^A-Za-z0-9.]+", "-", page.title).strip("-.") or "assay"
        return HTMLResponse(as_html(page), headers={"Content-Disposition": f'attachment; filename="{name}.html"'})
    shared = {
        "can_save": isinstance(page, ResultPage),
        "request": request,
        "project": request.app.state.lab.project.root.name,
        "prod": request.app.state.prod,
    }
    return HTMLResponse(_environment().get_template(f"{template}.html").render(shared | values), status)


def locked_page(request: Request) -> Response:
    message = "This server listens beyond its own machine, so reading needs the token too."
    return render(request, "error", status=401, message=message, needs_token=True, project="", prod=False)


def wants_a_file(request: Request) -> bool:
    return "save" in request.query_params


def render_page(request: Request, page: ResultPage) -> Response:
    """For a result that needs no template of its own."""
    return render(request, "report", page=page)


def as_response(value: Any) -> Response:
    return Response(json.dumps(value, default=as_json), media_type="application/json")


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%d %b %H:%M}" if moment else ""


class _Editable(str):
    """Text that will be sent back, so it must not be altered on its way out. It is still escaped."""


@cache
def _environment() -> Environment:
    environment = html_templates(Path(__file__).with_name("templates"))
    environment.filters |= {
        "as_text": partial(json.dumps, indent=1, ensure_ascii=False),
        "editable": _Editable,
        "counted": counted,
        "dollars": dollars,
        "facts": exchange_facts,
        "paid": paid,
        "paid_briefly": paid_briefly,
        "paid_for": paid_for,
        "state": state_of,
        "percent": percent,
        "preview": preview,
        "range": share_range,
        "start": one_line,
        "when": _when,
    }
    return environment
