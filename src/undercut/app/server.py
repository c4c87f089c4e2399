"""Serving the app's folder to this machine alone."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from secrets import compare_digest

from filelock import FileLock, Timeout
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from undercut.app.workspace import ServerAddress, Workspace, prepare_folder, read_address, write_address
from undercut.core.errors import InputError
from undercut.core.messages import Option

HOST = "127.0.0.1"
SHUTDOWN_S = 2
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no referrer at all, browsers would send the app's own forms with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
REFUSAL = "This address is not Undercut's. Open the whole address that it printed when it started."


class AccessControl:
    """Refuses a request that lacks the secret, names another host, or comes from another site.

    The secret is the start of every path, because a cookie would also go to any other server on this machine.
    """

    def __init__(self, app: ASGIApp, secret: str, port: int) -> None:
        self._app, self._secret = app, secret
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        if self._admits(scope):
            await self._app({**scope, "root_path": f"/{self._secret}"}, receive, send_guarded)
        else:
            await PlainTextResponse(REFUSAL, 403)(scope, receive, send_guarded)

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, given = headers.get("host"), scope["path"][1:].partition("/")[0]
        return (
            host in self._hosts
            and headers.get("origin") in (None, f"http://{host}")
            and compare_digest(given.encode(errors="replace"), self._secret.encode())
        )


def serve_folder(folder: Path, port: int | None, announce: Callable[[str], None]) -> bool:
    """Serve until interrupted. `announce` gets the address once it can be opened.

    Returns False at once if the folder is being served already, at the address that is then announced.
    """
    storage = prepare_folder(folder)
    address = read_address(storage)
    try:
        held = FileLock(storage.private / "server.lock").acquire(timeout=0)
    except Timeout:
        announce(_url(address))
        return False
    with held, _listen(port, address.port) as listener:
        address.port = listener.getsockname()[1]
        write_address(storage, address)
        workspace = Workspace(folder)
        # A browser that comes now waits in the socket's queue while the libraries load.
        announce(_url(address))
        _run(workspace, address, listener)
    return True


def _url(address: ServerAddress) -> str:
    return f"http://{HOST}:{address.port}/{address.secret}/"


def _listen(asked: int | None, last: int) -> socket.socket:
    if asked is None:
        with suppress(OSError):
            return socket.create_server((HOST, last))
    try:
        return socket.create_server((HOST, asked or 0))
    except OSError as error:
        raise InputError(
            "Port {port} cannot be used ({cause}). Choose another with {option}.",
            code="port_in_use",
            port=asked,
            cause=error.strerror,
            option=Option("port"),
        ) from None


def _run(workspace: Workspace, address: ServerAddress, listener: socket.socket) -> None:
    import uvicorn

    from undercut.app.job_queue import JobQueue
    from undercut.app.pages import build_site

    with closing(JobQueue(workspace)) as queue, suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            AccessControl(build_site(workspace, queue), address.secret, address.port),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_S,
        )
        uvicorn.Server(config).run([listener])
