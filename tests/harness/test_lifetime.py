"""The target's processes end with the run, and a gateway that stops is not judged."""

import asyncio
import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial

import pytest

from hopspec.checking import choose
from hopspec.checks.request import ACCEPTED, FIELDS_KEPT
from hopspec.client import Call
from hopspec.process import environment, free_port, output_of
from hopspec.results import Violation
from hopspec.scenarios import Scenario
from tests.harness.cli import HOPSPEC, hopspec, judged, outcomes
from tests.zoo.base import Gateway
from tests.zoo.keeper import judge

# A grandchild that ignores SIGTERM holds a connection to the test, which closes when it dies.
STUBBORN = """
import os, signal, socket, sys
if os.fork():
    signal.pause()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
witness = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
listener.accept(), listener.accept()
witness.send(b"!")
signal.pause()
"""
DIES = """
import os, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
listener.accept(), listener.accept()
os._exit(9)
"""
# It leaves the group, and ends when the test closes its connection.
DAEMON = """
import os, signal, socket, sys
if os.fork():
    signal.pause()
os.setsid()
witness = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if not (server := os.fork()):
    while True:
        listener.accept()
witness.recv(1)
os.kill(server, signal.SIGKILL)
"""
SOME = ["-k", "request", "-k", "auth", "-k", "failover/after-first-event"]


