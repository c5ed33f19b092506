"""ASGI middleware that asks ratelimitd about each HTTP request. Needs aiohttp."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, MutableMapping
from functools import cached_property
from typing import Any

import aiohttp

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

log = logging.getLogger(__name__)


def describe(scope: Message) -> dict[str, Any]:
    """The body of the check. Add `user_id`, `attributes` or `cost` here."""
    keys = (value for name, value in scope["headers"] if name == b"x-api-key")
    return {
        "ip": scope["client"][0] if scope.get("client") else None,
        "method": scope["method"],
        "url": scope["raw_path"].decode(errors="replace"),
        "api_key": next(keys, b"").decode(errors="replace"),
    }


class RateLimit:
    def __init__(self, app: App, url: str, token: str | None = None, timeout: float = 0.5) -> None:
        self.app = app
        self.check_url = f"{url.rstrip('/')}/check"
        self.headers = {"authorization": f"Bearer {token}"} if token else {}
        self.timeout = aiohttp.ClientTimeout(total=timeout)

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        """Keeps connections alive. Made on first use, since it needs the running event loop."""
        return aiohttp.ClientSession(headers=self.headers, timeout=self.timeout)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self.limit(scope, receive, send)
        elif scope["type"] == "lifespan":
            async with self.session:
                await self.app(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    async def ask(self, check: dict[str, Any]) -> tuple[aiohttp.ClientResponse, bytes] | None:
        """Gives None when ratelimitd cannot answer."""
        try:
            async with self.session.post(self.check_url, json=check) as answer:
                if answer.status < 500:
                    return answer, await answer.read()
                cause = f"status {answer.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
        log.warning("ratelimitd is unreachable, allowing the request: %s", cause)
        return None

    async def limit(self, scope: Message, receive: Receive, send: Send) -> None:
        reply = await self.ask(describe(scope))
        if reply is None:
            await self.app(scope, receive, send)
            return
        answer, body = reply
        relayed = [
            (name.lower(), value)
            for name, value in answer.raw_headers
            if name.lower().startswith((b"x-ratelimit-", b"retry-after"))
        ]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *relayed]
            await send(message)

        if answer.status == 200:
            await asyncio.sleep(json.loads(body).get("delay_ms", 0) / 1000)
            await self.app(scope, receive, send_with_headers)
        elif answer.status == 429:
            headers = [(b"content-type", b"application/json"), *relayed]
            await send({"type": "http.response.start", "status": 429, "headers": headers})
            await send({"type": "http.response.body", "body": body})
        else:
            # A wrong token or a bad check must be noticed, not switch the limits off.
            raise RuntimeError(f"ratelimitd refused the check: {body!r}")
