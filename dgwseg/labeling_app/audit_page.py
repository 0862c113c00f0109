"""The audit's page: its routes, and the server of dgwseg-audit."""

import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.types import Receive, Scope, Send

import dgwseg
from dgwseg.auditing.session import AuditSession
from dgwseg.config.jobs.audit import AuditConfig
from dgwseg.exceptions import InputError
from dgwseg.labeling_app.audit_controller import AuditController
from dgwseg.labeling_app.sam_worker import SamWorker
from dgwseg.pipelines.audit import AuditResult, open_audit
from dgwseg.web.server import StaticDirectory, create_app, create_listener, serve_app
from dgwseg.web.tiles import create_image_routes

STATIC_DIRECTORY = Path(__file__).with_name("static") / "audit"


def create_audit_routes(
    get_session: Callable[[], AuditSession | None], *, sam: SamWorker, done_url: str | None = None
) -> list[BaseRoute]:
    """Return the routes of the page at `/audit/`. With `done_url`, its Finish button goes there."""
    lock = threading.Lock()
    controller: AuditController | None = None

    def get_controller() -> AuditController:
        nonlocal controller
        if (session := get_session()) is None:
            raise InputError("No audit is open. Go back to the window, and press Audit.")
        with lock:
            if controller is None or controller.session is not session:
                controller = AuditController(session, sam)
            return controller

    def get_state(request: Request) -> Response:
        return JSONResponse(get_controller().describe_state() | {"doneUrl": done_url})

    def get_results(request: Request) -> Response:
        return JSONResponse(get_controller().describe_results())

    async def post_action(request: Request) -> Response:
        action: dict[str, Any] = await request.json()
        state = await run_in_threadpool(get_controller().apply_action, action)
        return JSONResponse(state | {"doneUrl": done_url})

    async def serve_images(scope: Scope, receive: Receive, send: Send) -> None:
        await Router(create_image_routes(get_controller().image_store))(scope, receive, send)

    routes = [
        Route("/state", get_state),
        Route("/results", get_results),
        Route("/action", post_action, methods=["POST"]),
        Mount("/store", serve_images),
        Mount("/", StaticDirectory(STATIC_DIRECTORY)),
    ]
    return [Mount("/audit", routes=routes)]


def run_audit_app(config: AuditConfig) -> AuditResult:
    """Serve the audit in `config.out` on the loopback interface until Ctrl-C, and return its state."""
    source = config.to_source()
    with create_listener(config.port) as listener:
        segmenter = dgwseg.load_model(config.model, config.device, config.precision, config.flips, config.scale)
        arguments = (source, config.to_measurement_config(), segmenter, Path(config.out))
        with (
            open_audit(*arguments, **config.get_audit_options()) as session,
            closing(SamWorker(config.sam_weights)) as sam,
        ):
            routes = [Route("/", RedirectResponse("/audit/")), *create_audit_routes(lambda: session, sam=sam)]
            serve_app(create_app(routes), listener, open_browser=config.open)
            return AuditResult.from_session(session)
