"""The fixtures. This module loads in every pytest run, so each imports what it needs when it is used."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from syrupy.assertion import SnapshotAssertion

    from hopspec.testing.clients import ClientTask
    from hopspec.testing.hints import HintTask
    from hopspec.testing.upstreams import UpstreamFactory
    from hopspec_mock import MockServer, Upstream
    from hopspec_mock.inprocess import RespxMock


@pytest.fixture
def mock_upstream(request: pytest.FixtureRequest) -> "Upstream":
    """A Responses API upstream of this test's own, with `base_url`, `script(...)` and `requests`."""
    from hopspec.testing.upstreams import mocks_of

    return mocks_of(request).upstream()


@pytest.fixture
def mock_upstream_factory(request: pytest.FixtureRequest) -> "UpstreamFactory":
    """Call it for each further upstream: `mock_upstream_factory("backup", key="k")`."""
    from hopspec.testing.upstreams import mocks_of

    return mocks_of(request).upstream


@pytest.fixture
def mock_upstream_server(request: pytest.FixtureRequest) -> "Iterator[MockServer]":
    """A mock on a port of this test's own: it serves `/v1` with no prefix, and can `refuse()` connections."""
    from hopspec.testing.upstreams import mocks_of
    from hopspec_mock import MockServer

    with MockServer() as server:
        mocks_of(request).watch(server)
        yield server


@pytest.fixture
def respx_upstream(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> "Iterator[RespxMock]":
    """The mock in process: it answers every httpx and httpx2 request, under any host name."""
    _require("respx", "respx", *["pytest_httpx2"] * bool(find_spec("httpcore2")))
    from hopspec.testing.fence import fence_in
    from hopspec.testing.upstreams import mocks_of
    from hopspec_mock.inprocess import RespxMock

    with RespxMock() as mock:
        mocks_of(request).watch(mock)
        fence_in(monkeypatch, mock.upstream().note)
        yield mock


@pytest.fixture
def stream_snapshot(request: pytest.FixtureRequest) -> "SnapshotAssertion":
    """A syrupy snapshot that compares bytes: `assert mask(body) == stream_snapshot`."""
    _require("snapshot", "syrupy")
    from hopspec.testing.snapshot import StreamSnapshotExtension

    snapshot: SnapshotAssertion = request.getfixturevalue("snapshot")
    return snapshot.use_extension(StreamSnapshotExtension)


@pytest.fixture
def client_task(request: pytest.FixtureRequest, mock_upstream: "Upstream") -> "ClientTask":
    """One client case, for a test that is marked with `hopspec.testing.client_cases()`."""
    from hopspec.testing.clients import ClientTask

    if not hasattr(request, "param"):
        pytest.fail("`client_task` needs `@client_cases()` on the test", pytrace=False)
    return ClientTask(request.param, mock_upstream)


@pytest.fixture
def cache_hint_task(request: pytest.FixtureRequest, respx_upstream: "RespxMock") -> "HintTask":
    """One row of the cache-hint matrix, for a test that is marked with `hopspec.testing.cache_hint_cases()`."""
    from hopspec.testing.hints import HintTask

    if not hasattr(request, "param"):
        pytest.fail("`cache_hint_task` needs `@cache_hint_cases()` on the test", pytrace=False)
    return HintTask(request.param, respx_upstream.upstream())


def _require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        pytest.fail(f"this fixture needs {missing[0]}: pip install 'hopspec[{extra}]'", pytrace=False)
