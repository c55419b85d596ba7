from agent import Agent

from hopspec.testing import client_cases
from hopspec_mock import Reply
from hopspec_wire.items import function_call

FEATURES = ["tools", "conversation", "reasoning", "reasoning-text", "retries", "session", "websocket"]
NO_DATA = "the SDK parses a frame that has no data as JSON"
KNOWN = dict.fromkeys(
    ["legal/no-data/comment-after-id", "legal/no-data/retry", "legal/no-data/event-line"], NO_DATA
)


@client_cases(features=FEATURES, known_failures=KNOWN)
def test_case(client_task, connect):
    with client_task as task:
        client = connect(task.base_url, task.api_key)
        agent = Agent(client, task.model, [task.tool], task.call_tool, task.show_reasoning, task.websocket)
        for prompt in task.prompts:
            task.answer(agent.ask(prompt))


def test_a_tools_result_goes_back(mock_upstream, connect):
    mock_upstream.script(Reply(function_call("count", {"bird": "heron"})))
    agent = Agent(connect(mock_upstream.base_url), "gpt-5.5", [], call_tool=lambda arguments: "12")
    assert "12" in agent.ask("How many herons?")
    assert mock_upstream.requests[1].items("function_call_output")[0]["output"] == "12"


def test_under_a_vendors_host_name(respx_upstream, connect):
    respx_upstream.upstream("api.openai.com").script(Reply("A heron."))
    agent = Agent(connect("https://api.openai.com/v1"), "gpt-5.5", [], call_tool=str)
    assert agent.ask("Name a bird.") == "A heron."
