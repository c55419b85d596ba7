"""The target's processes end with the run, and a gateway that stops is not judged."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from hopspec.checking import choose
from hopspec.process import free_port
from tests.harness.cli import HOPSPEC, judged, outcomes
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
