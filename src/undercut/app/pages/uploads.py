"""Files on their way in. Each is the whole body of a request, and goes to the disk as it arrives."""

import secrets
import shutil

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from undercut.app.pages.visit import CASE, CurrentCase, CurrentVisit, Visit
from undercut.app.wording import APP
from undercut.app.workspace import CaseRecord, file_name
from undercut.core.errors import InputError
from undercut.panel import limits

MOST_FILES = 2_000
SPARE_BYTES = 2**27
"""Left free on the disk, for the result."""

router = APIRouter()


@router.get(f"{CASE}/room")
def room(visit: CurrentVisit, case: CurrentCase, name: str, size: int) -> Response:
    """A browser shows no answer to an upload until it has sent all of it, so it asks first."""
    return JSONResponse({"refusal": _refusal(visit, case, name, size)})


@router.put(f"{CASE}/files")
async def receive(visit: CurrentVisit, case: CurrentCase, name: str) -> Response:
    stated = visit.request.headers.get("content-length")
    if stated is None:
        return JSONResponse({"refusal": "An upload must state its size."}, 411)
    if refusal := _refusal(visit, case, name, int(stated)):
        return JSONResponse({"refusal": refusal}, 413, {"Connection": "close"})
    arriving = visit.workspace.scratch() / secrets.token_hex(8)

    def keep() -> None:
        with visit.queue.interrupting(case.number):
            visit.workspace.add_file(case.number, arriving, name)
            forget_verdict(visit, case)

    try:
        with arriving.open("xb") as file:
            async for chunk in visit.request.stream():  # the server ends it at the stated size
                file.write(chunk)
        if refusal := _refusal(visit, visit.workspace.get(case.number) or case, name, 0):
            return JSONResponse({"refusal": refusal}, 409)
        await run_in_threadpool(keep)
    except ClientDisconnect:
        return Response(status_code=400)
    finally:
        arriving.unlink(missing_ok=True)
    return JSONResponse({"refusal": None})


def forget_verdict(visit: Visit, case: CaseRecord) -> None:
    """A verdict holds only for the files and settings that were checked."""
    if case.kind == "verification":
        with visit.workspace.editing(case.number) as edited:
            edited.outcome = None


def _refusal(visit: Visit, case: CaseRecord, given: str, size: int) -> str | None:
    """Why the file cannot be taken, if it cannot."""
    name = file_name(given)
    try:
        limits.check_size(name, size, limits.MAX_BYTES)
    except InputError as too_large:
        return APP.word(too_large.message)
    if size + SPARE_BYTES > shutil.disk_usage(visit.storage.root).free:
        return f"{name}: there is no room for it on the disk. Free some space, and add it again."
    if len(case.pending) >= MOST_FILES:
        return f"{name}: the limit is {MOST_FILES:,} files at a time. Put them in one zip."
    if case.is_busy("run") or (case.kind == "audit" and visit.storage.has_result(case)):
        return f"{name}: was not added, since this {case.kind} is running or has run."
    return None
