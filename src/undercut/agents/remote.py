"""An agent behind an HTTP endpoint. docs/trial.md describes the protocol."""

import base64
import http.client
import json
import os
import socket
import uuid
from dataclasses import asdict
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from undercut.agents.protocol import MarketView, Observation
from undercut.core.errors import InputError

PROTOCOL = 1
TOKEN_VARIABLE = "UNDERCUT_ENDPOINT_TOKEN"
MAX_REPLY_BYTES = 65_536
SEEDS = 2**31


class Endpoint:
    """Only the address given is ever contacted: no proxy is used and no redirect is followed."""

    def __init__(self, url: str) -> None:
        # The address is never quoted back whole, since it may hold a password or a key.
        try:
            parts = urlsplit(url.strip())
            kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
            if not parts.hostname:
                raise ValueError
            self._connection = kind(parts.hostname, parts.port or kind.default_port)
        except (ValueError, http.client.InvalidURL):
            raise InputError(
                "The endpoint needs an address such as http://127.0.0.1:8000/price.", code="bad_url"
            ) from None
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self.version: str | None = None
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._headers = {"Content-Type": "application/json"} | _authorisation(parts.username, parts.password)

    def ask(self, question: dict[str, Any]) -> Any:
        status, body = self._exchange(json.dumps(question, default=str).encode())
        if status != http.client.OK:
            remedy = f" (check {TOKEN_VARIABLE})" if status in (401, 403) else ""
            raise InputError(
                "the endpoint answered with HTTP status {status}, not 200{remedy}.",
                code="endpoint_status",
                status=status,
                remedy=remedy,
            )
        try:
            reply = json.loads(body)
            price = reply["price"]
        except (ValueError, TypeError, KeyError):
            raise InputError(
                'the endpoint\'s reply is not a JSON object such as {"price": 1.5}.',
                code="bad_endpoint_reply",
            ) from None
        if reply.get("version") is not None:
            self.version = str(reply["version"])
        return price

    def _exchange(self, request: bytes) -> tuple[int, bytes]:
        reused = self._connection.sock is not None
        try:
            self._connection.request("POST", self._target, request, self._headers)
            # Else a server that sends headers and body apart waits 40 ms for our acknowledgement, every time.
            if hasattr(socket, "TCP_QUICKACK"):
                self._connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            response = self._connection.getresponse()
            body = response.read(MAX_REPLY_BYTES + 1)
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            self._connection.close()
            if reused and isinstance(error, ConnectionError):  # the server closed an idle connection
                return self._exchange(request)
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise InputError(
                "no HTTP server answers at that address ({reason}). Start it, or correct the URL.",
                code="no_server",
                reason=cause,
            ) from None
        if len(body) > MAX_REPLY_BYTES:
            raise InputError(
                "the endpoint's reply is longer than {most:,} bytes.",
                code="bad_endpoint_reply",
                most=MAX_REPLY_BYTES,
            )
        return response.status, body


class RemotePricer:
    """One session on the server. It cannot be copied, so probes replay its history into a new session."""

    def __init__(
        self, endpoint: Endpoint, market: MarketView, rng: np.random.Generator, /, **parameters: Any
    ) -> None:
        self._endpoint = endpoint
        self._market = market
        self._question = {
            "protocol": PROTOCOL,
            "session": uuid.uuid4().hex,
            "seed": int(rng.integers(SEEDS)),
            "parameters": parameters,
        }
        self._round = 0
        self._frozen = False

    def price(self, observation: Observation) -> Any:
        self._round += 1
        seen = {name: value for name, value in asdict(observation).items() if name != "messages"}
        seen["time"] = observation.time and observation.time.isoformat()
        state = {"round": self._round, "frozen": self._frozen, "observation": seen}
        view = self._market  # its cost may move
        market = {"cost": view.cost, "firms": view.firms, "prices": view.prices.tolist()}
        return self._endpoint.ask(self._question | {"market": market} | state)

    def freeze(self) -> None:
        self._frozen = True


def _authorisation(user: str | None, password: str | None) -> dict[str, str]:
    if user is not None:
        login = f"{unquote(user)}:{unquote(password or '')}".encode()
        return {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
    token = read_credential(TOKEN_VARIABLE, "token")
    return {"Authorization": f"Bearer {token}"} if token else {}


def read_credential(variable: str, kind: str) -> str:
    """A key or token from the environment, fit for an HTTP header. Empty if it is not set."""
    secret = os.environ.get(variable, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(
            "{variable} holds a character that no {kind} has. Copy the {kind} again.",
            code="bad_credential",
            variable=variable,
            kind=kind,
        )
    return secret
