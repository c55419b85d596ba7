"""Serves a user's ASGI or WSGI app on a real socket, in a thread, so that it cannot block the harness."""

import asyncio
import inspect
import os
import threading
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from hopspec import proxies
from hopspec.errors import UsageError
from hopspec_wire.jsontext import Json

_HOST = "127.0.0.1"
_POLL = 0.01
_GRACE = 3


@asynccontextmanager
async def serving(fixture: str, make_app: Callable[[Json], Any], plan: Json) -> AsyncIterator[None]:
    with patch.dict(os.environ, proxies.bypass(os.environ)):
        app = await asyncio.to_thread(_made, fixture, make_app, plan)
        is_asgi = inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(app.__call__)
        if not find_spec(server := "uvicorn" if is_asgi else "werkzeug"):
            raise UsageError(f"serving this app needs {server}: pip install 'hopspec[serve]'")
        async with (_asgi if is_asgi else _wsgi)(app, plan["port"]):
            yield


def _made(fixture: str, make_app: Callable[[Json], Any], plan: Json) -> Any:
    try:
        inspect.signature(make_app).bind(plan)
    except TypeError:
        raise UsageError(f"the fixture `{fixture}` must give a function from the plan to an app") from None
    try:
        app = make_app(plan)
    except Exception:
        raise UsageError(f"`{fixture}` failed to make the app:\n{traceback.format_exc()}") from None
    if not callable(app):
        raise UsageError(f"`{fixture}` made a {type(app).__name__}, which is no ASGI or WSGI app")
    return app


@asynccontextmanager
async def _asgi(app: Any, port: int) -> AsyncIterator[None]:
    import uvicorn

    # uvicorn's usual setup would replace the logging of the whole process.
    config = uvicorn.Config(app, _HOST, port, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)

    def run() -> None:
        with suppress(SystemExit):  # How uvicorn gives up.
            server.run()

    thread = _started(run)
    try:
        while not server.started:
            if not thread.is_alive():
                raise UsageError("the ASGI app did not start; the captured log says why")
            await asyncio.sleep(_POLL)
        yield
    finally:
        server.should_exit = True
        await asyncio.to_thread(thread.join, _GRACE)


@asynccontextmanager
async def _wsgi(app: Any, port: int) -> AsyncIterator[None]:
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Quiet(WSGIRequestHandler):
        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """Thousands of lines would bury the errors."""

    server = make_server(_HOST, port, app, threaded=True, request_handler=Quiet)
    thread = _started(lambda: server.serve_forever(_POLL))
    try:
        yield
    finally:
        await asyncio.to_thread(server.shutdown)
        await asyncio.to_thread(thread.join, _GRACE)


def _started(run: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=run, name="hopspec-app", daemon=True)
    thread.start()
    return thread
