"""The routes together, and what an error looks like."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from assay.engine.lab import Lab
from assay.errors import AssayError, CostGuardError, UsageError
from assay.web import api, spending
from assay.web.guard import Guard
from assay.web.pages import evals, iterates, research, runs, studies, versus
from assay.web.rendering import render


def make_app(lab: Lab, guard: Guard, *, prod: bool) -> FastAPI:
    # The interactive docs load their scripts from a CDN.
    app = FastAPI(title="assay", docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    app.state.lab, app.state.prod = lab, prod
    app.middleware("http")(guard)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for module in (api, spending):
        app.include_router(module.router, prefix="/api")
    for module in (evals, runs, versus, research, studies, iterates):
        app.include_router(module.router, include_in_schema=False)
    for kind in (AssayError, HTTPException, RequestValidationError):
        app.exception_handler(kind)(_explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, one['loc'][1:])) or 'body'}: {one['msg']}" for one in error.errors())
        status, message = 400, "; ".join(problems)
    elif isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, UsageError):
        status, message = 404 if request.method == "GET" else 400, str(error)
    else:
        status, message = 402 if isinstance(error, CostGuardError) else 500, str(error)
    if request.url.path.startswith("/api/"):
        return JSONResponse({"error": message}, status)
    return render(request, "error", status=status, message=message)
