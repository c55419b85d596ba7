import httpx
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hopspec.codex import Codex
from hopspec.commands.record import command
from hopspec.errors import UsageError
from hopspec_mock import Gate, Reply, Request
from hopspec_mock.recorder import Recorder
from hopspec_mock.recording import Recording
from hopspec_wire import items
from tests.mock import raw
from tests.mock.process import running

KEY = "sk-a-real-looking-key"


def test_codex_tool_turns_replay_with_the_same_bytes(server, tmp_path, monkeypatch):
    vendor, replay, path = server.upstream("vendor", key=KEY), server.upstream("replay"), tmp_path / "r.yaml"
    calls = [items.function_call("exec_command", {"cmd": f"echo {n}", "login": False}) for n in range(2)]
    vendor.script(*map(Reply, calls), Reply("All done."))
    monkeypatch.setenv("VENDOR_KEY", KEY)
    with running("record", vendor.base_url, "-o", path, "--api-key-env", "VENDOR_KEY") as (process, url):
        with Codex(url) as codex:
            assert codex.run("go").messages == ["All done."]
        process.terminate()
        assert process.communicate()[0].endswith(": 3\n")
    replay.load(path, timing=False)
    with Codex(replay.base_url) as codex:
        assert codex.run("go").messages == ["All done."]
    assert [each.sent.body for each in replay.requests] == [each.sent.body for each in vendor.requests]
    assert not replay.errors and "\n    event: response.completed\n" in path.read_text()


async def test_credentials_timing_and_cuts(server, tmp_path):
    vendor, path = server.upstream("vendor"), tmp_path / "r.yaml"
    headers = {"set-cookie": "session=private", "x-echo": KEY, "x-ratelimit-remaining-tokens": "5"}
    gate = Gate()
    vendor.script(
        Reply.error(401, message=f"Bad key {KEY}", headers=headers),
        Reply("a b", encoding="gzip").stall("before-headers", 0.02).wait(4, gate).cut(4, "close"),
    )
    recorder = Recorder(vendor.base_url, Recording(path), None, print)
    async with recorder.serving("127.0.0.1", 0) as port, httpx.AsyncClient(verify=False) as client:
        url = f"http://127.0.0.1:{port}/v1/responses?api-version=1"
        assert (
            KEY in (await client.post(url, json=raw.PLAIN, headers={"authorization": f"Bearer {KEY}"})).text
        )
        with pytest.raises(httpx.RemoteProtocolError):
            async with client.stream("POST", url, json=raw.STREAM) as reply:
                async for line in reply.aiter_lines():
                    if '"sequence_number":3' in line:
                        gate.open()
    assert vendor.requests[0].target == "/vendor/v1/responses?api-version=1"
    text = path.read_text()
    assert KEY not in text and "private" not in text and "remaining-tokens" in text
    at, seconds = yaml.safe_load(text)["steps"][1]["timing"][0]
    assert at == "before-headers" and seconds >= 0.02
    for timing in (True, False):
        server.upstream().reset()
        server.load(path, timing=timing)
        assert any(action.seconds for action in server.upstream().unused[1].actions) == timing
        assert raw.exchange(server, raw.PLAIN)[0].startswith(b"HTTP/1.1 401")
        chunks = raw.chunks(raw.exchange(server)[0])
        assert b"".join(chunks) == vendor.requests[1].sent.body and chunks[-1]


awkward = st.text(st.sampled_from("\n\r\t #:-.'\"\\\x85\u2028\ufeff\0é😀a"), max_size=12)


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(awkward.map(str.encode) | st.binary(max_size=8), min_size=1, max_size=3))
def test_any_bytes_survive_the_file(upstream, tmp_path, bodies):
    recording = Recording(tmp_path / "r.yaml")
    for body in bodies:
        take = recording.begin(Request("POST", "/v1/responses", [], b""))
        take.body += body
        recording.save(take)
    upstream.reset()
    upstream.load(recording.path)
    assert [reply.body for reply in upstream.unused] == bodies


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vendor.invalid/v1"], "http or https"),
        (["http://user:word@127.0.0.1/v1"], "must not hold"),
        (["http://127.0.0.1/v1", "--api-key-env", "NOT_SET_ANYWHERE"], "not set"),
        (["http://127.0.0.1/v1", "-o", __file__], "--force"),
        (["http://127.0.0.1/v1", "-o", f"{__file__}.none/r.yaml"], "cannot write"),
    ],
    ids=range(5),
)
def test_bad_arguments(arguments, message):
    error = CliRunner().invoke(command, arguments).exception
    assert isinstance(error, UsageError) and message in str(error)
