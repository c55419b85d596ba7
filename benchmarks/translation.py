"""CPU time per translated request, beside LiteLLM: `python benchmarks/translation.py`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import click
import gateway_subjects
from load import MODEL, WORKLOADS, Subject, Workload, side_by_side

from hopspec_mock import MockServer, Reply

TARGET = 10  # How many times our CPU LiteLLM must need for a stream.


class Direction(NamedTuple):
    upstream: str
    litellm_model: str
    path: str = "responses"
    ending: bytes = b"completed"


DIRECTIONS = {
    "responses-to-chat": Direction("chat", "openai/chat_completions/real-model"),
    "responses-to-anthropic": Direction("anthropic", "anthropic/real-model"),
    "chat-to-responses": Direction("responses", "openai/responses/real-model", "chat/completions", b'"stop"'),
    "anthropic-to-responses": Direction("responses", "openai/real-model", "messages", b"end_turn"),
}
UPSTREAM_PATHS = {"chat": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}


def calling(subject: Subject, direction: Direction, workload: Workload) -> Subject:
    body: dict[str, Any] = workload.request()
    if direction.path != "responses":
        body = {"model": MODEL, "messages": body["input"], "stream": body["stream"], "max_tokens": 4096}
    url = subject.url.removesuffix("responses") + direction.path
    return replace(subject, url=url, body=body, expect=direction.ending)


def compare(name: str, workloads: list[Workload], rounds: int, seconds: float) -> bool:
    """Whether the target was met."""
    direction, met = DIRECTIONS[name], True
    with MockServer() as mock, ExitStack() as stack:
        upstream = mock.upstream(validate=False)
        litellm_url = upstream.root_url if direction.upstream == "anthropic" else upstream.base_url
        native = direction.upstream == "responses"
        channel = "native_passthrough = true" if native else f'protocol = "{direction.upstream}"'
        subjects = [
            stack.enter_context(gateway_subjects.hopspec(upstream.base_url, channel)),
            stack.enter_context(gateway_subjects.litellm(litellm_url, direction.litellm_model)),
        ]
        for workload in workloads:
            reply = Reply(workload.text, deltas=workload.deltas or None).always()
            upstream.reset()
            upstream.script(reply.pace(workload.pace) if workload.pace else reply)
            results = side_by_side(
                [calling(each, direction, workload) for each in subjects], workload, rounds, seconds
            )
            posted = {sent.path for sent in upstream.requests if sent.method == "POST"}
            if posted != {f"/v1{UPSTREAM_PATHS[direction.upstream]}"}:
                raise click.ClickException(f"{name}: a subject did not translate")
            ours, theirs = results["hopspec"].cpu_ms, results["litellm"].cpu_ms
            missed = bool(workload.deltas) and theirs < TARGET * ours
            met &= not missed
            verdict = f"  {TARGET}x missed" if missed else ""
            click.echo(f"{name:24}{workload.name:9}{ours:9.2f}{theirs:9.2f}{theirs / ours:7.1f}{verdict}")
    return met


@click.command()
@click.option(
    "--direction", "directions", multiple=True, default=list(DIRECTIONS), type=click.Choice(list(DIRECTIONS))
)
@click.option(
    "--workload", "names", multiple=True, default=list(WORKLOADS), type=click.Choice(list(WORKLOADS))
)
@click.option("--rounds", default=3)
@click.option("--seconds", default=2.0, help="The length of one subject's round.")
def main(directions: tuple[str, ...], names: tuple[str, ...], rounds: int, seconds: float) -> None:
    """Prints CPU ms per request. Exits 1 if the target is missed."""
    click.echo(f"{'direction':24}{'workload':9}{'hopspec':>9}{'litellm':>9}{'ratio':>7}")
    workloads = [WORKLOADS[name] for name in names]
    results = [compare(direction, workloads, rounds, seconds) for direction in directions]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
