"""The HTTP server. Browsers poll and each request has its own thread, so a stalled one holds up nothing."""

import hmac
import logging
import re
import socket
import socketserver
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from edgewear.errors import InputError
from edgewear.estimator.estimate import Estimate
from edgewear_runtime import events
from edgewear_runtime.config import HttpSettings
from edgewear_runtime.errors import Refusal
from edgewear_runtime.outlets import Plant
from edgewear_runtime.outlets.web import access, views
from edgewear_runtime.outlets.web.metrics import Metrics

log = logging.getLogger("edgewear")

MAX_CONNECTIONS = 64
MAX_BODY_BYTES = 4096
BUTTONS = ("tool_replaced", "wear_measured", "tool_retired", "undo")
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILES = {
    f"/{file.name}".removesuffix("index.html"): file for file in Path(__file__).with_name("static").iterdir()
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Denied(Exception):
    """Its arguments are the HTTP status and the reason."""


class WebServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, settings: HttpSettings, state_dir: Path) -> None:
        self.settings, self.token = settings, access.load_token(settings, state_dir)
        self.connections: dict[socket.socket, None] = {}  # oldest first
        self.thread = threading.Thread(target=self.serve_forever, name="http", daemon=True)
        host, port = settings.address()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), Handler)
        except OSError as error:
            remedy = "Stop whatever holds that port, or give another address with --http"
            raise InputError(
                f"cannot serve HTTP on {host}:{port}: {error.strerror or error}. {remedy}"
            ) from error
        token_file = settings.token_file or state_dir / access.TOKEN_FILE
        log.info("the page is at %s and its buttons need the token in %s", settings.url, token_file)

    def start(self, plant: Plant) -> None:
        self.plant, self.metrics, self.overview = plant, Metrics(plant), views.Overview(plant, self.settings)
        self.thread.start()

    def publish(self, estimate: Estimate, latency_s: float) -> None:
        self.metrics.count(estimate, latency_s)
        self.overview.hear(estimate)

    def retire(self, machine: str, tool: str) -> None:
        """The page and the metrics list only the plant's latest estimates."""

    def stop(self) -> None:
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        """At the limit the oldest connection goes, so stalled clients cannot lock out /healthz."""
        for oldest in list(self.connections)[: 1 - MAX_CONNECTIONS]:
            self.connections.pop(oldest, None)
            with suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self.connections[request] = None
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.connections.pop(request, None)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # a client that went away is no news
            log.exception("a request from %s failed", client_address[0])


class Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = 10  # seconds, for each read or write
    server_version, sys_version = "edgewear", ""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            if path != "/healthz" and not access.is_our_name(
                self.headers["Host"] or "", self.server.settings
            ):
                raise Denied(HTTPStatus.FORBIDDEN, "Unknown host name: add it to `names` under [http]")
            (self._post if self.command == "POST" else self._get)(path, dict(parse_qsl(query)))
        except Denied as denied:
            self._send_json({"error": denied.args[1]}, denied.args[0])
        except Refusal as refusal:
            self._send_json({"error": str(refusal), "kind": refusal.kind}, HTTPStatus.CONFLICT)

    do_HEAD = do_POST = do_GET

    def _get(self, path: str, query: dict[str, str]) -> None:
        plant, pocket = self.server.plant, (query.get("machine", ""), query.get("tool", ""))
        if path in FILES:
            self._send(FILES[path].read_bytes(), TYPES[FILES[path].suffix])
        elif path == "/healthz":
            healthy = plant.healthy()
            verdict = {"healthy": healthy, "problems": plant.status()["problems"]}
            self._send_json(verdict, HTTPStatus.OK if healthy else HTTPStatus.SERVICE_UNAVAILABLE)
        elif path == "/metrics":
            self._send(self.server.metrics.text(), "text/plain; version=0.0.4")
        elif path == "/api/tools":
            self._send_json(self.server.overview.now())
        elif path == "/api/curve":
            self._send_json(views.curve(plant.history(*pocket)))
        elif path == "/api/record":
            self._send_json(views.record(plant, *pocket))
        else:
            raise Denied(HTTPStatus.NOT_FOUND, "No such page")

    def _post(self, path: str, query: dict[str, str]) -> None:
        length = self.headers["Content-Length"] or ""
        if not re.fullmatch("[0-9]{1,9}", length):
            raise Denied(HTTPStatus.LENGTH_REQUIRED, "The request needs a Content-Length")
        if int(length) > MAX_BODY_BYTES:
            raise Denied(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"An event is at most {MAX_BODY_BYTES} bytes")
        body = self.rfile.read(
            int(length)
        )  # first, or closing would reset the connection and lose our answer
        if path != "/api/events":
            raise Denied(HTTPStatus.NOT_FOUND, "No such page")
        if not access.is_same_site(self.headers["Origin"], self.headers["Host"]):
            raise Denied(HTTPStatus.FORBIDDEN, "Another site's page cannot send events")
        given = (self.headers["Authorization"] or "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self.server.token}".encode()):
            raise Denied(HTTPStatus.UNAUTHORIZED, "The token is missing or wrong")
        try:
            event = events.decode(body)
        except Refusal as refusal:
            raise Denied(HTTPStatus.BAD_REQUEST, str(refusal)) from refusal
        if event.type not in BUTTONS:
            raise Denied(HTTPStatus.BAD_REQUEST, f"The type must be one of {', '.join(BUTTONS)}")
        plant, machine = self.server.plant, query.get("machine", "")
        retired = plant.retired() if event.type in ("undo", "tool_retired") else []
        if (machine, event.tool) not in [*((e.machine, e.tool) for e in plant.latest()), *retired]:
            raise Denied(HTTPStatus.NOT_FOUND, "No such tool on that machine")
        self._send_json({"id": event.id, "waiting": not plant.submit(machine, event)})

    def _send_json(self, value: Any, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._send(msgspec.json.encode(value), "application/json", status)

    def _send(self, body: bytes, content_type: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        described = {"Content-Type": f"{content_type}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (HEADERS | described).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Every open page polls, so a log of requests would drown the rest."""
