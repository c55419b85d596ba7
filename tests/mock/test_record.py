import asyncio
import base64
from urllib.parse import quote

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
from hopspec_mock.recording import Recording, Take
from hopspec_wire import items, sse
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


MARKED = "Zq7/Wm3+Xv9kLp2Rt8Yh4Nb6Jd1Fs5Gc0"


def recorded(tmp_path, reply, headers=(), target="/v1/responses"):
    recording = Recording(tmp_path / "r.yaml")
    take = recording.begin(Request("POST", target, [part.encode() for part in headers], b""))
    take.body += reply.encode()
    recording.save(take)
    return yaml.safe_load(recording.path.read_text())["steps"][0]["body"]


@pytest.mark.parametrize(
    "name", ["Authorization", "api_key", "x-access-key-id", "accesstoken", "x-bf-vk", "x-passwd", "x-other"]
)
def test_a_key_is_masked_under_any_name(tmp_path, name):
    key = MARKED[8:]
    assert recorded(tmp_path, f"<{key}>", [name, key]) == f"<{'*' * len(key)}>"
    assert recorded(tmp_path, f"<{key}>", target=f"/v1/responses?{name}={key}") == f"<{'*' * len(key)}>"


@pytest.mark.parametrize(
    "echo", [quote(MARKED, safe=""), MARKED.replace("/", r"\/"), MARKED[:20], MARKED[-16:]]
)
def test_a_key_is_masked_in_any_form(tmp_path, echo):
    basic = base64.b64encode(f"user:{MARKED}".encode()).decode()
    for value in (f"Bearer {MARKED}", f"Basic {basic}"):
        assert recorded(tmp_path, echo, ["authorization", value]) == "*" * len(echo)


def test_a_key_that_is_spread_over_deltas_is_masked(tmp_path):
    text = f"It is {MARKED}."
    stream = "".join(f'data: {{"delta":"{text[at : at + 4]}"}}\n\n' for at in range(0, len(text), 4))
    events = sse.events(recorded(tmp_path, stream, ["x-api-key", MARKED]).encode())
    assert "".join(event["delta"] for event in events) == f"It is {'*' * len(MARKED)}."


def test_what_a_reply_rightly_repeats_is_kept(tmp_path):
    headers = [
        "x-request-id",
        "0123456789abcdef0123",
        "x-portkey-provider",
        "anthropic",
        "accept",
        "application/json",
    ]
    assert recorded(tmp_path, " ".join(headers), headers) == " ".join(headers)


def test_short_waits_add_up(monkeypatch):
    take = Take(request := Request("POST", "/v1/responses", [], b""))
    for n in range(1, 101):
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda n=n: request.received_at + n * 0.003)
            take.reached(n)
    assert sum(seconds for _, seconds in take.timing) == pytest.approx(0.3)


async def test_netrc_a_page_and_a_failed_write(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login user password private\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    vendor, recording, log = server.upstream("vendor", key=KEY), Recording(tmp_path / "later/r.yaml"), []
    recorder = Recorder(vendor.base_url, recording, KEY, log.append)
    async with (
        recorder.serving("127.0.0.1", 0) as port,
        httpx.AsyncClient(verify=False, trust_env=False) as client,
    ):
        url = f"http://127.0.0.1:{port}/v1/models"
        assert (await client.get(url, headers={"host": "rebound.invalid"})).status_code == 403
        assert (await client.get(url)).status_code == 200
        assert "cannot write" in log[-1] and not recording.is_written
        recording.path.parent.mkdir()
        await client.get(url)
    assert len(yaml.safe_load(recording.path.read_text())["steps"]) == 2


async def test_a_malformed_header_is_not_logged(server, tmp_path, caplog):
    log = []
    async with Recorder(server.base_url, Recording(tmp_path / "r"), None, log.append).serving(
        "127.0.0.1", 0
    ) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(raw.request(headers=f"authorization : {KEY}\r\n".encode()))
        assert b" 400 " in await reader.read()
        writer.close()
    assert log == ["a request failed (BadHttpMessage); not recorded"] and KEY not in caplog.text
