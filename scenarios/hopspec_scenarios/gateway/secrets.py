"""Keys and addresses stay on their own side of the gateway."""

from hopspec import Hop, scenario
from hopspec.checks.headers import ADDRESS_STAYS, CLIENT_KEY_STAYS, UPSTREAM_KEY_STAYS
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway.calls import STREAM, Call, by_call
from hopspec_scenarios.gateway.errors import RETRIES


@scenario("secrets/client-key", CLIENT_KEY_STAYS, needs=["auth"])
async def client_key(hop: Hop) -> None:
    """The client gives its key in `X-Api-Key` as well. A gateway may refuse two credentials."""
    if not hop.client_keys:
        hop.skip("no client key is known")
    await STREAM.send(hop, headers={"x-api-key": hop.client_keys[0]}, may_refuse=True)


def _quote_the_key(request: Request) -> Reply:
    key = (request.header("authorization") or "").removeprefix("Bearer ")
    return Reply.error(401, "invalid_api_key", f"Incorrect API key provided: {key}.")


@by_call("secrets/key-in-error", UPSTREAM_KEY_STAYS, needs=["auth"], disrupts=True)
async def key_in_error(hop: Hop, call: Call) -> None:
    """Every upstream answers 401 and quotes the key that it got. Any error without the key is legal."""
    await call.send(hop, _quote_the_key, seconds=RETRIES)


@scenario("secrets/redirect", ADDRESS_STAYS, disrupts=True)
async def redirect(hop: Hop) -> None:
    """Every upstream redirects to another of its own paths. Following, failing over and an error are legal."""
    moved = {
        label: Reply(status=307, body=b"", headers={"location": f"{upstream.base_url}/moved"})
        for label, upstream in hop.upstreams.items()
    }
    await STREAM.send(hop, a=moved["a"], b=moved.get("b", moved["a"]), compare=False, seconds=RETRIES)
