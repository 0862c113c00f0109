"""Authentication that restricts a local server to the user's own browser tabs."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class TokenAuthMiddleware:
    """Accepts only same-origin requests to the loopback `port` that have the token in the URL or a cookie."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app = app
        self.token = secrets.token_urlsafe(24)
        self.cookie_name = f"dgwseg_{port}"
        self.allowed_hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self.login_url = f"http://127.0.0.1:{port}/?token={self.token}"
        websocket_origins = " ".join(f"ws://{host}" for host in sorted(self.allowed_hosts))
        policy = (
            f"default-src 'self' data: blob: {websocket_origins}; script-src 'self'; "
            "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
        )
        self.response_headers = {
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Set-Cookie": f"{self.cookie_name}={self.token}; HttpOnly; SameSite=Strict; Path=/",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self.response_headers.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan" or self._is_authorized(HTTPConnection(scope)):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            response = PlainTextResponse("Open the full URL that the command printed, including its token.", 403)
            await response(scope, receive, send)

    def _is_authorized(self, request: HTTPConnection) -> bool:
        token = request.query_params.get("token")
        # A page on another port of this computer would also send the cookie, but as a "same-site" request.
        if token is None and request.headers.get("sec-fetch-site", "none") in ("none", "same-origin"):
            token = request.cookies.get(self.cookie_name)
        host = request.headers.get("host")
        expected_origin = f"http://{host}"
        if host not in self.allowed_hosts or request.headers.get("origin", expected_origin) != expected_origin:
            return False
        return secrets.compare_digest((token or "").encode(), self.token.encode())
