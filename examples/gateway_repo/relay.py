"""A small gateway on Starlette: it checks the client's key, maps the model name, and relays the reply."""

import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
HOP_BY_HOP |= {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
NOT_RELAYED = {"host", "expect", "accept-encoding", "content-length", "content-encoding", "date", "server"}
NOT_RELAYED |= {"authorization", "x-api-key", "api-key", "cookie", "set-cookie", "openai-model", "location"}


def relayed(headers) -> dict[str, str]:
    named = {name.strip().lower() for name in headers.get("connection", "").split(",")}
    return {k: v for k, v in headers.items() if k.lower() not in HOP_BY_HOP | NOT_RELAYED | named}


def error(status: int, message: str, code: str | None = None) -> Response:
    return JSONResponse({"error": {"message": message, "type": "gateway_error", "code": code}}, status)


def create_app(keys: list[str], upstreams: dict[str, dict]) -> Starlette:
    """`upstreams` gives each model name its `url`, `key` and `model`."""

    @asynccontextmanager
    async def lifespan(app: Starlette):
        options = {"connector": aiohttp.TCPConnector(limit=0, force_close=True)}
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), **options) as session:
            yield {"session": session}

    async def responses(request: Request) -> Response:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or key not in keys:
            return error(401, "Wrong key.", "invalid_api_key")
        try:
            body = dict(json.loads(await request.body()))
        except (ValueError, TypeError, RecursionError):
            return error(400, "The body is not a JSON object.")
        if str(body.get("model")) not in upstreams:
            return error(404, "No such model.", "model_not_found")
        try:
            return await forward(request, body, upstreams[body["model"]])
        except aiohttp.ClientError:
            return error(502, "The upstream did not answer.")

    return Starlette(routes=[Route("/v1/responses", responses, methods=["POST"])], lifespan=lifespan)


async def forward(request: Request, body: dict, upstream: dict) -> Response:
    reply = await request.state.session.post(
        f"{upstream['url']}/responses?{request.url.query}",
        headers=relayed(request.headers) | {"authorization": f"Bearer {upstream['key']}"},
        data=aiohttp.BytesPayload(json.dumps(body | {"model": upstream["model"]}).encode()),
        allow_redirects=False,
    )
    if reply.status == 200 and reply.content_type == "text/event-stream":
        return StreamingResponse(chunks(reply), headers=relayed(reply.headers))
    content = (await reply.read()).replace(upstream["key"].encode(), b"[hidden]")
    return Response(content, reply.status, relayed(reply.headers))


async def chunks(reply: aiohttp.ClientResponse):
    async with reply:
        async for chunk in reply.content.iter_any():
            yield chunk


def app_for(plan: dict) -> Starlette:
    """The gateway as hopspec's plan asks for it."""
    upstreams = {route["model"]: route["upstreams"][0] for route in plan["routes"]}
    return create_app(plan["client_keys"], upstreams)


if __name__ == "__main__":
    import uvicorn

    plan = json.loads(Path(os.environ["HOPSPEC_PLAN"]).read_text())
    uvicorn.run(app_for(plan), port=plan["port"], log_level="error")
