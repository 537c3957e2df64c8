"""Serves plotly.js, compressed and cacheable, under any base path."""

import gzip
from functools import cache

from plotly.offline import get_plotlyjs
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dynalens.components.static import PLOTLY_FILE


def create_static_routes() -> list[Route]:
    return [Route(f"/{{base:path}}{PLOTLY_FILE}", _serve_plotly)]


def _serve_plotly(request: Request) -> Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "public, max-age=31536000, immutable"}
    return Response(_compress_plotly(), media_type="text/javascript", headers=headers)


@cache
def _compress_plotly() -> bytes:
    return gzip.compress(get_plotlyjs().encode(), compresslevel=3)
