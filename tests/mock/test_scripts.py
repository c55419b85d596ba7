import base64
import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from hopspec.commands.mock import command
from hopspec.errors import UsageError
from hopspec_mock import Byte, Inside, Reply, ScriptError
from hopspec_wire import items
from tests.mock import raw
from tests.mock.process import running

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("condition", "fields"),
    [
        ({"path": "/compact"}, {"path": "/responses/compact"}),
        ({"model": "big-*"}, {"model": "big-1"}),
        ({"header": "x-flag"}, {"headers": {"X-Flag": ""}}),
        ({"header": "x-flag: on"}, {"headers": {"X-Flag": "on"}}),
        ({"header": {"X-Flag": "on"}}, {"headers": {"x-flag": "on"}}),
        ({"item": "compaction_trigger"}, {"input": [{"type": "compaction_trigger"}]}),
        ({"text": 'a "b"'}, {"input": [items.input_message('say a "b"')]}),
        ({"text": "chat"}, {"path": "/chat/completions", "messages": [{"role": "user", "content": "chat"}]}),
    ],
)
def test_matching(post, upstream, condition, fields):
    upstream.script(Reply(json="matched").when(**condition))
    assert post().json() != "matched"
    assert post(**fields).json() == "matched"


def test_sequences_and_counts(post, upstream, http):
    upstream.script(
        Reply(json=1).times(2), lambda request: None, lambda request: Reply(json=request.json["model"])
    )
    upstream.script(Reply(json=3).always())
    assert http.get(f"{upstream.base_url}/models").json()["object"] == "list"
    assert post("/elsewhere").status_code == 404
    assert [post().json() for _ in range(5)] == [1, 1, "m", 3, 3]


def test_an_error_in_a_function_is_kept(post, upstream):
    upstream.script(lambda request: 1 / 0, lambda request: "text")
    assert [post().status_code for _ in range(3)] == [500, 500, 200]
    assert [type(error) for error in upstream.errors] == [ZeroDivisionError, ScriptError]


def test_a_function_may_fail_the_test(post, upstream):
    upstream.script(lambda request: pytest.fail("wrong request"))
    assert [post().status_code for _ in range(2)] == [500, 200]
    assert [str(error) for error in upstream.errors] == ["wrong request"]


def test_yaml_values_are_not_guessed(post, upstream, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "- json: {on: [NO, 12:30, 01234, 1_0, true, -1.5, 0, ~], 1: &a {b: 1}, c: {<<: *a}}"
    )
    upstream.load(tmp_path / "s.yaml")
    assert post().json() == {
        "on": ["NO", "12:30", "01234", "1_0", True, -1.5, 0, None],
        "1": {"b": 1},
        "c": {"b": 1},
    }


def test_a_new_script_does_not_inherit_the_settings_of_the_last(server, http, post, upstream):
    upstream.configure(models=["m"])
    url = f"{server.origin}/_mock/script"
    http.put(url, json={"key": "k", "models": ["other"]})
    http.post(url, json={"key": "k2", "strict": True})
    assert post().status_code == 401
    http.put(url, json=[])
    assert (post().status_code, post(model="other").status_code) == (200, 404)


@pytest.mark.parametrize(
    ("call", "status"), [("requests?wait=0", 200), ("requests?wait=x", 400), ("gates/g?wait=-1", 400)]
)
def test_numbers_in_the_control_api(server, http, call, status):
    assert http.get(f"{server.origin}/_mock/{call}").status_code == status


def test_strict_use(post, upstream):
    upstream.strict = True
    upstream.script(Reply("a").when(model="other"))
    assert post().json()["error"]["code"] == "unscripted_request"
    unmatched, unused = map(str, upstream.errors)
    assert "POST /v1/responses" in unmatched and "other" in unused
    upstream.reset()
    assert (upstream.errors, upstream.requests) == ([], [])


def test_a_step_is_validated_only_if_it_asks(post, upstream):
    upstream.script(Reply("a"), Reply("a", validate=True))
    assert [post(previous_response_id="resp_x").status_code for _ in range(2)] == [200, 400]


