"""An application behind the middleware: python3 examples/python/server.py"""

import os

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from rate_limit import RateLimit


async def hello(_request: Request) -> PlainTextResponse:
    return PlainTextResponse("hello")


app = Starlette()
app.add_route("/{path:path}", hello, methods=["GET", "POST"])
app.add_middleware(
    RateLimit,
    url=os.environ.get("RATELIMITD_URL", "http://127.0.0.1:8080"),
    token=os.environ.get("RATELIMITD_TOKEN"),
)

if __name__ == "__main__":
    # No proxy stands in front, so X-Forwarded-For would be the client's own claim.
    uvicorn.run(app, port=int(os.environ.get("PORT", "3000")), proxy_headers=False)
