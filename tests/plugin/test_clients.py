"""The client cases pass a correct client and catch faulty ones. The example repository runs them on the SDK."""

from dataclasses import replace

import httpx
import pytest

from hopspec import UsageError
from hopspec.scenarios import discover, matches
from hopspec.testing import ClientTask, HintTask, cache_hint_cases, client_cases
from hopspec.testing.clients import CASES, FEATURES
from hopspec.testing.hints import HINT_CASES
from hopspec_wire import cache_hints
from tests.plugin.clients import FAULTY, Client

discover("client")
CAUGHT = [
    pytest.param(client, id, id=f"{client.__name__}-{id}")
    for client, patterns in FAULTY.items()
    for id in CASES
    if any(matches(id, pattern) for pattern in patterns)
]


@client_cases(features=FEATURES)
def test_a_correct_client_passes(client_task):
    with client_task as task:
        Client(task).run()


@pytest.mark.parametrize(("client", "id"), CAUGHT)
def test_a_faulty_client_is_caught(mock_upstream, client, id):
    with pytest.raises(AssertionError, match=id), ClientTask(CASES[id], mock_upstream) as task:
        client(task).run()
    assert not mock_upstream.errors


def test_every_case_but_the_plainly_legal_has_a_faulty_client():
    caught = {param.values[1] for param in CAUGHT}
    assert {id for id in CASES.keys() - caught if not id.startswith("legal/")} == {"tools/call/plain"}
    assert all(any(matches(id, pattern) for id in CASES) for each in FAULTY.values() for pattern in each)


def test_a_test_that_breaks_before_any_request_does_not_pass_as_a_refusal(mock_upstream):
    with pytest.raises(NameError), ClientTask(CASES["broken/cut/reset"], mock_upstream):
        raise NameError
    with (
        pytest.raises(AssertionError, match="no request"),
        ClientTask(CASES["broken/cut/reset"], mock_upstream),
    ):
        pass


def test_features_and_known_failures_become_marks():
    decorator = client_cases("tools/call", "legal/plain", known_failures={"legal/*": "soon"})
    marks = {param.id: {mark.name: mark for mark in param.marks} for param in decorator.args[1]}
    assert marks["legal/plain"]["xfail"].kwargs["strict"]
    assert "`tools`" in marks["tools/call/plain"]["skip"].args[0]
    assert len(marks) == 3
    for wrong in ({"features": ["tool"]}, {"known_failures": {"legal/plane": "soon"}}):
        with pytest.raises(UsageError, match="did you mean"):
            client_cases(**wrong)


@pytest.fixture(scope="module")
def http():
    with httpx.Client() as client:
        yield client


def send(task, http, **changes):
    settings = {
        "api": task.api,
        "host": cache_hints.host_class(task.base_url),
        "mode": cache_hints.configured_mode(task.mode, task.model_mode, task.prompt_caching),
        "session": task.session_id,
        "opt_out": task.retention == "none",
        "explicit_cache_model": task.explicit_cache_model,
    }
    decision = cache_hints.decide(body=task.body, headers=task.headers, **settings | changes)
    body, headers = decision.apply({"model": task.model, "messages": [], **task.body}, task.headers)
    path = "chat/completions" if task.api == "chat" else "responses"
    http.post(f"{task.base_url.strip().rstrip('/')}/{path}", json=body, headers=headers)


@cache_hint_cases()
def test_the_decision_function_meets_the_matrix(cache_hint_task, http):
    with cache_hint_task as task:
        send(task, http)


@pytest.mark.parametrize(
    ("id", "changes"),
    [
        ("mode/auto/relay/responses", {"mode": "none"}),
        ("host/name-in-path/chat", {"host": "openai"}),
        ("opt-out/openai-key/openai/chat", {"opt_out": False}),
        ("id/key-80-letters/chat", {"digest_long_ids": True}),
        ("id/header-trimmed/chat", {"session": None}),
        ("explicit/kept/responses", {"explicit_cache_model": False}),
        ("invalid/mode-in-capitals/chat", {"mode": "none"}),
    ],
)
def test_a_wrong_hint_is_caught(respx_upstream, http, id, changes):
    with (
        pytest.raises(AssertionError, match="Expected"),
        HintTask(HINT_CASES[id], respx_upstream.upstream()) as task,
    ):
        send(task, http, **changes)


def test_only_wrong_settings_may_be_refused(respx_upstream):
    case = HINT_CASES["invalid/mode/chat"]
    with HintTask(case, respx_upstream.upstream()):
        raise ValueError
    with pytest.raises(ValueError), HintTask(replace(case, may_refuse=False), respx_upstream.upstream()):
        raise ValueError
