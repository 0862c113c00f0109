"""The routes of the labelling window: a WebSocket for each tab, a few long-running requests, and static files."""

import asyncio
import json
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from dgwseg.labeling_app.audit_page import create_audit_routes
from dgwseg.labeling_app.messages import describe_error, parse_number
from dgwseg.labeling_app.session import LabelingSession
from dgwseg.labeling_app.tab_state import TabState
from dgwseg.web.server import USER_ERRORS, StaticDirectory, create_app
from dgwseg.web.tiles import create_image_routes

REPORT_FILENAMES = ("report.html", "certificate.html", "results.xlsx")
REPORT_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src data: 'unsafe-inline'; frame-ancestors 'none'",
}


def create_labeling_app(session: LabelingSession) -> Starlette:
    """Return the window's application, without authentication."""

    def get_report(request: Request) -> Response:
        path = session.project.report_directory / request.path_params["filename"]
        if request.path_params["filename"] not in REPORT_FILENAMES or not path.exists():
            raise HTTPException(404, "Nothing has been measured yet.")
        return FileResponse(path, headers=REPORT_HEADERS)

    async def run_action(request: Request) -> Response:
        action = partial(_run_action, session, request.path_params["action"], await request.json())
        try:
            return JSONResponse(await asyncio.to_thread(action))
        except USER_ERRORS as error:
            return JSONResponse({"error": describe_error(error)}, 400)

    return create_app(
        [
            *create_image_routes(session.images),
            WebSocketRoute("/socket", partial(_serve_tab, session)),
            Route("/api/{action}", run_action, methods=["POST"]),
            Route("/report/{filename}", get_report),
            *create_audit_routes(lambda: session.certification.audits.session, sam=session.sam, done_url="/#measure"),
            Mount("/", StaticDirectory(Path(__file__).with_name("static"))),
        ]
    )


def _run_action(session: LabelingSession, action: str, body: dict[str, Any]) -> dict[str, Any]:
    """Return the response to a request that is no edit of the labels."""
    response: dict[str, Any] = {}
    match action:
        case "next-region":
            response = session.find_next_region()
        case "similar-images":
            response = {"images": session.project.find_similar_images(body["image"])}
        case "parse-length":
            response = {"value": parse_number(body["text"], "Length")}
        case "class-names":
            session.set_class_names(body["names"])
        case "restart-training":
            session.training.restart()
        case "learn-from-audit":
            session.commands.wait_until_idle()
            session.certification.import_audit_labels()
        case "form":
            session.preferences.update(form=body["form"])
        case "audit" | "measure":
            session.preferences.update(form=body["form"])
            session.commands.wait_until_idle()
            session.labels.refresh_summaries()
            if action == "audit":
                response = {"questions": session.certification.start_audit(is_new=body.get("isNew", False))}
            else:
                response = {"questions": session.certification.measure_wheels()}
        case _:
            raise HTTPException(404)
    session.refresh_status()
    session.notify_listeners()
    return response


async def _serve_tab(session: LabelingSession, websocket: WebSocket) -> None:
    """Receive a tab's messages in order, and send it an update whenever the session has changed."""
    await websocket.accept()
    await websocket.send_json({"projectId": session.preferences.values.project_id, "title": session.project.title})
    has_changes = asyncio.Event()
    has_changes.set()
    loop = asyncio.get_running_loop()

    def schedule_update() -> None:
        with suppress(RuntimeError):  # the loop closes before the session's threads end
            loop.call_soon_threadsafe(has_changes.set)

    async def send_updates() -> None:
        while await has_changes.wait():
            has_changes.clear()
            if update := await asyncio.to_thread(tab.collect_update):
                await websocket.send_text(update)

    async def send_preview(request: dict[str, Any]) -> None:
        await websocket.send_text(await asyncio.to_thread(tab.predict_preview, request))

    session.listeners.add(schedule_update)
    try:
        with closing(TabState(session)) as tab:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(send_updates())
                while True:
                    message = json.loads(await websocket.receive_text())
                    if message["type"] == "preview":
                        tasks.create_task(send_preview(message))
                    else:
                        await asyncio.to_thread(tab.handle_message, message)
                        has_changes.set()
    except* WebSocketDisconnect:
        pass
    finally:
        session.listeners.discard(schedule_update)
