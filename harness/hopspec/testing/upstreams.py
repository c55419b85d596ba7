"""The mocks of one test, on a server that the whole session shares."""

import itertools
import os
import time
import traceback
from collections.abc import Generator, Mapping
from typing import Protocol, Unpack

import pytest

from hopspec import proxies
from hopspec_mock import MockServer, Request, Upstream
from hopspec_mock.upstream import Settings


class UpstreamFactory(Protocol):
    def __call__(self, name: str = "", **settings: Unpack[Settings]) -> Upstream:
        """A new upstream. `name` labels it in its URL and in the report of a failed test."""


class Host(Protocol):
    @property
    def upstreams(self) -> Mapping[str, Upstream]: ...


class Mocks:
    """No two upstreams of a session have the same path, so a late request cannot reach another test."""

    def __init__(self, session: "MockSession", test: str) -> None:
        self._session, self._test = session, test
        self._own: list[Upstream] = []
        self._hosts: list[Host] = []
        self._raised: set[str] = set()
        self._began = time.monotonic()

    def upstream(self, name: str = "", **settings: Unpack[Settings]) -> Upstream:
        # Ids and ciphertext are then the same in every run of this test, and differ from any other test's.
        settings.setdefault("seed", f"{self._test} {len(self._own)}")
        path = f"{name or 'mock'}-{next(self._session.numbers)}"
        self._own.append(self._session.server.upstream(path, **settings))
        return self._own[-1]

    def watch(self, host: Host) -> None:
        self._hosts.append(host)

    @property
    def upstreams(self) -> list[Upstream]:
        return [*self._own, *(upstream for host in self._hosts for upstream in host.upstreams.values())]

    @property
    def stray(self) -> list[Request]:
        """This test's requests that missed every upstream, as when a client drops the path of `base_url`."""
        return [request for request in list(self._session.server.stray) if request.received_at >= self._began]

    def new_errors(self) -> list[BaseException]:
        errors: list[BaseException] = [error for upstream in self.upstreams for error in upstream.errors]
        fresh = [error for error in errors if repr(error) not in self._raised]
        self._raised.update(map(repr, errors))
        return fresh

    def raise_errors(self) -> None:
        __tracebackhide__ = True
        if errors := self.new_errors():
            errors[0].add_note("Raised in the mock upstream, while it served this test.")
            for other in errors[1:]:
                errors[0].add_note(f"Also: {other!r}")
            raise errors[0]

    def close(self) -> None:
        for upstream in self._own:
            self._session.server.remove(upstream)


_MOCKS = pytest.StashKey[Mocks]()


class MockSession:
    """A plugin that is registered when the first test asks for a mock, so that other runs pay nothing."""

    def __init__(self, config: pytest.Config) -> None:
        self.numbers = itertools.count(1)
        self.server = MockServer().__enter__()
        config.add_cleanup(self.server.__exit__)
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        for name, value in proxies.bypass(os.environ).items():
            patch.setenv(name, value)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield
        if mocks := item.stash.get(_MOCKS, None):
            mocks.raise_errors()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and (mocks := item.stash.get(_MOCKS, None)):
            from hopspec.testing.exchanges import exchanges_text

            errors = "\n".join("".join(traceback.format_exception(error)) for error in mocks.new_errors())
            sections = {
                "Mock script errors": errors,
                "Mock exchanges": exchanges_text(mocks.upstreams, mocks.stray),
            }
            report.sections += [section for section in sections.items() if section[1] and report.failed]
        if call.when == "teardown" and _MOCKS in item.stash:
            del item.stash[_MOCKS]  # Items live as long as the session, and journals are large.
        return report


_SESSION = pytest.StashKey[MockSession]()


def mocks_of(request: pytest.FixtureRequest) -> Mocks:
    item, config = request.node, request.config
    if _MOCKS not in item.stash:
        if _SESSION not in config.stash:
            config.stash[_SESSION] = MockSession(config)
            config.pluginmanager.register(config.stash[_SESSION], "hopspec-mocks")
        mocks = item.stash[_MOCKS] = Mocks(config.stash[_SESSION], item.nodeid)
        request.addfinalizer(mocks.raise_errors)  # Those from the teardown of other fixtures.
        request.addfinalizer(mocks.close)
    found: Mocks = item.stash[_MOCKS]
    return found
