"""The routes beside `/responses`."""

from hopspec import Hop, scenario
from hopspec.checks.request import ACCEPTED


@scenario("search/standalone", ACCEPTED, needs=["search"])
async def standalone_search(hop: Hop) -> None:
    """`POST /alpha/search` is relayed untranslated."""
    body = {
        "id": hop.session,
        "input": hop.turn("What is a heron?")["input"],
        "commands": {"search_query": [{"q": "heron"}]},
        "settings": {"allowed_callers": ["direct"], "external_web_access": True},
        "max_output_tokens": 10_000,
    }
    await hop.send(body, path="/alpha/search")
