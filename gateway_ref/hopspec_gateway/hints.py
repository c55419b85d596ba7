"""Applies the cache-hint decision, which is made anew for each attempt's upstream."""

from typing import TYPE_CHECKING

from hopspec_gateway.body import Body
from hopspec_gateway.call import Call
from hopspec_gateway.headers import CACHE_RETENTION
from hopspec_gateway.reply import Headers
from hopspec_wire import cache_hints
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec_gateway.routing import Target


def configured_mode(call: Call, target: "Target") -> cache_hints.Mode | None:
    channel = target.route.channel
    if _opts_out(call):
        return "none"
    return cache_hints.configured_mode(channel.cache_hints, target.member.cache_hints, channel.prompt_caching)


def decide(call: Call, target: "Target", body: Body, sent: Headers) -> cache_hints.Decision | None:
    """None where the request is to be left as it came."""
    channel, mode = target.route.channel, configured_mode(call, target)
    untouched = mode is None and call.passes_through(channel)
    if untouched or channel.protocol == "anthropic" or call.endpoint == "alpha/search":
        return None
    session = call.conversation or body.text(cache_hints.KEY)
    if session and session.strip() and channel.cache_hint_id == "scoped":
        session = cache_hints.digest(f"{call.key.name}\n{session.strip()}")
    return cache_hints.decide(
        api=channel.protocol,
        host=channel.cache_hint_host or cache_hints.host_class(channel.base_url),
        mode=mode,
        session=session,
        body={name: body.get(name) for name in cache_hints.FIELDS if name in body},
        headers=[*sent, *channel.headers],
        opt_out=_opts_out(call),
        digest_long_ids=channel.cache_hint_id == "digest",
        explicit_cache_model=target.member.explicit_cache_mode,
    )


def apply(decision: cache_hints.Decision, sent: Headers, record: Json) -> dict[str, bytes | None]:
    """Add the header, note the decision for the ledger, and return the changes to the body."""
    changes: dict[str, bytes | None] = dict.fromkeys(decision.remove)
    record |= {"cache_mode": decision.mode, "cache_rule": decision.rule, "hint": None}
    if decision.key:
        changes[cache_hints.KEY] = dumps(decision.key)
        record["hint"] = cache_hints.KEY
    if decision.session:
        sent[cache_hints.SESSION_HEADER] = decision.session
        record["hint"] = cache_hints.SESSION_HEADER
    return changes


def _opts_out(call: Call) -> bool:
    return call.headers.get(CACHE_RETENTION, "").lower() == "none"
