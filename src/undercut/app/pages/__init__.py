"""The app's pages. Addresses are relative to the secret, which `AccessControl` has checked."""

import hashlib
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from undercut.app.chart_worker import ChartWorker
from undercut.app.job_queue import JobQueue, failure_message
from undercut.app.pages import cases, explore, handover, matching, preparing, uploads
from undercut.app.pages.visit import Redirect, Visit
from undercut.app.workspace import Workspace
from undercut.core.errors import UndercutError

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
NOT_FOUND = "There is no such page. It may have been deleted."


def build_site(workspace: Workspace, queue: JobQueue) -> FastAPI:
    site = FastAPI(
        openapi_url=None,  # its pages load from the internet
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    site.state.workspace, site.state.queue = workspace, queue
    site.state.chart_worker = ChartWorker()
    shipped = [
        *(files("undercut.app") / "static").iterdir(),
        *(files("undercut.report") / "templates").iterdir(),
    ]
    assets = {file.name: file.read_bytes() for file in shipped if PurePath(file.name).suffix in _TYPES}

    site.state.assets_hash = hashlib.sha256(b"".join(assets[name] for name in sorted(assets))).hexdigest()[
        :12
    ]

    @site.get(f"/static/{site.state.assets_hash}/{{name}}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name], 200, {"Cache-Control": "max-age=86400"}, _TYPES[PurePath(name).suffix])

    for module in (cases, uploads, preparing, matching, explore, handover):
        site.include_router(module.router)
    for kind in (Redirect, HTTPException, RequestValidationError, UndercutError, OSError, Exception):
        site.add_exception_handler(kind, _explain)
    return site


def _explain(request: Request, error: Exception) -> Response:
    visit = Visit(request)
    match error:
        case Redirect():
            return visit.go(error.address)
        case HTTPException() if error.status_code not in (404, 405):
            status, message = error.status_code, error.detail
        case HTTPException() | RequestValidationError():
            status, message = 404, NOT_FOUND
        case _:
            status, message = 400 if isinstance(error, UndercutError) else 500, failure_message(error)
    return visit.page("problem.html", status, message=message, missing=status == 404)
