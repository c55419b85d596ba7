"""The mock fixtures. Whatever is about a failing test runs in a project of its own."""

import json
import socket
import urllib.request
from urllib.error import HTTPError

import httpx
import openai
import pytest

from hopspec_mock import Reply

ASK = """
    import json, urllib.error, urllib.request
    import pytest
    from hopspec_mock import Reply

    def ask(url, **headers):
        request = urllib.request.Request(f"{url}/responses", b'{"model":"m","input":"Name a bird."}', headers)
        try:
            with urllib.request.urlopen(request) as reply:
                return reply.status
        except urllib.error.HTTPError as error:
            with error:
                return error.status
"""


def ask(url):
    body = json.dumps({"model": "m", "input": "Say heron"}).encode()
    with urllib.request.urlopen(f"{url}/responses", body) as reply:
        return json.load(reply)


def test_it_answers_with_no_script(mock_upstream):
    assert mock_upstream.base_url.endswith("/v1")
    assert "heron" in ask(mock_upstream.base_url)["output"][0]["content"][0]["text"]
    assert [request.json["input"] for request in mock_upstream.requests] == ["Say heron"]


async def test_an_async_test_can_wait_for_a_request(mock_upstream):
    mock_upstream.script(Reply("A wren."))
    async with openai.AsyncOpenAI(base_url=mock_upstream.base_url, api_key="k") as client:
        assert (await client.responses.create(model="m", input="?")).output_text == "A wren."
    assert (await mock_upstream.received()).json["input"] == "?"


def test_the_factory_makes_separate_upstreams(mock_upstream, mock_upstream_factory):
    locked, backup = mock_upstream_factory(key="secret"), mock_upstream_factory("backup")
    with pytest.raises(HTTPError, match="401"):
        ask(locked.base_url)
    assert ask(backup.base_url)["id"] != ask(mock_upstream.base_url)["id"]
    assert [len(each.requests) for each in (mock_upstream, locked, backup)] == [1, 1, 1]


def test_a_server_of_its_own_can_refuse(mock_upstream_server, mock_upstream):
    assert mock_upstream_server.base_url == f"http://127.0.0.1:{mock_upstream_server.port}/v1"
    mock_upstream_server.refuse()
    with pytest.raises(OSError, match="refused"):
        ask(mock_upstream_server.base_url)
    assert ask(mock_upstream.base_url)["status"] == "completed"


