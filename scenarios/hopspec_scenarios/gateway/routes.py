"""The routes beside `POST /responses`."""

from urllib.parse import quote

from hopspec import Hop, degraded, scenario, should, works
from hopspec.checks.outcome import ERROR_SHAPE
from hopspec.checks.reply_meaning import BODY_KEPT
from hopspec.checks.request import ACCEPTED, FIELDS_KEPT, QUERY_KEPT
from hopspec.exchange import Exchange
from hopspec.text import one_line
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_wire import items
from hopspec_wire.jsontext import Json

MODELS_LISTED = should(
    "routes/models-listed",
    '`GET /models` answers with `{"data": [...]}`, and with `{"models": [...]}` when it has a `client_version`.',
    source="OpenAI API reference; Codex 0.177.4, observed with `model_catalog_url`",
    codex=degraded("If it is set up to ask, it silently falls back to metadata that has no `apply_patch`."),
    sdk=degraded("`models.list()` raises."),
    fix="Serve or relay `/models` beside `/responses`, and go by the `client_version` in its query.",
)
ID_STABLE = should(
    "routes/response-id-stable",
    "A gateway that serves `GET /responses/{id}` gives the response the id that it had when it was created.",
    source="OpenAI API reference",
    codex=works("It never retrieves a response."),
    sdk=degraded("Code that keeps responses by id sees a new one at each call."),
    fix="Wrap an id in the same way each time.",
)

SEARCH = "/alpha/search"
QUERY = "?api-version=2027-01-01-preview&tag=a%26b+c&tag=%C3%A9&empty="


def search_request(hop: Hop, commands: Json) -> Json:
    return {
        "id": hop.session,
        "input": [items.input_message("What is a heron?", **samples.ITEM_METADATA)],
        "commands": commands,
        "settings": {"allowed_callers": ["direct"], "external_web_access": True},
        "max_output_tokens": 10_000,
    }


async def _get(hop: Hop, path: str) -> Exchange:
    return await hop.send(b"", method="GET", path=path, may_refuse=True, compare=False, waive=[ERROR_SHAPE])


@scenario("search/standalone", ACCEPTED, needs=["search"])
async def standalone_search(hop: Hop) -> None:
    """`POST /alpha/search` is relayed untranslated. Codex sends it with no session header."""
    headers = {"accept": "*/*", "session-id": None, "thread-id": None}
    await hop.send(search_request(hop, {"search_query": [{"q": "Paris"}]}), path=SEARCH, headers=headers)


@scenario("search/every-command", FIELDS_KEPT, needs=["search"])
async def every_command(hop: Hop) -> None:
    """Each command that Codex knows, one that it does not, and values that test a parser."""
    page = {"ref_id": "turn0search0"}
    commands = {
        "search_query": [{"q": samples.TEXT, "recency": 0, "domains": ["birds.invalid"]}, {"q": "wren"}],
        "image_query": [{"q": "heron"}],
        "open": [page | {"lineno": 0}],
        "click": [page | {"id": 3}],
        "find": [page | {"pattern": "a"}],
        "screenshot": [page | {"pageno": 0}],
        "finance": [{"ticker": "ABC"}],
        "time": [{"utc_offset": "+13:00"}],
        "weather": [{"location": "Otago"}],
        "sports": [{"fn": "standings"}],
        "response_length": "short",
        "future_command": [{"model": hop.model}],
    }
    body = search_request(hop, commands) | {"future_values": samples.VALUES}
    await hop.send(body, Reply("Found."), path=SEARCH)
    await hop.send({"id": hop.session, "commands": {"open": [page]}}, Reply("Opened."), path=SEARCH)


@scenario("search/reply", BODY_KEPT, needs=["search"])
async def search_reply(hop: Hop) -> None:
    """The reply's `output` is a string, here a long one and then an empty one, and it has no `usage`."""
    results = [{"type": "text_result", "ref_id": "turn0search0", "url": "https://birds.invalid/?a=1&b=2"}]
    found = {"output": samples.TEXT * 400, "encrypted_output": f"gAAAAA{hop.session}==", "results": results}
    for reply in (found | {"future_numbers": samples.NUMBERS}, {"output": "", "results": []}):
        await hop.send(
            search_request(hop, {"search_query": [{"q": "heron"}]}), Reply(json=reply), path=SEARCH
        )


@scenario("routes/query", QUERY_KEPT)
async def query(hop: Hop) -> None:
    """A provider's `query_params` come on every route. The gateway may add its own."""
    exchange = await hop.send(hop.turn(), path=f"/responses{QUERY}", may_refuse=True)
    hop.require(exchange.attempts, f"With a query string, the client got {exchange.summary()}.")
    if "compact" in hop.features:
        await hop.send({"input": "Remember."}, path=f"/responses/compact{QUERY}", may_refuse=True)
    if "search" in hop.features:
        body = search_request(hop, {"search_query": [{"q": "heron"}]})
        await hop.send(body, path=SEARCH + QUERY, may_refuse=True)


@scenario("routes/models", MODELS_LISTED)
async def models(hop: Hop) -> None:
    """The model list, as the SDK and as Codex ask for it. The gateway may relay it or write its own."""
    for path, holder, name in (
        ("/models", "data", "id"),
        ("/models?client_version=0.177.4", "models", "slug"),
    ):
        exchange = await _get(hop, path)
        listed = exchange.json.get(holder) if exchange.ok else None
        hop.require(
            isinstance(listed, list) and all(isinstance(entry, dict) and name in entry for entry in listed),
            f"`GET {path}` has no `{holder}` list whose entries have `{name}`: the client got {exchange.summary()}.",
            detail=holder,
        )


@scenario("routes/retrieve", ID_STABLE)
async def retrieve(hop: Hop) -> None:
    """A stored response is retrieved twice. A gateway need not serve this route."""
    created = str((await hop.send({"input": "Say hello."}, client="sdk")).response.get("id"))
    for _ in range(2):
        again = (await _get(hop, f"/responses/{quote(created, safe='')}")).response.get("id", created)
        hop.require(
            again == created,
            "The response has another id.",
            expected=one_line(created),
            actual=one_line(str(again)),
        )
