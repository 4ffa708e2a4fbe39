"""The monitor's web server: the dashboard, its actions, /metrics and /healthz."""

import hmac
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import uvicorn
from fastapi import FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, StringConstraints

from offnominal.errors import InputError
from offnominal.live import views
from offnominal.live.credentials import is_loopback
from offnominal.live.service import Service
from offnominal.live.store import StoreError
from offnominal.report.page import fill, plotly_js
from offnominal.words import DAY, SECOND, parse_duration

LONGEST_SHELF = 90 * DAY
_SHORTEST_TOKEN = 16
_LARGEST_BODY = 10_000
_PUBLIC = ("/", "/dashboard.js", "/healthz")  # they hold nothing of the plant
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Id = Annotated[int, Path(ge=1, lt=2**62)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class Action(BaseModel):
    who: Words
    why: Annotated[str, StringConstraints(max_length=500)] = ""


class Marking(Action):
    mark: Literal["fault", "normal"]


class Unshelving(Action):
    tag: str


class Shelving(Unshelving):
    why: Words
    duration: str


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Bind first, so that a port in use is refused before any work is done."""
    if not is_loopback(host) and len(token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"On {host}, others could reach the dashboard, so it needs a token of at least {_SHORTEST_TOKEN} "
            "characters. Put one in OFFNOMINAL_TOKEN, or in a file named by OFFNOMINAL_TOKEN_FILE."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port or --host."
        ) from None


@contextmanager
def serving(service: Service, listener: socket.socket, token: str | None) -> Iterator[str]:
    """Serve from a thread, and give the address."""
    config = uvicorn.Config(application(service, token), log_config=None, access_log=False, lifespan="off", ws="none")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    host, port = listener.getsockname()[:2]
    thread.start()
    try:
        yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    finally:
        server.should_exit = True
        thread.join(5)


def refusal(request: Request, token: str | None) -> tuple[int, str] | None:
    """Why a request is not served, if it is not."""
    headers = request.headers
    if not token and not is_loopback(request.url.hostname or ""):  # another site's name may be made to point here
        return 403, "Without a token, the dashboard answers only to localhost and loopback addresses."
    if request.url.path in _PUBLIC and request.method == "GET":
        return None
    foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if foreign or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return 403, "Requests from other sites are refused."
    if token and not hmac.compare_digest(headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
        return 401, "This needs the token."
    if request.method == "POST":
        if headers.get("content-type", "").partition(";")[0] != "application/json":  # which no form can send
            return 415, "Send application/json."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _LARGEST_BODY:
            return 413, f"Send at most {_LARGEST_BODY:,} bytes, with a Content-Length."
    return None


def application(service: Service, token: str | None) -> FastAPI:
    app, watcher, store = FastAPI(openapi_url=None), service.watcher, service.store

    @app.middleware("http")
    async def guard(request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = refusal(request, token)
        response = JSONResponse({"error": refused[1]}, refused[0]) if refused else await serve(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> Response:
        return JSONResponse({"error": str(error)}, 507 if isinstance(error, StoreError) else 400)

    @app.exception_handler(RequestValidationError)
    def refuse_fields(_: Request, error: RequestValidationError) -> Response:
        mistake = error.errors()[0]
        return JSONResponse({"error": f"{mistake['loc'][-1]}: {mistake['msg']}"}, 400)

    @app.get("/")
    def shell() -> Response:
        return HTMLResponse(fill("dashboard.html"))

    @app.get("/dashboard.js")
    def script() -> Response:
        return Response(f"{plotly_js()};\n{fill('figures.js')}\n{fill('dashboard.js')}", media_type="text/javascript")

    @app.get("/healthz")
    def health() -> Response:
        troubles = service.troubles()
        told = {} if token else {"troubles": troubles}
        return JSONResponse({"status": "failing" if troubles else "ok"} | told, 503 if troubles else 200)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(views.Metrics(service)), media_type=CONTENT_TYPE_LATEST)

    @app.get("/api/state")
    def state() -> Response:
        return JSONResponse(views.overview(service))

    @app.get("/api/events")
    def events() -> Response:
        return JSONResponse({"events": watcher.alarms.select()})

    @app.get("/api/audit")
    def audit(after: int = 0) -> Response:
        return JSONResponse({"messages": watcher.alarms.messages("WHERE id > ? ORDER BY id LIMIT 1000", float(after))})

    @app.get("/api/alarms/{alarm}")
    def details(alarm: Id) -> Response:
        return JSONResponse(views.details(watcher, alarm))

    @app.post("/api/alarms/{alarm}/acknowledge", status_code=204)
    def acknowledge(alarm: Id, action: Action) -> None:
        with store.transaction():
            watcher.alarms.acknowledge(alarm, action.who, action.why)

    @app.post("/api/incidents/{incident}/acknowledge", status_code=204)
    def acknowledge_all(incident: Id, action: Action) -> None:
        with store.transaction():
            for alarm in watcher.alarms.select("WHERE incident = ?", incident):
                watcher.alarms.acknowledge(alarm["id"], action.who, action.why)

    @app.post("/api/alarms/{alarm}/mark", status_code=204)
    def mark(alarm: Id, action: Marking) -> None:
        with store.transaction():
            watcher.alarms.mark(alarm, action.mark, action.who, action.why)

    @app.post("/api/shelve", status_code=204)
    def shelve(action: Shelving) -> None:
        length = parse_duration(action.duration)
        if not 0 < length <= LONGEST_SHELF:
            raise InputError("A tag can be shelved for up to 90 days. To drop it for good, fit with --ignore.")
        watcher.shelve(action.tag, time.time() + length / SECOND, action.who, action.why)

    @app.post("/api/unshelve", status_code=204)
    def unshelve(action: Unshelving) -> None:
        watcher.shelve(action.tag, None, action.who, action.why)

    return app
