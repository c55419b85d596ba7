"""Who may call, and for which model."""

from hopspec import Hop, breaks, degraded, must, scenario, should, works
from hopspec.client import new_session
from hopspec.exchange import Exchange
from hopspec_scenarios.gateway.calls import JSON, STREAM, WORDS, Call, by_call

KEY_NEEDED = must(
    "auth/key-needed",
    "A request without a whole, valid key reaches no upstream, on any route.",
    source="The declared `auth` feature",
    codex=works("Works, but anybody can spend the operator's money."),
    sdk=works("Works, but anybody can spend the operator's money."),
    fix="Before every route, compare the whole key with each valid one. Do so for each request of a connection.",
)
KEY_ACCEPTED = must(
    "auth/keys-accepted",
    "Each of the plan's client keys is accepted, whatever came before it on the connection.",
    source="The declared `auth` feature",
    codex=breaks("Its requests are refused."),
    sdk=breaks("The call raises `AuthenticationError`."),
    fix="Check the key against all that are valid. After a refusal, read the unread body or close the connection.",
)
REFUSAL_NAMED = should(
    "auth/refused-with-401",
    "A missing or wrong key is answered with 401 or 403.",
    source="RFC 9110, section 15.5.2",
    codex=degraded("The user is not told that the key is at fault."),
    sdk=degraded("It does not raise `AuthenticationError`."),
    fix="Answer 401 with the code `invalid_api_key`.",
)
LIST_GUARDED = should(
    "auth/model-list-guarded",
    "The list of models is not given to a caller without a key.",
    source="OpenAI API reference; the list tells what the operator runs",
    codex=works(),
    sdk=works(),
    fix="Check the key before routing, so that no route is left out.",
)
NO_OTHER_MODEL = must(
    "auth/no-other-model",
    "A request for a model that has no route is not answered by another model.",
    source="The declared `model-mapping` feature",
    codex=breaks("A mistyped name gets the answers and the prices of another model, with no warning."),
    sdk=breaks("A mistyped name gets the answers and the prices of another model, with no warning."),
    fix="Look the whole name up, and answer 404 with `model_not_found` when it is not there.",
)
UNKNOWN_MODEL_NAMED = should(
    "auth/unknown-model-refused",
    "A model that has no route is refused with a 4xx.",
    source="OpenAI answers 404 with `model_not_found`",
    codex=degraded("It retries 30 times before it shows the error."),
    sdk=degraded("It retries, and raises `InternalServerError`."),
    fix="Answer 404 with `model_not_found`.",
)


def valid_key(hop: Hop) -> str:
    if not hop.client_keys:
        hop.skip("no client key is known")
    return hop.client_keys[0]


def expect_refusals(hop: Hop, exchanges: dict[str, Exchange]) -> None:
    admitted = [what for what, exchange in exchanges.items() if exchange.attempts or exchange.ok]
    hop.expect(not admitted, f"A request was let in with {', and with '.join(admitted)}.", KEY_NEEDED)
    for what, exchange in exchanges.items():
        # A gateway that refuses before it has read the body may break the connection under the client.
        named = what in admitted or exchange.status in (401, 403) or exchange.end == "cut"
        if not hop.expect(named, f"With {what}, the client got {exchange.summary()}.", REFUSAL_NAMED):
            break


@by_call("auth/wrong-key", KEY_NEEDED, needs=["auth"])
async def wrong_key(hop: Hop, call: Call) -> None:
    """After a request with a valid key, others come with none, and with keys that are nearly right."""
    key = valid_key(hop)
    await call.send(hop)
    headers = {
        "no key": None,
        "an empty key": "Bearer",
        "a wrong key": f"Bearer {key[:-1]}{'y' if key.endswith('x') else 'x'}",
        "the start of a key": f"Bearer {key[:-4]}",
    }
    if call is STREAM:
        headers |= {"a longer key": f"Bearer {key}0", "a key in the wrong case": f"Bearer {key.swapcase()}"}
        headers |= {"the upstream's key": f"Bearer {hop.lane.endpoints[0].key}"}
    exchanges = {
        what: call.open(
            hop,
            text=f"With {what}.",
            marker=f"With {what}.",
            headers={"authorization": value},
            may_refuse=True,
        )
        for what, value in headers.items()
        if value != f"Bearer {key}"
    }
    for exchange in exchanges.values():
        await exchange.finish()
    expect_refusals(hop, exchanges)


@scenario("auth/one-connection", KEY_ACCEPTED, needs=["auth"])
async def one_connection(hop: Hop) -> None:
    """One connection carries a valid key, a wrong one, and another valid one. It may be closed at any point."""
    async with new_session() as session:
        await JSON.send(hop, WORDS, key=valid_key(hop), session=session)
        wrong = await JSON.send(hop, key="sk-wrong", session=session, may_refuse=True)
        expect_refusals(hop, {"a wrong key": wrong})
        last = await JSON.send(hop, WORDS, key=hop.client_keys[-1], session=session, may_refuse=True)
    hop.expect(
        last.attempts or last.ok or last.end == "cut", f"With a valid key, the client got {last.summary()}."
    )


@scenario("auth/model-list", LIST_GUARDED, needs=["auth"])
async def model_list(hop: Hop) -> None:
    """The list is asked for with no key. A gateway that has no such route passes."""
    exchange = await hop.send(b"", method="GET", path="/models", key=None, may_refuse=True, compare=False)
    hop.expect(not exchange.ok, f"The client got {exchange.summary()}.")


@scenario("auth/unknown-model", NO_OTHER_MODEL, needs=["model-mapping"])
async def unknown_model(hop: Hop) -> None:
    """The name has no route, and only begins as a known one does. Passing it on unchanged is legal."""
    if hop.lane.endpoints[0].model is None or hop.lane.headers:
        hop.skip("the route may be chosen by something other than the model's name")
    name = f"{hop.model}-unknown"
    exchange = await hop.send(
        {"model": name, "input": "Say hello."}, client="sdk", may_refuse=True, compare=False
    )
    asked = exchange.forwarded.json if exchange.attempts else exchange.response
    if exchange.ok:
        hop.expect(asked.get("model") == name, f"`{name}` was answered by `{asked.get('model')}`.")
    else:
        hop.expect(exchange.status // 100 == 4, f"The client got {exchange.summary()}.", UNKNOWN_MODEL_NAMED)