@pytest.mark.parametrize(
    ("data", "reply"),
    [
        ("output: a b\ndeltas: 1\nusage: null", Reply("a b", deltas=1, usage=None)),
        ("error: {status: 429, retry_after: 2}", Reply.error(429, retry_after=2)),
        (
            "output: {call: f, arguments: {a: 2026-01-01}}",
            Reply(items.function_call("f", {"a": "2026-01-01"})),
        ),
        (
            "output: [{reasoning: r}, {call: f, input: i}]",
            Reply(items.reasoning("r"), items.custom_tool_call("f", "i")),
        ),
        ("output: {text: a, phase: commentary}", Reply(items.message("a", phase="commentary"))),
        ("events: [{type: x}, 'raw', {base64: /w==}]", Reply(events=[{"type": "x"}, b"raw", b"\xff"])),
        ("cut: 3\nending: failed", Reply(ending="failed").cut(3)),
        ("stall: {at: 1, seconds: 0}\ncut: {inside: 2, how: end}", Reply().stall(1, 0).cut(Inside(2), "end")),
        ("insert: [{byte: 2, event: x}]\ndrop: [2]", Reply().insert(Byte(2), b"x").drop(2)),
        ('framing: {newline: "\\r\\n"}\npace: 0', Reply().framing(newline="\r\n").pace(0)),
        ("split: {offsets: [3]}\nencoding: gzip", Reply(encoding="gzip").split(3)),
        ("wrong_length: 1\nwrong_encoding: zstd", Reply().wrong_length(1).wrong_encoding("zstd")),
        ("json: null\nheaders: [[a, 1], [a, 2]]", Reply(json=None, headers=[("a", "1"), ("a", "2")])),
        ("then_reset: at-once", Reply().then_reset()),
    ],
)
def test_a_file_has_the_power_of_python(server, tmp_path, data, reply):
    script = tmp_path / "script.yaml"
    script.write_text("- " + data.replace("\n", "\n  "))
    server.upstream("file", seed="same").load(script)
    server.upstream("code", seed="same").script(reply)
    assert raw.exchange(server, path="/file/v1/responses") == raw.exchange(server, path="/code/v1/responses")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "steps:\n  - output: a\n  - output: b\n    tiems: 2\n",
            ":4: unknown key `tiems`; did you mean `times`",
        ),
        ("- output: a\n  when:\n    path: /x\n    modle: m\n", ":4: unknown key `modle`"),
        (
            "- output: a\n  cut:\n    at: 1\n    how: rst\n",
            ":4: unknown value `rst` in `cut.how`; did you mean `reset`?",
        ),
        ("- output: a\n  cut: before-header\n", ":2: 'before-header' is not one of"),
        ("- output: a\n  cut: 1\n  cut: 2\n", ":3: `cut` is given twice"),
        ("- times: 1\n  output: [{name: f}]\n", ":2: an item needs"),
        ("- times: always\n- output: b\n", ":2: step 1 always answers"),
        ("upstreams:\n  a:\n    steps:\n      - pace: fast\n", ":4: Expected `float`"),
        ("strict: true\nformat: 2\nnew: 1\n", ":2: this is format 2"),
        ("steps:\n  - output: [a\n", ":3: not YAML"),
        ('{\n\t"steps": [\n\t\t{"cutt": 1}\n\t]\n}', ":3: unknown key `cutt`"),
        ("just words", ":1: a script is a list"),
        ("a: &a [*a]", "more than 1000000 values"),
        ("- " * 100_000 + "a", "nested too deeply"),
        ("- a\n- output: {call: f, argument: {}}", ":2: unknown key `argument`; did you mean `arguments`"),
        ("- output: {call: f, name: g}", ":1: unknown key `name`"),
        ("- output: {text: 42}", ":1: Expected `str`"),
        ("- a\n- json: !!bool x", ":2: this is no bool"),
        ("- json: !!set {a}", ":1: JSON has no !!set"),
        ("- json: {[a]: 1}", ":1: a key must be text"),
        ("- a\n- error:429", ":2: put a plain space after `error:`"),
    ],
    ids=range(21),
)
def test_a_wrong_script_is_refused_with_its_line(server, tmp_path, text, message):
    script = tmp_path / "script.yaml"
    script.write_text(text)
    with pytest.raises(ScriptError, match=re.escape(message)):
        server.load(script)
    assert not server.upstreams


