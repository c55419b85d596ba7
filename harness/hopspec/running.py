"""A gateway that is already running. Its operator points one model at the mock."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import click

from hopspec.errors import UsageError
from hopspec.gateway import Gateway
from hopspec.plan import Endpoint, Lane, checked_headers, checked_url
from hopspec.scenarios import PLAIN, Scenario
from hopspec.target import Target
from hopspec.text import Redactor
from hopspec_mock import MockServer


@dataclass(frozen=True)
class Running:
    target: Target  # Its `base_url` and `headers` are plain text here.
    model: str
    api_key: str = ""
    upstream_model: str | None = None
    mock_host: str = "127.0.0.1"  # As the gateway reaches it.
    mock_bind: str = ""
    mock_port: int = 8399
    wait: float = 30
    arguments: Sequence[str] = ()  # That name this gateway on a command line.

    @asynccontextmanager
    async def attach(self, scenario: Scenario) -> AsyncIterator[Gateway]:
        url = checked_url(self.target.base_url, "--url")
        local = self.mock_host in ("localhost", "::1") or self.mock_host.startswith("127.")
        address = self.mock_bind or (self.mock_host if local else "0.0.0.0")
        async with AsyncExitStack() as stack:
            try:
                mock = await stack.enter_async_context(MockServer(address, self.mock_port))
            except OSError as error:
                where = f"{address}:{self.mock_port}"
                raise UsageError(
                    f"the mock cannot listen on {where}: {error.strerror}; see --mock-port"
                ) from None
            lane = Lane(
                self.model, self._endpoints(), PLAIN, url, checked_headers(self.target.headers, "--header")
            )
            gateway = Gateway(self.target, mock, [lane], [self.api_key] * bool(self.api_key), self.arguments)
            gateway.secrets = [value for value in lane.headers.values() if len(value) >= 8]
            await self._until_pointed(gateway, lane, scenario)
            yield gateway

    def _endpoints(self) -> list[Endpoint]:
        host = f"[{self.mock_host}]" if ":" in self.mock_host else self.mock_host
        first = Endpoint("a", "", f"http://{host}:{self.mock_port}/v1", None, self.upstream_model)
        second = Endpoint(
            "b", "backup", f"http://{host}:{self.mock_port}/backup/v1", None, self.upstream_model
        )
        return [first, second] if "failover" in self.target.features else [first]

    async def _until_pointed(self, gateway: Gateway, lane: Lane, scenario: Scenario) -> None:
        for role, endpoint in zip(
            (f"the model `{self.model}`", "its fallback"), lane.endpoints, strict=False
        ):
            click.echo(f"In the gateway, point {role} at {endpoint.url} (any key).", err=True)
        deadline = time.monotonic() + self.wait
        async with gateway.hop(scenario, lane) as hop:
            while not (probe := await hop.probe()).attempts:
                if strays := [request for request in gateway.mock.stray if request.method == "POST"]:
                    raise UsageError(
                        f"the gateway called the mock at {strays[0].path}, which is not under /v1"
                    )
                # An answer from elsewhere may have cost money, so it is not asked for again unattended.
                if probe.ok and sys.stdin.isatty():
                    click.confirm(
                        "Another upstream serves that model. Try again?", True, abort=True, err=True
                    )
                elif probe.ok or time.monotonic() > deadline:
                    got = Redactor(hop.secrets()).text(probe.summary())
                    raise UsageError(f"no request reached the mock. The gateway gave {got}")
                else:
                    await asyncio.sleep(1)