@pytest.fixture
def no_sockets(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail(f"the network was used: {arguments}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


async def test_respx_serves_both_sdk_clients_and_httpx(no_sockets, respx_upstream):
    url = "https://api.vendor.example/v1"
    respx_upstream.upstream("api.vendor.example").script(Reply("A heron.").always())
    with openai.OpenAI(base_url=url, api_key="k") as client:
        assert client.responses.create(model="m", input="?").output_text == "A heron."
    async with openai.AsyncOpenAI(base_url=url, api_key="k") as client:
        assert (await client.responses.create(model="m", input="?")).output_text == "A heron."
    assert httpx.get("https://other.example/v1/models").json()["object"] == "list"
    assert [request.header("host") for request in respx_upstream.requests] == ["other.example"]


def test_what_fails_a_test_and_what_it_prints(project):
    project.write(
        "test_mock.py",
        ASK
        + """
    def test_script_raises(mock_upstream):
        mock_upstream.script(lambda request: 1 / 0)
        ask(mock_upstream.base_url)

    def test_script_fails(mock_upstream):
        mock_upstream.script(lambda request: pytest.fail("not this one"))
        ask(mock_upstream.base_url)

    def test_step_unused(mock_upstream_factory):
        mock_upstream_factory(strict=True).script(Reply("Never."))

    def test_own_server(mock_upstream_server):
        mock_upstream_server.script(lambda request: {}["missing"])
        assert ask(mock_upstream_server.base_url) == 200

    @pytest.fixture
    def asks_at_the_end(mock_upstream):
        yield
        ask(mock_upstream.base_url)

    def test_teardown(asks_at_the_end, mock_upstream):
        mock_upstream.script(lambda request: 1 / 0)

    def test_assertion(mock_upstream):
        mock_upstream.script(Reply("A heron \\x1b[2J.", stream=True))
        assert ask(mock_upstream.base_url, authorization="Bearer " + "sk-" + "real" * 5) == 500

    def test_wrong_path(mock_upstream):
        assert ask(mock_upstream.origin) == 200

    left = []

    def test_leaves_a_script(mock_upstream):
        mock_upstream.script(Reply.error(503).always())
        left.append(mock_upstream.base_url)

    def test_next(mock_upstream):
        assert ask(left[0]) == 404
        assert mock_upstream.requests == []
        assert ask(mock_upstream.base_url) == 200

    @pytest.fixture
    def no_lookups(monkeypatch):
        monkeypatch.setattr("socket.getaddrinfo", lambda *arguments: pytest.exit("a name was looked up"))

    def test_slips_past_respx(no_lookups, respx_upstream):
        with pytest.raises(OSError):
            ask("https://vendor.invalid/v1")
    """,
    )
    run = project.pytest()
    failed = ["script_raises", "script_fails", "step_unused", "own_server", "assertion", "slips_past_respx"]
    failed += ["wrong_path"]
    assert run.outcomes == {f"test_{name}": "failed" for name in failed} | {
        "test_teardown": "error",
        "test_leaves_a_script": "passed",
        "test_next": "passed",
    }
    assert "ZeroDivisionError" in run.messages["test_script_raises"]
    assert "no request used the step" in run.messages["test_step_unused"]
    assert "vendor.invalid:443 was stopped" in run.messages["test_slips_past_respx"]
    for shown in (
        "KeyError: 'missing'",
        '> {"model":"m","input":"Name a bird."}',
        "< event: response.completed",
    ):
        assert shown in run.text
    assert "> POST /responses" in run.text
    assert "Bearer [key]" in run.text
    assert "realreal" not in run.text


@pytest.mark.parametrize(("plugin", "mark"), [("asyncio", "asyncio"), ("anyio", "anyio")])
def test_other_async_modes_under_xdist(project, plugin, mark):
    project.write(
        "pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = function" * (plugin == "asyncio")
    )
    project.write(
        "test_async.py",
        ASK
        + f"""
    @pytest.mark.{mark}
    @pytest.mark.parametrize("n", range(4))
    async def test_async(mock_upstream, n):
        assert ask(mock_upstream.base_url) == 200
        assert await mock_upstream.received() is mock_upstream.requests[-1]
    """,
    )
    run = project.pytest(*["-n2"] * (plugin == "asyncio"), plugins=[plugin, "xdist"])
    assert list(run.outcomes.values()) == ["passed"] * 4, run.text


def test_without_the_optional_libraries_and_beside_like_named_packages(project):
    project.write("harness/__init__.py", "OURS = True")
    project.write("scenarios/__init__.py", "OURS = True")
    blocked = ("respx", "syrupy", "pytest_asyncio", "httpx", "uvicorn")
    project.write("conftest.py", f"import sys\nsys.modules.update(dict.fromkeys({blocked}))")
    project.write(
        "test_bare.py",
        ASK
        + """
    import harness, scenarios
    from hopspec.testing import *

    def test_mock(mock_upstream):
        assert harness.OURS and scenarios.OURS
        assert ask(mock_upstream.base_url) == 200

    def test_respx(respx_upstream): ...
    def test_snapshot(stream_snapshot): ...
    """,
    )
    run = project.pytest()
    assert run.outcomes == {"test_mock": "passed", "test_respx": "error", "test_snapshot": "error"}
    assert "hopspec[respx]" in run.messages["test_respx"]
    assert "hopspec[snapshot]" in run.messages["test_snapshot"]


def test_an_unrelated_run_imports_none_of_the_harness(project):
    project.write("pytest.ini", "[pytest]\nhopspec_target = reference")
    project.write(
        "test_other.py",
        """
    import sys

    def test_modules():
        ours = {name for name in sys.modules if name.startswith("hopspec")}
        parts = ("lazy", "pytest_plugin", "testing", "testing.options", "testing.fixtures")
        assert ours == {"hopspec", *(f"hopspec.{part}" for part in parts)}
    """,
    )
    run = project.pytest("test_other.py")
    assert run.outcomes == {"test_modules": "passed"}, run.text


def test_a_proxy_in_the_environment_does_not_get_the_mocks_requests(project, mock_upstream_server):
    project.env |= {"http_proxy": mock_upstream_server.origin, "no_proxy": "", "NO_PROXY": ""}
    project.write(
        "test_it.py",
        """
    from urllib.request import urlopen

    def test_it(mock_upstream):
        urlopen(f"{mock_upstream.base_url}/models").close()
        assert mock_upstream.requests
    """,
    )
    assert project.pytest().outcomes == {"test_it": "passed"}