@pytest.mark.parametrize("encode", [yaml.safe_dump, lambda data: json.dumps(data, indent="\t")])
def test_a_file_as_windows_saves_it(post, upstream, tmp_path, encode):
    script = tmp_path / "script.txt"
    text = encode({"steps": [{"json": "é"}]}).replace("\n", "\r\n")
    script.write_bytes(text.encode("utf-8-sig"))
    upstream.load(script)
    assert post().json() == "é"
    script.write_bytes(text.encode("utf-16"))
    with pytest.raises(ScriptError, match="save it as UTF-8"):
        upstream.load(script)


def test_the_control_api(server, http):
    def call(method, path, **options):
        return http.request(method, f"{server.origin}/_mock/{path}", **options)

    script = "strict: true\nsteps:\n- output: a\n  wait: {at: 1, gate: go}\n  cut: 1\n- unused"
    assert call("POST", "script?upstream=a", content=script).json() == {"ok": True}
    peer = raw.connect(server, raw.request(path="/a/v1/responses"))
    assert call("GET", "gates/go?upstream=a&wait=1").json() == {"open": False, "arrivals": 1}
    call("POST", "gates/go?upstream=a")
    assert raw.drain(peer)[1] == "rst"
    (entry,) = call("GET", "requests?upstream=a&wait=1").json()["requests"]
    assert (entry["json"], entry["sent"]["end"]) == (raw.STREAM, "reset")
    assert base64.b64decode(entry["sent"]["body_base64"]) == server.upstream("a").requests[0].sent.body
    assert "unused" in call("GET", "errors?upstream=a").json()["errors"][0]
    call("PUT", "script?upstream=a", json=[])
    assert call("GET", "errors?upstream=a").json() == {"errors": []}
    assert "script:1: unknown key" in call("POST", "script", json=[{"x": 1}]).json()["error"]["message"]
    assert call("GET", "requests?upstream=b").status_code == call("GET", "nothing").status_code == 404


@pytest.mark.parametrize("headers", [{"origin": "https://page.example"}, {"host": "rebound.example"}])
def test_a_web_page_cannot_use_the_control_api(server, http, headers):
    assert http.get(f"{server.origin}/_mock/requests", headers=headers).status_code == 403


def test_the_command(http):
    with running("mock", "--strict", "--script", ROOT / "examples/scripts/flaky.yaml") as (process, url):
        assert http.post(f"{url}/responses", json=raw.PLAIN).status_code == 429
        assert http.get(f"{url[:-3]}/nowhere?key=private").status_code == 404
        process.terminate()
        log = process.communicate()[1]
    assert "private" not in log
    assert process.returncode == 1
    assert "429 POST /v1/responses" in log and "no request used the step" in log


def test_the_command_names_what_is_wrong(server, tmp_path):
    for arguments, message in [
        (["--port", str(server.port)], "in use"),
        (["--port=0", "--script=none"], "No such"),
    ]:
        error = CliRunner().invoke(command, arguments).exception
        assert isinstance(error, UsageError) and message in str(error)


@pytest.mark.parametrize("path", sorted((ROOT / "examples/scripts").iterdir()), ids=lambda path: path.name)
def test_the_example_scripts_are_sound(path):
    assert CliRunner().invoke(command, ["--lint", "--script", str(path)]).output == f"{path}: no errors\n"


def examples(language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/mock.md").read_text(), re.DOTALL)
    assert found
    return found


def test_the_examples_in_the_manual(server, tmp_path):
    for code in examples("python"):
        exec(code, {})
    for text in examples("yaml"):
        (tmp_path / "script.yaml").write_text(text)
        server.load(tmp_path / "script.yaml")
