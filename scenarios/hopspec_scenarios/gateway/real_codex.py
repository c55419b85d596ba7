"""The real Codex binary, through the gateway to the mock. These run with `--client codex`."""

from dataclasses import dataclass, field
from typing import Any

from hopspec import Hop, breaks, must, scenario, works
from hopspec.text import one_line
from hopspec_mock import Reply, Request
from hopspec_wire import items
from hopspec_wire.jsontext import dumps

CODEX_WORKS = must(
    "codex/completes",
    "The real Codex completes a tool turn, a compaction and a search through the gateway.",
    source="Codex itself, run in a sandbox",
    codex=breaks("It fails the turn, or ends it with exit status 0 and the work undone."),
    sdk=works(),
    fix="Run `hopspec check` without `-k`: the other scenarios show the byte at fault.",
)
_ANSWER = "All done, heron."
_SECRET = "sealed-history-of-the-heron"
# The command's text does not hold what it prints, so only a command that really ran can show it.
_ECHO = items.function_call("exec_command", {"cmd": "echo tool-$((6 * 7))-ran", "login": False})
_SEARCH = items.function_call("run", {"search_query": [{"q": "heron"}]}, namespace="web")


@dataclass(frozen=True)
class Flow:
    first: Reply  # The answer to Codex's first request.
    proof: str  # What Codex's last request holds if every step worked.
    what: str
    settings: dict[str, Any] = field(default_factory=dict)

    def answer(self, request: Request) -> Reply:
        if request.path.endswith("/alpha/search"):
            return Reply(json={"output": "Herons nest in colonies."})
        if request.items("compaction_trigger"):
            return Reply(items.compaction(encrypted_content=_SECRET))
        later = request.items("function_call_output") or request.items("compaction")
        return Reply(_ANSWER) if later else self.first


async def _drive(hop: Hop, flow: Flow, base_url: str, headers: dict[str, str]) -> str:
    """What went wrong, or nothing."""
    from hopspec.codex import Codex

    for upstream in hop.upstreams.values():
        upstream.reset()
        upstream.script(lambda request: flow.answer(request).always())
    key = hop.client_keys[0] if hop.client_keys else "none"
    with Codex(
        base_url, model=hop.model, key=key, provider={"http_headers": headers}, **flow.settings
    ) as codex:
        run = await codex.arun("Do the task.")
    received = [request for upstream in hop.upstreams.values() for request in upstream.requests]
    if run.errors or run.timed_out:
        return f"Codex failed: {one_line(run.errors[-1]) if run.errors else 'it did not finish'}"
    if not any(flow.proof.encode() in dumps(request.json.get("input")) for request in received):
        return f"Codex exited with status {run.exit_code}, but the upstream never received {flow.what}."
    return (
        ""
        if run.messages == [_ANSWER]
        else f"Codex showed {one_line(str(run.messages))}, not the one answer."
    )


async def _judge(hop: Hop, flow: Flow) -> None:
    trouble = await _drive(hop, flow, hop.lane.base_url, hop.lane.headers)
    if trouble and (also := await _drive(hop, flow, hop.a.base_url, {})):
        hop.block(f"Codex does not work on this machine, even with no gateway. {also}")
    hop.expect(not trouble, trouble, detail=hop.scenario.id.removeprefix("codex/"))


@scenario("codex/tool-turn", CODEX_WORKS, client="codex")
async def tool_turn(hop: Hop) -> None:
    """Codex runs a command, sends its output, and shows the answer."""
    await _judge(hop, Flow(Reply(items.reasoning("Plan."), _ECHO), "tool-42-ran", "the command's output"))


@scenario("codex/compaction", CODEX_WORKS, client="codex")
async def compaction(hop: Hop) -> None:
    """Usage passes the limit, so Codex asks for a compaction and goes on from it."""
    first = Reply(_ECHO, usage=items.usage(60_000, 10))
    await _judge(hop, Flow(first, _SECRET, "the compacted history", {"compact_at": 50_000}))


@scenario("codex/search", CODEX_WORKS, client="codex", needs=["search"])
async def search(hop: Hop) -> None:
    """Codex calls `/alpha/search`, and hands the result to the model."""
    await _judge(hop, Flow(Reply(_SEARCH), "Herons nest in colonies.", "the search result", {"search": True}))
