"""CPU time per request of the reference gateway and its peers: `python benchmarks/gateway.py`."""

from contextlib import ExitStack

import click
import gateway_subjects
from load import WORKLOADS, Workload, side_by_side

from hopspec_mock import MockServer, Reply

PEERS = ("portkey", "litellm", "nginx")
# How many times our CPU each peer must need.
TARGETS = {
    "portkey": {"small": 4, "burst": 4, "large": 8, "paced": 2},
    "litellm": dict.fromkeys(WORKLOADS, 10),
}


def reply(workload: Workload) -> Reply:
    scripted = Reply(workload.text, deltas=workload.deltas or None).always()
    return scripted.pace(workload.pace) if workload.pace else scripted


@click.command()
@click.option("--peer", "peers", multiple=True, default=PEERS, type=click.Choice(PEERS))
@click.option(
    "--workload", "names", multiple=True, default=list(WORKLOADS), type=click.Choice(list(WORKLOADS))
)
@click.option("--rounds", default=3)
@click.option("--seconds", default=2.0, help="The length of one subject's round.")
def main(peers: tuple[str, ...], names: tuple[str, ...], rounds: int, seconds: float) -> None:
    """Exits 1 if a target is missed."""
    missed = False
    with MockServer() as mock, ExitStack() as stack:
        upstream = mock.upstream(validate=False)
        starters = [getattr(gateway_subjects, name) for name in ("hopspec", *peers)]
        subjects = [stack.enter_context(start(upstream.base_url)) for start in starters]
        click.echo(f"{'workload':9}{'subject':9}{'CPU ms':>9}{'median ms':>11}{'x hopspec':>11}  target")
        for name in names:
            upstream.reset()
            upstream.script(reply(WORKLOADS[name]))
            results = side_by_side(subjects, WORKLOADS[name], rounds, seconds)
            for subject, result in results.items():
                ratio = result.cpu_ms / results["hopspec"].cpu_ms
                target = TARGETS.get(subject, {}).get(name, 0)
                missed |= ratio < target
                verdict = f"{target}x {'missed' if ratio < target else 'met'}" if target else ""
                click.echo(
                    f"{name:9}{subject:9}{result.cpu_ms:9.3f}{result.median_ms:11.1f}{ratio:11.2f}  {verdict}"
                )
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
