"""A scriptable upstream for the Responses API, which can also break in every way that a network does.

PYTEST_DONT_REWRITE
"""

from hopspec_mock.journal import Request, Sent
from hopspec_mock.reply import Byte, Inside, Reply, ScriptError
from hopspec_mock.server import MockServer
from hopspec_mock.simulator.search import Page
from hopspec_mock.upstream import Upstream
from hopspec_mock.waiting import Gate

__all__ = [
    "Byte",
    "Gate",
    "Inside",
    "MockServer",
    "Page",
    "Reply",
    "Request",
    "ScriptError",
    "Sent",
    "Upstream",
]
