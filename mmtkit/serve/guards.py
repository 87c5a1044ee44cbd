"""Checks of every request, before anything reads its body."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmtkit.serve.limits import MAX_BODY_BYTES

_TOO_LARGE = f"The request has more than {MAX_BODY_BYTES // 2**20} MB. Send a smaller picture."
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}


class Guard:
    """Limits the body. With `hosts`, it also answers only to those names, and to its own page.

    Any web site can make a browser send requests to loopback, under the site's own name too.
    """

    def __init__(self, app: ASGIApp, hosts: frozenset[str] | None) -> None:
        self.app, self.hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(Headers(scope=scope)):
            status, reason = refusal
            return await JSONResponse({"detail": reason}, status)(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:  # a body in chunks states no length
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self.app(scope, receive_within_limit, send_with_headers)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host, length = headers.get("host", ""), headers.get("content-length", "")
        if self.hosts is not None:
            if _host_name(host) not in self.hosts:
                return 400, f"This server answers only to {', '.join(sorted(self.hosts))}."
            if headers.get("origin") not in (None, f"http://{host}"):
                return 403, "This server answers only its own page, and no other site's."
        if length.isdecimal() and int(length) > MAX_BODY_BYTES:
            return 413, _TOO_LARGE
        return None


def _host_name(host: str) -> str | None:
    """Without the port, which a tunnel may change."""
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