def write_target(folder, source, *arguments):
    (folder / "g.py").write_text(source)
    command = [sys.executable, "g.py", "{{ port }}", *map(str, arguments)]
    (folder / "t.toml").write_text(f"command = {command}\nfeatures = ['auth', 'failover']\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_whole_process_group_ends(tmp_path, number):
    with socket.create_server(("127.0.0.1", 0)) as server:
        write_target(tmp_path, STUBBORN, server.getsockname()[1])
        with subprocess.Popen(
            [*HOPSPEC, "check", "t.toml", *SOME],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(tmp_path)},
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as run:
            with server.accept()[0] as witness:
                assert witness.recv(1) == b"!"
                run.send_signal(number)
                assert witness.recv(1) == b""
            assert b"Traceback" not in run.stderr.read()
            assert run.wait() == (-9 if number == signal.SIGKILL else 130)


def test_a_gateway_that_dies_gives_blocked_rows(tmp_path):
    write_target(tmp_path, DIES)
    done, report = judged("check", "t.toml", *SOME, cwd=tmp_path)
    assert (done.returncode, set(outcomes(report).values()) - {"skip"}) == (2, {"blocked"})
    assert report["clients"] == {"codex": None, "openai-python": None}


def test_a_daemon_that_is_left_running_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        write_target(tmp_path, DAEMON, server.getsockname()[1])
        _, report = judged("check", "t.toml", "-k", "compaction/trigger", cwd=tmp_path)
    assert "foreground" in report["facts"]["left running"]


def test_a_low_limit_on_open_files_is_raised_or_refused(tmp_path):
    def limited(*limits):
        arguments = ["check", "t.toml", "-k", "compaction/trigger"]
        limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        return hopspec(*arguments, cwd=tmp_path, preexec_fn=limit).stderr

    (tmp_path / "t.toml").write_text("command = ['sh', '-c', 'echo may open $(ulimit -n); exit 1']")
    assert "may open 1024" in limited(64, 1024)
    assert "`ulimit -Hn` allows 64" in limited(64, 64)


def test_a_target_does_not_send_loopback_to_a_proxy(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HTTP_PROXY": "http://127.0.0.1:1", "NO_PROXY": "db"})
    assert environment({})["no_proxy"] == environment({})["NO_PROXY"] == "db,127.0.0.1,localhost"
    assert environment({"no_proxy": "own"})["no_proxy"] == "own"


async def test_a_reset_may_leave_a_server_running(tmp_path):
    pid = int(await output_of(["sh", "-c", "sleep 60 & echo $!"], tmp_path, os.environ, 30))
    os.kill(pid, signal.SIGKILL)


async def outcome_of_own(body, gateway=Gateway):
    (row,) = (await judge(gateway, [Scenario("own/case", FIELDS_KEPT, body)])).results
    return row


async def test_the_last_attempt_of_a_dying_gateway_does_not_make_it_guilty():
    class Dying(Gateway):
        """It drops the first request unsent, and the next once it has been upstream."""

        seen = 0

        @classmethod
        @asynccontextmanager
        async def serve(cls, plan):
            async def drop(reader, writer):
                await reader.readuntil(b"\r\n\r\n")
                cls.seen += 1
                if cls.seen > 1:
                    url = f"{plan['routes'][0]['upstreams'][0]['url']}/responses"
                    await Call("POST", url, [], b"{}", patience=30).finish()
                writer.close()

            async with await asyncio.start_server(drop, "127.0.0.1", plan["port"]):
                yield

    assert (await outcome_of_own(lambda hop: hop.send(hop.turn()), Dying)).outcome == "blocked"


async def test_a_scenario_gives_up_on_a_gateway_that_is_gone():
    class Hangs(Gateway):
        target = {"patience": 0.1}

        async def relay(self, turn, reply):
            await asyncio.Event().wait()

    async def persists(hop):
        hop.gateway.gone = lambda: "it is gone"
        for _ in range(3):
            await hop.send(hop.turn(), may_refuse=True)

    row = await outcome_of_own(persists, Hangs)
    assert (row.outcome, len(row.exchanges)) == ("blocked", 2)  # One request, and the probe.


async def test_a_scenario_that_a_waived_refusal_stopped_is_no_pass():
    row = await outcome_of_own(lambda hop: hop.send({"model": "no-such"}, waive=[ACCEPTED]))
    assert row.outcome == "blocked"


async def test_two_causes_of_a_scenarios_own_finding_are_both_kept():
    async def body(hop):
        exchange = await hop.send(hop.turn())
        hop.checks[exchange] = lambda *_: [Violation.of(FIELDS_KEPT, "", detail=name) for name in "ab"]
        hop.expect(False, "Something was lost.")

    assert [violation.detail for violation in (await outcome_of_own(body)).violations] == ["a", "b"]


async def test_a_gateway_that_hangs_gives_blocked_rows():
    class Hangs(Gateway):
        target = {"patience": 0.3}

        async def relay(self, turn, reply):
            await asyncio.Event().wait()

    report = await judge(Hangs, choose(["request/unknown*", "compaction/trigger"]))
    assert (report.exit_status(), set(report.counts())) == (2, {"blocked"})


async def test_an_upstream_that_was_meant_to_fail_and_was_never_called_blocks():
    class SkipsTheFirst(Gateway):
        def candidates(self, turn):
            return turn.route["upstreams"][1:]

    report = await judge(SkipsTheFirst, choose(["failover/after-first-event"]))
    assert [(row.outcome, row.reason) for row in report.results] == [
        ("blocked", "upstream A was never called")
    ]


async def test_few_lanes_are_reused_with_failure_scenarios_last(tmp_path):
    class TwoLanes(Gateway):
        target = {"lanes": 2}

        def __init__(self, plan):
            assert len(plan["routes"]) == 2
            super().__init__(plan)

    report = await judge(
        TwoLanes, choose(["failover/after-first-event", "failover/before-stream", "request/unknown*"])
    )
    assert set(report.counts()) == {"pass"}


@asynccontextmanager
async def running_gateway(mock_port):
    upstreams = [
        {"url": f"http://127.0.0.1:{mock_port}{path}", "key": "upstream-key", "model": "real"}
        for path in ("/v1", "/backup/v1")
    ]
    plan = {
        "port": free_port(),
        "client_keys": ["marked-client-key"],
        "routes": [{"model": "m", "upstreams": upstreams}],
    }
    async with Gateway.serve(plan):
        yield f"http://127.0.0.1:{plan['port']}/v1"


async def test_a_running_gateway_is_judged_by_url(tmp_path):
    port = free_port()
    async with running_gateway(port) as url:
        options = [
            "--url",
            url,
            "--model",
            "m",
            "--mock-port",
            port,
            "--api-key-env",
            "K",
            "--feature",
            "failover",
        ]
        env = os.environ | {"K": "marked-client-key"}
        done, report = await asyncio.to_thread(judged, "check", *options, *SOME, cwd=tmp_path, env=env)
        assert f"point the model `m` at http://127.0.0.1:{port}/v1" in done.stderr
        assert (done.returncode, outcomes(report)["failover/after-first-event"]) == (0, "pass"), done.stdout
        done, report = await asyncio.to_thread(
            judged,
            "check",
            *options,
            "--upstream-model",
            "other",
            "-k",
            "request/model-mapped",
            cwd=tmp_path,
            env=env,
        )
        assert done.returncode == 1
        assert "marked-client-key" not in done.stdout + str(report)
