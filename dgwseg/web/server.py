"""A Starlette application on the loopback interface, behind token authentication."""

import mimetypes
import socket
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from dgwseg.exceptions import InputError, format_user_error
from dgwseg.web.auth import TokenAuthMiddleware

USER_ERRORS = (InputError, OSError, MemoryError)
"""The exceptions that the input or the environment causes, and that a page shows as a message."""
MAX_MESSAGE_BYTES = 2**28

# On Windows these types come from the registry, where `.js` is often text/plain. Browsers refuse such a module.
for _suffix, _media_type in {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}.items():
    mimetypes.add_type(_media_type, _suffix)


class StaticDirectory(StaticFiles):
    """Serves a directory, and its index.html at `/`. Browsers revalidate each file, since an upgrade changes it."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory=directory, html=True)

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_app(routes: Sequence[BaseRoute]) -> Starlette:
    """Return an application with `routes`, and the shared browser code under `/web`.

    One of `USER_ERRORS` in a handler becomes the response `{"error": message}` with status 400.
    """

    def respond_with_error(request: Request, error: Any) -> Response:
        return JSONResponse({"error": format_user_error(error)}, 400)

    shared_files = Mount("/web", StaticDirectory(Path(__file__).with_name("static")))
    return Starlette(routes=[shared_files, *routes], exception_handlers=dict.fromkeys(USER_ERRORS, respond_with_error))


def create_listener(port: int) -> socket.socket:
    """Return a listening socket on the loopback interface. With `port` 0, the operating system selects the port."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"port={port} is in use or not allowed. Give another, or leave it out.") from error


def serve_app(app: Starlette, listener: socket.socket, *, open_browser: bool) -> None:
    """Print the URL with its token, and serve `app` on `listener` until Ctrl-C."""
    middleware = TokenAuthMiddleware(app, port=listener.getsockname()[1])
    print(f"Open this address in your browser. Ctrl-C here ends the window.\n{middleware.login_url}", flush=True)
    if open_browser:  # webbrowser.open waits for the program in $BROWSER to exit
        threading.Thread(target=webbrowser.open, args=[middleware.login_url], daemon=True).start()
    config = uvicorn.Config(
        middleware,
        log_level="warning",
        timeout_graceful_shutdown=2,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=None,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
